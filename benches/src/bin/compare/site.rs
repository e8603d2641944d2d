//! What stays the same for a whole run: the programs, the cores, the directory and the settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use stoa_benches::broker::{Broker, Kafka, Program, Spark, build_stoa};
use stoa_benches::client::Topic;
use stoa_benches::load::{self, Produce};
use stoa_benches::machine;
use stoa_benches::workload::Batches;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use crate::turns::Side;
use crate::workloads::Shape;
use crate::{Arguments, chosen};

/// The most that a short load produces, and that a broker may have left over from earlier turns.
pub(crate) const TURN_BYTES_MAX: u64 = 4_000_000_000;

pub(crate) struct Site {
    pub(crate) sides: Vec<Side>,
    pub(crate) shapes: Vec<Shape>,
    pub(crate) rounds: usize,
    pub(crate) window: Duration,
    pub(crate) warm_up: Duration,
    pub(crate) overload: Duration,
    pub(crate) broker_core: usize,
    pub(crate) generator_core: usize,
    /// The broker's core and one more. On a machine with only two, that is the generator's.
    pub(crate) two_cores: [usize; 2],
    pub(crate) kafka: Kafka,
    /// Where its releases are kept, and which to run.
    spark: (PathBuf, String),
    stoa: Option<PathBuf>,
    directory: TempDir,
    interrupted: Arc<AtomicBool>,
}

impl Site {
    /// Fetches and builds what is missing, then moves this thread to the generator's core.
    pub(crate) fn prepare(arguments: &Arguments) -> Result<Site> {
        let (generator_core, two_cores) = match machine::cores()?[..] {
            [generator, broker] => (generator, [broker, generator]),
            [generator, .., spare, broker] => (generator, [broker, spare]),
            _ => bail!("the comparison needs two cores"),
        };
        let cache = match env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()) {
            Some(path) => PathBuf::from(path),
            None => {
                env::home_dir().context("neither XDG_CACHE_HOME nor HOME is set")?.join(".cache")
            }
        };
        let cache = cache.join("stoa");
        let sides = chosen(&arguments.brokers);
        let kafka = Kafka::fetch(&cache.join("kafka"), &arguments.kafka_version)?;
        let stoa = match &arguments.stoa {
            Some(path) => Some(
                fs::canonicalize(path)
                    .with_context(|| format!("cannot find {}", path.display()))?,
            ),
            None => sides.contains(&Side::Stoa).then(build_stoa).transpose()?,
        };
        let parent = arguments.data_dir.as_ref().unwrap_or(&cache);
        fs::create_dir_all(parent)
            .with_context(|| format!("cannot create {}", parent.display()))?;
        machine::pin(None, &[generator_core])?;
        Ok(Site {
            sides,
            shapes: chosen(&arguments.workloads),
            rounds: arguments.rounds.get(),
            window: arguments.window,
            warm_up: arguments.warm_up,
            overload: arguments.overload,
            spark: (cache.join("spark"), arguments.spark_version.clone()),
            broker_core: two_cores[0],
            generator_core,
            two_cores,
            kafka,
            stoa,
            directory: TempDir::with_prefix_in("compare-", parent)?,
            interrupted: watch_for_interrupt()?,
        })
    }

    pub(crate) fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Starts a new broker on the broker's core.
    pub(crate) fn start(&self, side: Side) -> Result<Broker> {
        let cores = [self.broker_core];
        let program = match side {
            Side::Stoa => return self.start_stoa(1, &cores),
            Side::Kafka => Program::Kafka { release: &self.kafka, flush: false },
            Side::Flushing => Program::Kafka { release: &self.kafka, flush: true },
        };
        Broker::start(program, &cores, self.directory())
    }

    pub(crate) fn start_stoa(&self, shards: u16, cores: &[usize]) -> Result<Broker> {
        let binary = self.stoa.as_ref().context("Stoa is not among the brokers")?;
        Broker::start(Program::Stoa { binary, shards }, cores, self.directory())
    }

    /// Starts a Spark job for `topic`, on the broker's core and the spare one.
    pub(crate) fn start_spark(&self, broker: &Broker, topic: &Topic) -> Result<Spark> {
        let (cache, release) = &self.spark;
        Spark::start((cache, release), (&broker.address, topic), &self.two_cores, self.directory())
    }

    /// Those of 1 KiB events and JSON that are in this run.
    pub(crate) fn main_shapes(&self) -> Vec<Shape> {
        self.shapes
            .iter()
            .copied()
            .filter(|shape| [Shape::Headline, Shape::Json].contains(shape))
            .collect()
    }

    /// Creates a topic and writes a batch to each partition: Kafka makes its index files only then.
    pub(crate) fn create_topic(
        &self,
        broker: &mut Broker,
        shape: Shape,
        batches: &Arc<Batches>,
    ) -> Result<Topic> {
        let topic = broker.create_topic(shape.partitions(), &[])?;
        let events_max = batches.events_per_batch * topic.partition_count() as u64;
        load::produce(&topic, batches, Produce { events_max, ..self.fill(batches) })?;
        broker.settle(&topic)?;
        broker.process.settle()?;
        Ok(topic)
    }

    /// All that the broker will take for one window.
    pub(crate) fn short_load(&self, batches: &Batches) -> Produce {
        let events_max = TURN_BYTES_MAX / batches.workload.event_bytes() as u64;
        Produce { events_max, ..Produce::flat_out(self.window) }
    }

    /// The same amount for every broker, however long it takes: 400 MB for each second of a window.
    pub(crate) fn fill(&self, batches: &Batches) -> Produce {
        let bytes = ((400e6 * self.window.as_secs_f64()) as u64).min(TURN_BYTES_MAX);
        let events_max = bytes / batches.workload.event_bytes() as u64;
        Produce { events_max, ..Produce::flat_out(Duration::from_secs(3600)) }
    }

    pub(crate) fn check_interrupt(&self) -> Result<()> {
        ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }
}

/// Turns SIGINT and SIGTERM into a flag, so that an interrupted run still removes its gigabytes.
fn watch_for_interrupt() -> Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate) = {
        let _context = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    let interrupted = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&interrupted);
    thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        });
        eprintln!("Stopping after this turn");
        flag.store(true, Ordering::Relaxed);
    });
    Ok(interrupted)
}
