//! Runs a seeded workload, crashes it at every I/O step, recovery's included, and compares what
//! survives with the model.
//!
//! `STOA_SEEDS=N` runs more seeds, and `STOA_SEED=N` replays one.

use crate::disk::SimulatedDisk;
use crate::tests::seeds;
use crate::workload::Trial;

const OPERATIONS: usize = 45;

/// Crashes one seed's workload at each of its steps in turn. Returns the first violation.
fn crash_everywhere(seed: u64, disk: impl Fn() -> SimulatedDisk) -> Result<(), String> {
    for step in 0.. {
        let mut run = Trial::new(seed, disk());
        run.bench.disk.fail_after(step);
        let crashed = run
            .work(OPERATIONS)
            .map_err(|fault| format!("seed {seed}, before step {step}: {fault}"))?;
        run.crash_and_recover(step)
            .map_err(|fault| format!("seed {seed}, crash at step {step}: {fault}"))?;
        if !crashed {
            break;
        }
    }
    Ok(())
}

#[test]
fn a_crash_at_any_step_loses_nothing_acknowledged() {
    for seed in seeds(3) {
        crash_everywhere(seed, || SimulatedDisk::new(seed)).unwrap();
    }
}

#[test]
fn crash_after_crash_loses_nothing_acknowledged() {
    for seed in seeds(25) {
        let mut run = Trial::new(seed, SimulatedDisk::new(seed));
        for round in 0..8 {
            run.bench.disk.fail_after(run.random.u64(..150));
            let outcome = run.work(OPERATIONS).and_then(|_| run.crash_and_recover(round));
            outcome.unwrap_or_else(|fault| panic!("seed {seed}, round {round}: {fault}"));
        }
    }
}

#[test]
fn the_simulation_notices_when_any_kind_of_flush_is_removed() {
    for flushes in [".segment", ".parquet", "shard-000/.", "catalog"] {
        let lying = |seed| {
            let disk = SimulatedDisk::new(seed);
            disk.skip_flushes_of(flushes);
            disk
        };
        assert!((0..10).any(|seed| crash_everywhere(seed, || lying(seed)).is_err()), "{flushes}");
    }
}

/// Quick enough for a hundred thousand seeds.
#[test]
fn one_crash_for_each_seed_loses_nothing_acknowledged() {
    for seed in seeds(100) {
        let mut run = Trial::new(seed, SimulatedDisk::new(seed));
        run.bench.disk.fail_after(run.random.u64(..150));
        let outcome = run.work(OPERATIONS).and_then(|_| run.crash_and_recover(0));
        outcome.unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    }
}
