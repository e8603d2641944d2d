//! A shard with very many sealed files, in turns with one that has a thousandth of them.
//!
//! The files are real, and have one event each. They are written directly and listed with one edit for
//! each page, because a roll for each would take hours.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arrow::array::{Int64Array, RecordBatch, TimestampMillisecondArray};
use stoa_benches::workload::batch_of;
use stoa_catalog::Table;
use stoa_format::{Batch, Codec, Extent, Offset, PartitionId, SegmentNumber, Unflushed};
use stoa_offline::StandaloneShard;
use stoa_shard::{Change, Shard, State};
use stoa_storage::{Edit, FetchLimits, JobTarget, Pins, Scan};

use crate::rig::{Rig, timed};

const ROUNDS: u32 = 200;
const PARTITION: PartitionId = PartitionId(0);

struct Filled {
    rig: Rig,
    topic: Arc<Table>,
    files: u64,
}

/// The event of file `number`, which has that number as its offset and its timestamp.
fn event(like: &RecordBatch, number: i64) -> Result<RecordBatch> {
    let mut columns = like.columns().to_vec();
    let timestamp = TimestampMillisecondArray::from(vec![number]).with_timezone("+00:00");
    columns[like.schema_ref().index_of("_offset")?] = Arc::new(Int64Array::from(vec![number]));
    columns[like.schema_ref().index_of("timestamp_producer")?] = Arc::new(timestamp);
    Ok(RecordBatch::try_new(like.schema(), columns)?)
}

fn fill(mut rig: Rig, files: u64, batch: &Batch<'_>) -> Result<Filled> {
    let topic = rig.create("t", 1)?;
    rig.append(&topic, 0, batch)?;
    rig.commit()?;
    let snapshot = [Arc::new(rig.shard().snapshot(&topic))];
    let like = Arc::new(Scan::new(&snapshot, topic.schema().clone(), None))
        .batches()
        .next()
        .context("no event")??;

    // A shard whose segments are numbered as if it had made all these files.
    let (context, catalog) = (rig.maintainer.context.clone(), rig.shard().catalog().clone());
    let (store, now_ms) = (context.store.clone(), context.clock.wall_ms());
    store.list()?.iter().try_for_each(|name| store.remove(&store.directory.join(name)))?;
    let mut shard = Shard::begin(
        context,
        catalog.clone(),
        State::default(),
        SegmentNumber(files + 1),
        store.space()?,
        Pins::default(),
    );
    shard.resume();
    shard.change(Change::Skip { at: topic.at(PARTITION), to: Offset(files as i64) });
    rig.maintainer = StandaloneShard::maintained(shard);
    for first in (0..files).step_by(rig.maintainer.page_files) {
        let mut add = Vec::new();
        for number in first..files.min(first + rig.maintainer.page_files as u64) {
            let (first, id) = (Offset(number as i64), rig.shard().new_file_id(topic.id));
            let extent = Extent {
                partition: PARTITION,
                first,
                end: first + 1,
                rows: 1,
                event_bytes: 0,
                broker_ms: (now_ms, now_ms),
                max_producer_ms: first.0,
            };
            let mut writer = store.sealed_writer(&catalog, &topic, id, 0);
            writer.push(&event(&like, first.0)?, (&extent, Codec::None), 0..1)?;
            add.extend(writer.finish_unflushed(SegmentNumber(number + 1))?);
        }
        let add = Unflushed::flush_all(add)?;
        rig.maintainer
            .apply(&rig.maintainer.job_snapshot(topic.id)?, Edit { add, ..Edit::default() })?;
        rig.maintainer.store_pages(topic.id)?;
        rig.commit()?;
    }
    rig.shard().close_active_segment();
    rig.commit()?;
    Ok(Filled { rig, topic, files })
}

impl Filled {
    /// The times of a roll, an edit, a fetch and a lookup by time.
    /// The last two read the files at these parts of the list, which no earlier round has cached.
    fn round(&self, batch: &Batch<'_>, parts: [f64; 2]) -> Result<[Duration; 4]> {
        let Filled { rig, topic, files } = self;
        rig.append(topic, 0, batch)?;
        rig.commit()?;
        let roll = timed(|| {
            rig.shard().close_active_segment();
            rig.commit()
        })?;
        // With its share of storing pages again.
        let edit = timed(|| {
            rig.maintainer
                .seal_all(&rig.maintainer.unsealed()?)
                .into_iter()
                .try_for_each(|sealed| sealed.map(drop))?;
            rig.maintainer.store_pages(topic.id)?;
            rig.commit()
        })?;
        let reader = |from| rig.shard().reader(topic, PARTITION, Offset(from), true, 1);
        let [offset, time_ms] = parts.map(|part| (part * *files as f64) as i64);
        let fetch = timed(|| {
            let bytes = reader(offset)?.fetch(FetchLimits {
                max_bytes: 1,
                at_least_one: true,
                unreadable: None,
            })?;
            ensure!(Batch::read(&mut &bytes[..])?.base_offset() == Offset(offset));
            Ok(())
        })?;
        let lookup = timed(|| {
            ensure!(
                reader(0)?.find_time(time_ms)?.is_some_and(|found| found.offset == Offset(time_ms))
            );
            Ok(())
        })?;
        Ok([roll, edit, fetch, lookup])
    }
}

pub(crate) fn measure(parent: &Path, files: u64) -> Result<()> {
    let bytes = batch_of(Codec::None, &[vec![b'v'; 100]]);
    let batch = Batch::produced(&bytes)?;
    let mut both = [
        fill(Rig::new(parent)?, (files / 1000).max(1), &batch)?,
        fill(Rig::new(parent)?, files, &batch)?,
    ];
    let mut totals = [[Duration::ZERO; 4]; 2];
    for filled in &mut both {
        println!("restart with {} files: {:.2?}", filled.files, filled.rig.restart()?);
    }
    for round in 0..ROUNDS {
        let parts = [0.0, 0.5].map(|half| (f64::from(round) + half) / f64::from(ROUNDS));
        for (filled, totals) in both.iter().zip(&mut totals) {
            totals
                .iter_mut()
                .zip(filled.round(&batch, parts)?)
                .for_each(|(total, took)| *total += took);
        }
    }
    for (position, name) in
        ["a roll", "an edit", "a fetch", "a lookup by time"].into_iter().enumerate()
    {
        let [few, many] = totals.map(|totals| totals[position] / ROUNDS);
        println!(
            "{name}: {few:.2?} with {} files, {many:.2?} with {files}: {:.2} times",
            both[0].files,
            many.div_duration_f64(few)
        );
    }
    Ok(())
}

/// Makes a data directory whose topic has that many files in Iceberg's types, which no pass merges for an hour.
pub(crate) fn write_for_iceberg(path: &Path, files: u64) -> Result<()> {
    let rig = Rig::new(path.parent().context("it is the root")?)?;
    let settings =
        [("iceberg.enable", "true"), ("maintenance.interval.ms", "1h")].into_iter().collect();
    rig.change_catalog(|next| Ok(next.configure_view(Default::default(), &settings)?))?;
    let bytes = batch_of(Codec::None, &[vec![b'v'; 100]]);
    fill(rig, files, &Batch::produced(&bytes)?)?.rig.keep_as(path)
}
