//! Very many topics on one shard.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use stoa_benches::workload::batch_of;
use stoa_format::{Batch, Codec};
use stoa_io::{MINUTE_MS, SECOND_MS};

use crate::rig::{Rig, timed};

/// Now and then a change writes the whole catalog, so a figure is the mean of many. The two shards
/// take turns, and the small one is made anew whenever it has grown too far.
pub(crate) fn creation(parent: &Path, topics: usize) -> Result<()> {
    const SAMPLES: usize = 1024;
    const FEW: std::ops::Range<usize> = 68..132;
    let filled = |count: usize| {
        let rig = Rig::new(parent)?;
        (0..count).try_for_each(|number| rig.create(&format!("old-{number}"), 1).map(drop))?;
        anyhow::Ok(rig)
    };
    let (many, mut totals) =
        (filled(topics.saturating_sub(SAMPLES / 2))?, [(Duration::ZERO, 0); 2]);
    for round in 0..SAMPLES / FEW.len() {
        let few = filled(FEW.start)?;
        for number in FEW {
            for (rig, (time, bytes)) in [&few, &many].into_iter().zip(&mut totals) {
                rig.counts.written_bytes.store(0, Relaxed);
                *time += timed(|| rig.create(&format!("new-{round}-{number}"), 1).map(drop))?;
                *bytes += rig.counts.written_bytes.load(Relaxed);
            }
        }
    }
    for (count, (time, bytes)) in [100, topics].into_iter().zip(totals) {
        println!(
            "creating topic {count}: {:.0?} and {} bytes",
            time / SAMPLES as u32,
            bytes / SAMPLES as u64
        );
    }
    Ok(())
}

/// Each quiet topic gets an event of 100 bytes every second, and the busy one gets 2 MB.
pub(crate) fn quiet(parent: &Path, topics: usize, minutes: i64) -> Result<()> {
    let mut rig = Rig::new(parent)?;
    let quiet = (0..topics)
        .map(|number| rig.create(&format!("quiet-{number}"), 1))
        .collect::<Result<Vec<_>>>()?;
    let busy = rig.create("busy", 1)?;
    let (small, large) = (
        batch_of(Codec::None, &[vec![b'v'; 100]]),
        batch_of(Codec::None, &vec![vec![b'v'; 1000]; 1000]),
    );
    let (small, large) = (Batch::produced(&small)?, Batch::produced(&large)?);
    for _ in 0..minutes * MINUTE_MS / SECOND_MS {
        quiet.iter().try_for_each(|topic| rig.append(topic, 0, &small))?;
        (0..2).try_for_each(|_| rig.append(&busy, 0, &large))?;
        rig.clock.elapsed_ms.fetch_add(SECOND_MS, Relaxed);
        rig.shard().tick();
        rig.commit()?;
        let due: Vec<_> =
            rig.maintainer.due_for_sealing()?.iter().map(|due| (due.origin, due.table)).collect();
        rig.maintainer.seal_all(&due).into_iter().try_for_each(|sealed| sealed.map(drop))?;
    }
    let files = |topic: &std::sync::Arc<stoa_catalog::Table>| {
        rig.shard().state().tables[&topic.id].files.statistics().sealed_files
    };
    let most = quiet.iter().map(files).max().context("there is no topic")?;
    println!(
        "in {minutes} minutes, each of {topics} quiet topics made at most {most} files, and the busy one {}",
        files(&busy)
    );

    // The first passes merge those files, and then the scrub reads each once.
    let passes = (0..10_000)
        .find_map(|count| rig.pass().map(|opened| (opened == 0).then_some(count)).transpose());
    let (passes, mut opened) = (passes.context("the passes never came to rest")??, 0);
    rig.clock.elapsed_ms.fetch_add(MINUTE_MS, Relaxed);
    let took = timed(|| rig.pass().map(|files| opened = files))?;
    println!(
        "after {passes} passes with work, a routine pass opened {opened} files, in {took:.0?}"
    );
    Ok(())
}
