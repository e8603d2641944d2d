//! A shard's files, and all that reads and writes them.
//!
//! | To | Use |
//! | --- | --- |
//! | Turn blocks into commits | [`Writer`], whose [`LogOperation`]s a [`Queue`] carries out on a [`CommitLog`] |
//! | Read a shard's files, verified and cached | [`Store`] |
//! | Know which files hold a table | [`FileList`], changed by an [`Edit`] |
//! | Read one partition in order, or a whole table | [`PartitionReader`]; [`Snapshot`] and [`Scan`] |
//! | Know which rows no longer count | [`Deletions`]; for a keyed table also [`Resolution`] |
//! | Hand a table to another engine | [`Export`], whose files are [`HeldFiles`] |
//! | Seal, expire, compact, merge or backfill | [`Maintainer`], which reaches its shard as a [`JobTarget`] |

mod cache;
mod closed_segments;
mod commit_log;
mod context;
mod deletions;
mod edit;
mod export;
mod file_list;
mod follower;
mod keyed;
mod local_log;
mod maintenance;
mod names;
mod operation;
mod queue;
mod read;
mod replay_window;
mod retirement;
mod store;
mod table_rows;
mod visibility;
mod writer;

pub use cache::{Cache, Cached, Key};
pub use closed_segments::ClosedSegments;
pub use commit_log::{CommitLog, CommitRules, Ownership};
pub use context::ShardContext;
pub use deletions::{Deleted, DeletionVector, Deletions, NewVectorFile, VectorEdit};
pub use edit::{Cleaned, Edit};
pub use export::contents::{Export, ExportedFile, FileAddress};
pub use export::fitness::unfit_files;
pub use export::held::{HeldFiles, Promise};
pub use export::make::{ExportCut, needs_cut};
pub use file_list::page::{ListStatistics, Page};
pub use file_list::{FileList, NewPages};
pub use follower::{Cut, Follower, LazyFiles, LiveFiles};
pub use keyed::donors::awaited_donors;
pub use keyed::resolution::{KeyedPartition, KeyedState, Resolution};
pub use local_log::LocalLog;
pub use maintenance::budget::Budget;
pub use maintenance::error::{JobResult, MaintenanceError, Unavailable};
pub use maintenance::older::older_versions;
pub use maintenance::rewrite::{Unreadable, copy_rows};
pub use maintenance::scrub::Scrubber;
pub use maintenance::target::{
    BackfillStep, Backlog, Compaction, CompletionStep, JobSnapshot, JobTarget, PartitionStatistics,
    Room, ShardAccess, Unsealed, WholeEngine,
};
pub use maintenance::urgency::{Due, Urgency};
pub use maintenance::{Effort, Maintainer};
pub use names::{
    SEALED_SUFFIX, closed_mark_name, file_id, file_name, is_shard_file, remove_shard_directories,
    segment_name, segment_number, shard_directory_name,
};
pub use operation::{Completion, LogOperation};
pub use queue::Queue;
pub use read::ahead::{find_neighbours, read_ahead};
pub use read::detached::{DetachedStores, SnapshotHolder};
pub use read::fetch::{FetchLimits, NeedsMemory};
pub use read::files::{Contents, RowRange, TableFiles};
pub use read::filters::NotNull;
pub use read::finder::OffsetFinder;
pub use read::partition::{PartitionReader, Position, RecentRun};
pub use read::portable::{PortableReaders, PortableSnapshot};
pub use read::published::{Published, misleads_plain_readers};
pub use read::records::FetchedRecords;
pub use read::scan::Scan;
pub use read::snapshot::{Ends, PartitionEnds, Snapshot};
pub use read::zones::{Prune, ZoneColumn, Zones};
pub use replay_window::ReplayWindow;
pub use retirement::{FilePin, Pins, Retirement};
pub use store::{Counts, Store};
pub use table_rows::{RowTooLarge, TableRows, count_errors};
pub use visibility::{Aborted, Bounds, Visibility};
pub use writer::tail::Tail;
pub use writer::{Progress, Writer};
