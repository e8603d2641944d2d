//! One shard as a state machine: its partitions, its producers, and its coordinators of groups and
//! transactions. It does no I/O, and never blocks.
//!
//! A driver gives a [`Shard`] work, takes operations from [`Shard::next_operation`], carries them out, and
//! reports each to [`Shard::complete`]. An answer may go to a client once its [`Ticket`] is durable.

mod committed;
mod enlistment;
mod error;
mod expansions;
mod groups;
mod metrics;
mod mirrored;
mod offered;
mod partition;
mod prepare;
mod producers;
mod shard;
mod space;
mod state;
mod status;
mod table_state;
mod transactions;
mod validate;

pub use committed::{Committed, Offsets};
pub use enlistment::Enlistment;
pub use error::{AppendError, PartitionError, UnfitRecord};
pub use groups::assignors::Assignment;
pub use groups::classic::messages::{
    JoinRequest, Joined, JoinedMember, Protocol, SyncRequest, Synced,
};
pub use groups::classic::{Answer, StoredClassicGroup};
pub use groups::consumer::{Beat, BeatRequest};
pub use groups::coordinator::GroupCoordinator;
pub use groups::description::{GroupDescription, GroupKind, GroupState, MemberDescription};
pub use groups::offsets::FetchedOffsets;
pub use groups::stored::{GroupChange, StoredConsumerMember};
pub use groups::targets::{Targets, compile};
pub use groups::{Caller, Client, GroupError, MAX_METADATA_BYTES, MAX_NAME_BYTES};
pub use metrics::{Latencies, SealingMetrics, ShardMetrics, TableMetrics, Traffic};
pub use mirrored::{Copied, MirrorPosition, SourceMark};
pub use offered::{Acting, Appended, Offered};
pub use partition::{OpenTransaction, Partition};
pub use prepare::Prepared;
pub use producers::Producers;
pub use shard::backfills::RebuildProgress;
pub use shard::deletions::Erasure;
pub use shard::reading::ProducerStatus;
pub use shard::report::TableStatus;
pub use shard::{Shard, Ticket};
pub use space::headroom_bytes;
pub use state::{Change, State};
pub use table_state::TableState;
pub use transactions::coordinator::TransactionCoordinator;
pub use transactions::coordinator::{DELETE_ID_PREFIX, INSERT_ID_PREFIX};
pub use transactions::error::TransactionError;
pub use transactions::record::{Additions, Decision, Transaction, TransactionState};
pub use validate::RequestBudget;
