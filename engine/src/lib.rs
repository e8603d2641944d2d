//! Stoa's engine: tables, commits, maintenance, groups and transactions.
//!
//! It knows no wire protocol and no SQL. [`host::Running`] runs it, and [`offline::DataDirectory`] reads
//! its files with no server.
//!
//! This crate only gathers what the crates beside it define, and `DESIGN.md` says how those fit
//! together. A program that uses the paths here keeps compiling with every later release.

mod compat;

/// Who is asking, and what they may do.
pub mod access {
    pub use stoa_catalog::{
        Acl, Acls, CLUSTER_NAME, Challenge, Denied, Hash, Operation, Principal, Resource, Rights,
        User, Verifier, WILDCARD, random_text,
    };
}

/// Kafka's record batch: the form in which events arrive and leave.
pub mod batch {
    pub use stoa_format::{
        Batch, BatchBuilder, BatchError, Codec, Event, HEADER_BYTES, Headers, NO_TIMESTAMP, Record,
        Records, Sequence, claims_of,
    };
}

/// The interface to an object store.
pub mod bucket {
    pub use stoa_io::{Bucket, Condition, Listed, TRANSFER_BYTES, Usage, Version};
}

/// Views, with their tables, settings and expansions.
pub mod catalog {
    pub use stoa_catalog::{
        Catalog, CatalogEditor, CatalogError, DEFAULT_SCHEMA, DEFAULT_VIEW, Definition, Endpoint,
        Expansion, ExpansionRequest, MAX_NESTING, Mapping, NewTable, SettingChange, SqlView,
        TOPICS_SCHEMA, Table, TableName, TopicSettings, ValueKind, View, ViewSettings,
    };
    pub use stoa_format::{Column, ColumnType, Declared, Precision, field, topic};
}

/// The interface to time and randomness.
pub mod clock {
    pub use stoa_io::Clock;
}

/// Nodes that share a bucket.
pub mod cluster {
    pub use stoa_remote::{Address, upload};
}

/// The interface to a file system.
pub mod disk {
    pub use stoa_io::{Access, DirectoryLock, Disk, File, OsDisk, Space};
    #[cfg(feature = "simulation")]
    pub use stoa_sim::SimulatedDisk;
}

/// Failures of the stored data, or of the disk under it.
pub mod error {
    pub use stoa_io::StorageError;
}

/// Events' values as columns.
pub mod expansion {
    pub use stoa_catalog::{
        ColumnChoice, EventPart, ExpandedColumn, ExpansionOptions, FieldPath, Keying, Rebuild,
    };
    #[doc(hidden)]
    pub use stoa_decode::{Expander, Incoming};
    pub use stoa_decode::{Inference, Proposal, RowDecoder, StrictCheck, infer};
    pub use stoa_format::TimeUnit;
    pub use stoa_runtime::Sampled;
    pub use stoa_shard::RebuildProgress;

    /// Reads JSON without building a tree of it.
    pub mod json {
        pub use stoa_decode::{document, elements, is_whole, members, text};
    }
}

/// Tables as other engines read them. Only `stoa-iceberg` is meant to use it, and it may change.
#[doc(hidden)]
pub mod export {
    pub use stoa_catalog::TableKey;
    pub use stoa_format::{Footer, iceberg_type, rest_id};
    pub use stoa_runtime::{ExportError, ExportedFiles, StoredExport};
    pub use stoa_storage::{Export, ExportedFile, FileAddress};
}

/// Consumer groups and their offsets.
pub mod groups {
    pub use stoa_shard::{
        Answer, Assignment, Beat, BeatRequest, Caller, Client, Committed, FetchedOffsets,
        GroupDescription, GroupError, GroupKind, GroupState, JoinRequest, Joined, JoinedMember,
        MAX_METADATA_BYTES, MAX_NAME_BYTES, MemberDescription, Offsets, Protocol, SyncRequest,
        Synced,
    };
}

/// The running engine, from the crate `stoa-runtime`.
pub mod host {
    pub use stoa_runtime::{
        ClusterConfig, ClusterStatus, Config, Deletion, DiskRoom, Engine, Insertion, IoMode,
        LocalShard, Options, Peers, Remains, Running, ShardAddress, ShardHandle, Snapshots,
        Storage, TableSnapshot, Watch,
    };
    pub use stoa_storage::MaintenanceError;

    #[doc(hidden)]
    pub use crate::compat::Whereabouts;
}

/// The numbers that name things.
pub mod ids {
    pub use stoa_format::{
        CatalogVersion, Epoch, FieldId, Offset, PartitionId, Producer, ProducerId, SegmentNumber,
        ShardId, TableId, TablePartition, ViewId, ViewName,
    };
}

/// How the server's memory is divided.
pub mod memory {
    pub use stoa_io::{MemoryPlan, Overdraft, Permit};
}

/// What a server counts.
pub mod metrics {
    pub use stoa_shard::{Latencies, SealingMetrics, ShardMetrics, TableMetrics, Traffic};
}

/// What `stoa-mirror` is made of. Nothing else is meant to use it, and it may change.
#[doc(hidden)]
pub mod mirror {
    pub use stoa_catalog::{Mirror, MirrorSource, MirroredTopic, SourceTopic};
    pub use stoa_decode::schema_keys;
    pub use stoa_format::{LegacyMessage, Nonce, decode, encode};
    pub use stoa_runtime::{CopyError, PartitionCopy};
    pub use stoa_shard::{Copied, MirrorPosition, SourceMark};
}

/// The two ends of `stoa backup`. Nothing else is meant to use it, and it may change.
#[doc(hidden)]
pub mod backup {
    pub use stoa_offline::{RESTORING_NAME, finish_backup};
    pub use stoa_runtime::{Backup, BackupFile};
}

/// Limits on what clients produce and fetch.
pub mod quota {
    pub use stoa_catalog::{Direction, QuotaEntity, QuotaName, Quotas, Rates};
}

/// A data directory with no server.
pub mod offline {
    pub use stoa_offline::{
        ColumnSize, DataDirectory, FileKind, FileStatistics, Finding, ShardStatistics,
        SlotContents, TablePart, repair, reshard,
    };

    #[doc(hidden)]
    pub use crate::compat::{FileFacts, ManifestFacts, ShardFacts};
}

/// Reading rows: one partition in order, or a whole table.
pub mod read {
    pub use stoa_format::{Download, Events, Summary, panic_is_contained};
    pub use stoa_storage::{
        DetachedStores, FetchLimits, FetchedRecords, NeedsMemory, OffsetFinder, PartitionReader,
        Position, Prune, Published, Scan, Snapshot, SnapshotHolder, ZoneColumn, Zones,
        find_neighbours, misleads_plain_readers, read_ahead,
    };
}

/// The schema registry, and events that are read by its schemas.
pub mod registry {
    pub use stoa_catalog::{
        Candidate, Compatibility, Deleted, Registry, RegistryError, RegistryMode, RegistrySettings,
        SchemaContent, SchemaId, SchemaKey, SchemaReference, StoredSchema, SubjectVersion,
    };
    pub use stoa_decode::{
        Decoder, KEY_SCHEMA_HEADER, ReadableSchemas, Schemas, VALUE_SCHEMA_HEADER,
    };
    pub use stoa_schemas::SchemaFormat;

    /// Only to be handed from one [`Schemas`] to another.
    #[doc(hidden)]
    pub use stoa_schemas::Shape;
}

/// A copy of a data directory in a bucket.
pub mod replica {
    pub use stoa_remote::{ReplicaStatus, RestoreOptions, restore};
}

/// One core's partitions, groups and transactions.
pub mod shard {
    pub use stoa_shard::{
        AppendError, Appended, Offered, PartitionError, ProducerStatus, RequestBudget, Shard,
        TableStatus, Ticket, UnfitRecord,
    };
    pub use stoa_storage::{Bounds, Unavailable};
}

/// Transactional IDs and their state.
pub mod transactions {
    pub use stoa_shard::{Additions, Transaction, TransactionError, TransactionState};
}

/// What the fuzz targets run.
#[cfg(feature = "fuzzing")]
pub mod fuzz {
    pub use stoa_sim::{avro, expansion, operations, protobuf, sealed_file, segment};
}
