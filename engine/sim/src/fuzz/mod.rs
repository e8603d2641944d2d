//! What the fuzz targets run. Each takes any bytes, and panics if the engine misbehaves.

pub(crate) mod damage;
pub(crate) mod decoders;
pub(crate) mod expansion;
#[cfg(test)]
mod tests;

use crate::disk::SimulatedDisk;
use crate::workload::{KINDS, Trial};

const MAX_OPERATIONS: usize = 100;

/// Each two bytes are an operation, a failing disk or a crash, and a seed for its details.
pub fn operations(input: &[u8]) {
    let mut run = Trial::new(0, SimulatedDisk::new(0));
    for &[kind, detail] in input.as_chunks().0.iter().take(MAX_OPERATIONS) {
        run.random.seed(detail.into());
        match kind % (KINDS + 2) {
            KINDS => run.bench.disk.fail_after((detail % 32).into()),
            kind if kind < KINDS => run.operate(kind).unwrap(),
            _ => run.crash_and_recover(0).unwrap(),
        }
        if run.bench.disk.has_failed() {
            run.crash_and_recover(0).unwrap();
        }
    }
    run.crash_and_recover(0).unwrap();
}
