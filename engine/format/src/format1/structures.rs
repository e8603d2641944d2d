//! The structures of format 1. Each field has the name under which today's format stores it.

use std::collections::BTreeMap as Map;
use std::net::IpAddr;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize, Serializer};

macro_rules! stored {
    ($($kind:ident $name:ident { $($body:tt)* })*) => {$(
        #[derive(Serialize, Deserialize)]
        pub(super) $kind $name { $($body)* }
    )*};
}

type Table = [u8; 16];

// Segments and sealed files.
stored! {
    struct Location { p: u64, l: u64 }
    struct Span { s: u32, l: u32 }
    struct Producer { id: i64, epoch: i16 }
    struct Sequence { producer: Producer, first: i32, transactional: bool }
    struct Run { p: i32, f: i64, r: u32, e: u32, t: i64, m: i64, s: Option<Sequence>, b: Option<Span> }
    struct Node { r: u32, v: Span, b: [Span; 2] }
    struct Column { f: u32, n: Vec<Node> }
    struct BlockDirectory { t: Table, r: Vec<Run>, c: Vec<Column> }
    struct Summary {
        rows: u64, event_bytes: u64, broker_ms: (i64, i64), partitions: (i32, i32),
        offsets: (i64, i64), transactional: bool,
    }
    struct BlockEntry { b: Location, s: Summary }
    struct RunEntry { b: Location, n: u32, r: u32, f: i64, e: u32, t: i64, m: i64, x: Option<i64> }
    struct TableIndex { b: Vec<BlockEntry>, p: Map<i32, Vec<RunEntry>> }
    struct SegmentIndex { tables: Map<Table, TableIndex>, runs: u64 }
    struct Extent { p: i32, f: i64, n: i64, r: u32, e: u64, t: (i64, i64), m: i64 }
    struct SealedExtent { e: Extent, s: u32, r: u32, t: u32 }
    struct SealedDirectory { extents: Vec<SealedExtent>, slab_ends: Vec<u64>, checksums: Vec<u32> }
}

// Tables.
stored! {
    enum IndexLocation { Stored(Location), Rebuilt, Salvaged }
    struct ClosedSegment { n: u64, l: u64, i: IndexLocation }
    struct FileId { t: Table, e: i32, n: u64 }
    struct SealedFile { i: FileId, l: u64, p: u64, c: u32 }
    enum FileLocation { Segment(ClosedSegment), Sealed(SealedFile) }
    struct DataFile { o: u64, l: FileLocation, s: Summary }
    struct Remembered { s: i32, r: u32, f: i64, t: i64 }
    struct ProducerEntry { p: Producer, a: i64, t: i64, b: Vec<Remembered> }
    struct OpenTransaction { producer: i64, first: i64, last: i64 }
    struct Compaction { c: i64, t: Vec<(i64, i64)> }
    struct Partition {
        s: i64, n: i64, v: i64, t: i64, e: Vec<(i32, i64)>, p: Vec<ProducerEntry>,
        o: Vec<OpenTransaction>, a: Option<Map<(i64, i64), i64>>, m: bool, c: Compaction,
        b: Range<i64>,
    }
    struct TableState {
        partitions: Map<i32, Partition>,
        #[serde(serialize_with = "as_one_page")]
        files: Vec<DataFile>,
        expansion: Option<u64>,
    }
    struct Cleaned { partition: i32, clean: i64, met_tombstones: bool, dropped_tombstones_before: i64 }
    struct Edit {
        table: Table, remove: Vec<DataFile>, add: Vec<DataFile>, starts: Vec<(i32, i64)>,
        sealed: Vec<(i32, i64)>, cleaned: Vec<Cleaned>, now_ms: i64,
    }
}

fn as_one_page<S: Serializer>(files: &[DataFile], serializer: S) -> Result<S::Ok, S::Error> {
    [Map::from([("added", files)])].serialize(serializer)
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct At {
    table: Table,
    partition: i32,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Name {
    view: u32,
    name: String,
}

// Groups and transactions.
stored! {
    struct Committed { offset: i64, epoch: i32, metadata: String }
    struct Client { id: String, host: String }
    struct Protocol { name: String, metadata: Bytes }
    struct ClassicMember {
        instance_id: Option<String>, client: Client, session_timeout_ms: i64,
        rebalance_timeout_ms: i64, protocols: Vec<Protocol>, assignment: Bytes,
    }
    struct ClassicGroup {
        generation: i32, protocol_type: String, protocol: String, leader: String,
        members: Vec<(String, ClassicMember)>,
    }
    struct Principal { view: u32, user: Option<(String, [u8; 16])>, address: IpAddr, login_required: bool }
    struct ConsumerMember {
        instance_id: Option<String>, client: Client, principal: Principal, epoch: i32,
        previous_epoch: i32, rebalance_timeout_ms: i64, topics: Vec<String>, pattern: String,
        prefers_range: bool, assigned: Vec<At>, revoking: Vec<At>,
    }
    enum Membership {
        None,
        Classic(ClassicGroup),
        Consumer { epoch: i32, members: Map<String, ConsumerMember> },
    }
    struct Group { offsets: Map<At, Committed>, active_ms: i64, membership: Membership }
    enum GroupChange {
        Commit(Map<At, Committed>),
        DeleteOffsets(Vec<At>),
        Classic(ClassicGroup),
        Member { group_epoch: i32, id: String, member: Option<ConsumerMember> },
        DropMembership,
        Delete,
    }
    enum TransactionState { Empty, Ongoing, PrepareCommit, PrepareAbort, CompleteCommit, CompleteAbort }
    struct Transaction {
        producer: Producer, state: TransactionState, timeout_ms: i64, started_ms: i64,
        partitions: Vec<At>, former: Option<Producer>, groups: Vec<String>, shards: Vec<u16>,
        active_ms: i64, serial: u64,
    }
    struct Enlistment { epoch: i16, serial: u64, partitions: Vec<At>, groups: Map<Name, Map<At, Committed>> }
}

// A shard.
stored! {
    struct State {
        epoch: i32, catalog: u64, tables: Map<Table, TableState>, groups: Map<Name, Group>,
        transactions: Map<Name, Transaction>, enlisted: Map<i64, Enlistment>,
    }
    enum Change {
        Epoch(i32),
        Catalog(u64),
        DropTable(Table),
        Edit(Edit),
        Expansion { topic: Table, created: Option<u64>, backfill: bool },
        Backfilled { at: At, until: i64 },
        Group { group: Name, change: GroupChange, now_ms: i64 },
        Transaction { id: Name, record: Option<Transaction> },
        Enlist { producer: Producer, serial: u64, partitions: Vec<At>, groups: Vec<Name> },
        PendingOffsets { producer: i64, group: Name, offsets: Map<At, Committed> },
        Marker { producer: Producer, commit: bool, now_ms: i64 },
        Skip { at: At, to: i64 },
        LimitOffsets(Map<At, i64>),
    }
}
