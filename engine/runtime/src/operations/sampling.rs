//! Reads a sample of a topic's events, and proposes columns for them.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use stoa_catalog::{ExpansionOptions, Table, check_identifier, provenance};
use stoa_decode::{Incoming, Proposal, Sampler};
use stoa_format::{Declared, Offset, PartitionId};
use stoa_storage::MaintenanceError;

use crate::engine::Engine;

/// For the newest events.
const RECENT_EVENTS: usize = 2000;
const RECENT_PARTITIONS: usize = 100;
const RECENT_BYTES: usize = 16 << 20;
/// For all events. They are cut into *windows*, and each is read until it has used its part of the bytes.
const WIDE_BYTES: usize = 256 << 20;
const WIDE_WINDOWS: usize = 1024;
const MAX_WINDOWS_IN_A_PARTITION: usize = 128;

/// Which of a topic's events a sample stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampled {
    Recent,
    All,
}

impl Engine {
    /// Proposes columns for a topic's values. Empty if none of its recent events has fields.
    pub async fn infer_columns(
        &self,
        topic: &Arc<Table>,
    ) -> Result<Vec<Declared>, MaintenanceError> {
        let mut fields = self
            .propose_columns(topic, &ExpansionOptions::default(), Sampled::Recent)
            .await?
            .fields;
        fields.retain(|field| {
            check_identifier(&field.name).is_ok() && !provenance::ALL.contains(&&*field.name)
        });
        Ok(fields)
    }

    pub(crate) async fn propose_columns(
        &self,
        topic: &Arc<Table>,
        options: &ExpansionOptions,
        sampled: Sampled,
    ) -> Result<Proposal, MaintenanceError> {
        let partitions = self.status(topic).await?.partitions.into_iter();
        let mut filled: Vec<(PartitionId, Range<Offset>)> =
            partitions.map(|(at, own)| (at, own.start..own.last_stable)).collect();
        filled.retain(|(_, offsets)| !offsets.is_empty());
        let (windows, all_bytes) = match sampled {
            Sampled::All => (
                (WIDE_WINDOWS / filled.len().max(1)).clamp(1, MAX_WINDOWS_IN_A_PARTITION),
                WIDE_BYTES,
            ),
            Sampled::Recent => {
                filled.truncate(RECENT_PARTITIONS);
                let each = (RECENT_EVENTS / filled.len().max(1)) as i64;
                filled.iter_mut().for_each(|(_, offsets)| {
                    offsets.start = offsets.start.max(offsets.end + -each)
                });
                (1, RECENT_BYTES)
            }
        };
        let all_events: f64 =
            filled.iter().map(|(_, offsets)| (offsets.end - offsets.start) as f64).sum();
        let registry =
            self.catalog().view(topic.view).map(|view| view.registry().clone()).unwrap_or_default();
        let (mut sampler, mut is_whole, mut spare_bytes) =
            (Sampler::new(&registry, &topic.name.table, options), true, 0);
        for window in 0..windows {
            let own = Vec::from_iter(filled.iter().filter_map(|(at, offsets)| {
                let edge = |window| {
                    offsets.start
                        + ((offsets.end - offsets.start) as i128 * window as i128 / windows as i128)
                            as i64
                };
                Some((*at, edge(window)..edge(window + 1))).filter(|(_, own)| !own.is_empty())
            }));
            let from = own.iter().map(|(at, offsets)| (*at, offsets.start)).collect();
            let readers = self.readers(topic, from, true, all_bytes).await?;
            let read = move || {
                for reader in readers {
                    let Ok(at) = own.binary_search_by_key(&reader.partition(), |(at, _)| *at)
                    else {
                        continue;
                    };
                    let offsets = &own[at].1;
                    spare_bytes += 1
                        + (all_bytes as f64 * (offsets.end - offsets.start) as f64 / all_events)
                            as usize;
                    reader.read(|events, row| {
                        let is_inside = events.offset(row) < offsets.end;
                        is_whole &= !is_inside || spare_bytes > 0;
                        if !is_inside || spare_bytes == 0 {
                            return ControlFlow::Break(());
                        }
                        sampler.add(&Incoming::stored(events, row));
                        spare_bytes =
                            spare_bytes.saturating_sub(events.size_bytes(row) as usize + 16);
                        ControlFlow::Continue(())
                    })?;
                }
                Ok::<_, MaintenanceError>((sampler, is_whole, spare_bytes))
            };
            (sampler, is_whole, spare_bytes) = self.offload(read).await?;
        }
        let mut proposal = sampler.finish();
        if sampled == Sampled::All && !is_whole {
            proposal.notes.push(format!(
                "The columns come from {} events, taken from all over the topic",
                proposal.events
            ));
        }
        Ok(proposal)
    }
}
