//! What ten times the data, the partitions, the topics or the groups cost.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use stoa_benches::broker::Broker;
use stoa_benches::workload::Workload;

use crate::send;

type Work = fn(&mut Broker, u64) -> Result<()>;

pub(crate) fn measure(broker: &mut Broker) -> Result<()> {
    let cases: [(&str, u64, Work); 4] = [
        ("events of 1 KiB, written and sealed", 200_000, |broker, events| {
            fill(broker, 1, 128, events)
        }),
        ("partitions, each written and sealed", 2000, |broker, count| {
            fill(broker, 1, count as i32, count)
        }),
        ("topics, each created, written and sealed", 100, |broker, count| {
            fill(broker, count, 1, 1)
        }),
        ("groups, each with a commit", 1000, |broker, count| {
            broker.create_topic(1, &[])?.commit_for_groups(count)
        }),
    ];
    for (what, fewer, work) in cases {
        for count in [fewer, 10 * fewer] {
            broker.delete_topics()?;
            broker.crash()?;
            let (began, idle_mib) = (Instant::now(), broker.process.resident_mib()?);
            work(broker, count)?;
            println!(
                "{count} {what}: {:.2?}, and {:.0} MiB above idle",
                began.elapsed(),
                broker.process.peak_mib()? - idle_mib
            );
        }
    }
    Ok(())
}

fn fill(broker: &mut Broker, topics: u64, partitions: i32, events: u64) -> Result<()> {
    let batch_bytes = if events > partitions as u64 { 16 << 10 } else { 0 };
    let batches = Arc::new(Workload::random(1024, batch_bytes).build());
    let topics =
        (0..topics).map(|_| broker.create_topic(partitions, &[])).collect::<Result<Vec<_>>>()?;
    topics.iter().try_for_each(|topic| send(topic, &batches, events).map(drop))?;
    topics.iter().try_for_each(|topic| broker.seal(topic))
}
