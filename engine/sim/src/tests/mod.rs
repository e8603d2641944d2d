//! The engine under crashes, failures and damage.

mod catalog;
mod catalog_changes;
mod cluster;
mod crashes;
mod debezium;
mod deletions;
mod evolution;
mod exports;
mod file_list;
mod flipped_bits;
mod groups;
mod large;
mod membership;
mod quiet_tables;
mod recovery;
mod replay_window;
mod replica;
mod reshard;
mod sealed_files;
mod sparse_reads;
mod storage;
mod transactions;
mod upgrade;
mod urgency;

pub(crate) fn seeds(default: u64) -> std::ops::Range<u64> {
    let number =
        |name| std::env::var(name).ok().map(|text: String| text.parse::<u64>().expect("a number"));
    number("STOA_SEED").map_or(0..number("STOA_SEEDS").unwrap_or(default), |seed| seed..seed + 1)
}
