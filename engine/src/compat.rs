//! The names under which an earlier release had some types.

pub use stoa_offline::{
    FileStatistics as FileFacts, ShardStatistics as ShardFacts, SlotContents as ManifestFacts,
};
pub use stoa_runtime::ShardAddress as Whereabouts;
