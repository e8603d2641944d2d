//! A broker that we started on the loopback address. Its process and its data go when it is dropped.

mod kafka;
mod maven;
mod process;
mod spark;
mod stoa;

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
pub use kafka::Kafka;
pub use process::Process;
pub use spark::Spark;
pub use stoa::{Stoa, build_stoa};
use tempfile::TempDir;

use crate::client::{self, Topic};
use crate::machine;
use crate::wait::wait_for;

const DATA: &str = "data";
const LOG: &str = "broker.log";

/// Which broker to start.
#[derive(Clone, Copy, Debug)]
pub enum Program<'a> {
    Stoa { binary: &'a Path, shards: u16 },
    Kafka { release: &'a Kafka, flush: bool },
}

#[derive(Debug)]
pub struct Broker {
    /// Declared before the directory, so that it ends before its files are removed.
    pub process: Process,
    pub address: String,
    /// What only Stoa can do, if this is Stoa.
    pub stoa: Option<Stoa>,
    /// When the process was started. Formatting Kafka's directory comes before that.
    pub started: Instant,
    /// The topics that [`Broker::create_topic`] made and that are still there.
    pub topics: Vec<Topic>,
    topics_created: usize,
    command: Command,
    cores: Vec<usize>,
    directory: TempDir,
}

impl Broker {
    /// Starts a broker on `cores`, in a new directory under `parent`, and waits until it serves.
    pub fn start(program: Program<'_>, cores: &[usize], parent: &Path) -> Result<Broker> {
        let directory = tempfile::tempdir_in(parent)?;
        let data = directory.path().join(DATA);
        let (port, command, stoa) = match program {
            Program::Stoa { binary, shards } => {
                let port = free_ports(shards + 1)?;
                let stoa = Stoa::new(binary, port + shards);
                (port, stoa.serve(&data, &format!("127.0.0.1:{port}"), shards), Some(stoa))
            }
            Program::Kafka { release, flush } => {
                let port = free_ports(2)?;
                (port, release.serve(&data, port, flush)?, None)
            }
        };
        let mut broker = Broker {
            started: Instant::now(),
            process: Process::spawn(&command, cores, &directory.path().join(LOG))?,
            address: format!("127.0.0.1:{port}"),
            stoa,
            topics: Vec::new(),
            topics_created: 0,
            command,
            cores: cores.to_vec(),
            directory,
        };
        broker.wait_until_serving()?;
        Ok(broker)
    }

    fn wait_until_serving(&mut self) -> Result<()> {
        wait_for("the broker to start", || {
            self.process.check_running()?;
            let ready =
                self.stoa.as_ref().is_none_or(Stoa::is_ready) && client::is_serving(&self.address);
            Ok(ready.then_some(()))
        })
    }

    pub fn data(&self) -> PathBuf {
        self.directory.path().join(DATA)
    }

    pub fn disk_bytes(&self) -> u64 {
        machine::disk_bytes(&self.data())
    }

    pub fn create_topic(&mut self, partitions: i32, settings: &[(&str, &str)]) -> Result<Topic> {
        self.topics_created += 1;
        let topic = Topic::create(
            &self.address,
            &format!("load_{}", self.topics_created),
            partitions,
            settings,
        )?;
        self.topics.push(topic.clone());
        Ok(topic)
    }

    /// Deletes the topics, and waits for Kafka to remove their directories.
    pub fn delete_topics(&mut self) -> Result<()> {
        self.topics.drain(..).try_for_each(Topic::delete)?;
        wait_for("deleted topics to leave the disk", || {
            self.process.check_running()?;
            let mut entries = fs::read_dir(self.data())?.flatten();
            Ok((!entries.any(|entry| entry.file_name().to_string_lossy().starts_with("load_")))
                .then_some(()))
        })
    }

    /// Leaves the topic in the form that lasts. Kafka has only one, so there it does nothing.
    pub fn seal(&self, topic: &Topic) -> Result<()> {
        self.stoa.as_ref().map_or(Ok(()), |stoa| stoa.maintain(topic))
    }

    /// Returns once the broker owes nothing more for the topic: Stoa has sealed it, and Kafka's pages are on the disk.
    pub fn settle(&self, topic: &Topic) -> Result<()> {
        self.seal(topic)?;
        machine::write_back(&self.data())
    }

    /// What [`Broker::settle`] would still have to do: rows that are not sealed, or the machine's dirty pages.
    pub fn backlog_bytes(&self) -> Result<f64> {
        self.stoa.as_ref().map_or_else(machine::dirty_bytes, |stoa| stoa.metric("unsealed_bytes"))
    }

    /// `kill -9`, and a start on the same directory.
    pub fn crash(&mut self) -> Result<()> {
        self.process.kill()?;
        machine::evict(&self.data())?;
        self.start_again(&[])
    }

    fn start_again(&mut self, flags: &[&str]) -> Result<()> {
        let mut command = Command::new(self.command.get_program());
        command.args(self.command.get_args()).args(flags);
        self.started = Instant::now();
        self.process = Process::spawn(&command, &self.cores, &self.directory.path().join(LOG))?;
        self.wait_until_serving()
    }

    /// Makes the next reads come from the disk. Kafka caches events in the page cache alone, and
    /// keeps its compiled code. Stoa has caches of its own, so it is restarted, with these further `flags`.
    pub fn drop_caches(&mut self, flags: &[&str]) -> Result<()> {
        if self.stoa.is_some() {
            self.process.stop()?;
            self.start_again(flags)?;
            for topic in &self.topics {
                Topic::wait_for_leaders(&self.address, &topic.name, topic.partition_count())?;
            }
        }
        self.process.settle()?;
        machine::evict(&self.data())
    }
}

/// The first of `count` free ports in a row, below those that the kernel hands to clients.
fn free_ports(count: u16) -> Result<u16> {
    let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    let mut candidates = (0..100).map(|_| fastrand::u16(20_000..30_000));
    candidates.find(|&first| (first..first + count).all(is_free)).context("cannot find free ports")
}
