//! Building and reading a batch of 200-byte JSON events, with each codec.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use stoa_benches::json::JsonEvents;
use stoa_benches::workload::batch_of;
use stoa_engine::batch::{Batch, Codec};

const EVENTS: usize = 80;

fn codec(criterion: &mut Criterion) {
    let events: Vec<_> = JsonEvents::new(1).take(EVENTS).collect();
    let mut group = criterion.benchmark_group("codec");
    group.throughput(Throughput::Bytes(events.iter().map(|event| event.len() as u64).sum()));
    for codec in Codec::ALL {
        group.bench_function(format!("build/{codec}"), |bencher| {
            bencher.iter(|| batch_of(codec, black_box(&events)))
        });
        let (bytes, mut scratch) = (batch_of(codec, &events), Vec::new());
        group.bench_function(format!("read/{codec}"), |bencher| {
            bencher.iter(|| {
                let records = Batch::produced(black_box(&bytes))
                    .unwrap()
                    .records(&mut scratch, usize::MAX)
                    .unwrap();
                records.map(|record| record.unwrap().value.map_or(0, <[u8]>::len)).sum::<usize>()
            });
        });
    }
}

criterion_group!(benches, codec);
criterion_main!(benches);
