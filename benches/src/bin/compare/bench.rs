//! The warm brokers, and the table so far.
//!
//! Only the broker whose turn it is runs. Before the next turn it has deleted its topics and gone
//! quiet, it is suspended, and nothing that it wrote is still waiting in the page cache.

use std::collections::BTreeMap;

use anyhow::Result;
use stoa_benches::broker::Broker;
use stoa_benches::machine;

use crate::site::{Site, TURN_BYTES_MAX};
use crate::table::Row;
use crate::turns::{Side, Turns};
use crate::warm_up;

/// Each is a fifth of a second or more.
const REMOVAL_WAITS: usize = 100;

/// What becomes of Kafka's topics when its turn ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topics {
    Delete,
    /// Keeps them for the next round while the disk has room: thousands of partitions take Kafka
    /// far longer to create than a turn lasts.
    Keep,
}

pub(crate) struct Bench {
    /// Each is started for its first turn. Declared first, so they end before their directory goes.
    brokers: BTreeMap<Side, Broker>,
    rows: Vec<Row>,
    pub(crate) site: Site,
}

impl Bench {
    pub(crate) fn new(site: Site) -> Bench {
        Bench { brokers: BTreeMap::new(), rows: Vec::new(), site }
    }

    /// Runs `turn` on each of `sides` in every round. A broker whose turn fails is not used again.
    pub(crate) fn rounds<T>(
        &mut self,
        sides: &[Side],
        topics: Topics,
        mut turn: impl FnMut(&Site, &mut Broker) -> Result<T>,
    ) -> Result<Turns<T>> {
        let Bench { brokers, site, .. } = self;
        let turns = Turns::take(site, sides, |side| {
            let mut broker = match brokers.remove(&side) {
                Some(broker) => broker,
                None => warm_up::start(site, side)?,
            };
            broker.process.resume()?;
            broker.process.settle()?;
            machine::write_back(site.directory())?;
            let result = turn(site, &mut broker);
            broker.process.check_running()?;
            let result = result?;

            let keep = topics == Topics::Keep && side != Side::Stoa;
            if !keep || broker.disk_bytes() > TURN_BYTES_MAX {
                broker.delete_topics()?;
            }
            // Removing gigabytes takes time and no CPU, so the process looks quiet meanwhile.
            for _ in 0..REMOVAL_WAITS {
                broker.process.settle()?;
                if broker.disk_bytes() <= TURN_BYTES_MAX {
                    break;
                }
            }
            broker.process.suspend()?;
            if broker.disk_bytes() > TURN_BYTES_MAX {
                eprintln!(
                    "{side} has not freed the space of its deleted topics, and will be replaced"
                );
            } else {
                brokers.insert(side, broker);
            }
            machine::write_back(site.directory())?;
            Ok(result)
        });
        // Kept topics must not meet the next measure, and go fastest with their broker.
        brokers.retain(|_, broker| broker.topics.is_empty());
        turns
    }

    /// Prints a row, unless none of its brokers is in this run.
    pub(crate) fn show(&mut self, row: Row) {
        if !row.samples.is_empty() {
            println!("{row}");
            self.rows.push(row);
        }
    }

    pub(crate) fn rows(&self) -> &[Row] {
        &self.rows
    }
}
