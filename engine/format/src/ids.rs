//! The numbers that name things. Each is a type of its own, so one cannot stand in for another.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};
use stoa_io::Clock;

use crate::crc;

macro_rules! identifier {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}

identifier! {
    /// A row's ID in its partition.
    Offset(i64);
    /// A partition's number in its table.
    PartitionId(i32);
    /// A shard's number.
    ShardId(u16);
    /// Rises at every recovery of a shard. It is the leader epoch of the shard's partitions.
    Epoch(i32);
    /// Names a view. It is never used twice.
    ViewId(u32);
    /// Names a column of a table, whatever is added or dropped around it.
    FieldId(u32);
    /// Orders the segments of one shard.
    SegmentNumber(u64);
    /// Names an idempotent or transactional producer.
    ProducerId(i64);
    /// Counts the changes to the catalog.
    CatalogVersion(u64);
}

/// The part of an epoch that a producer ID has.
const EPOCH_MASK: i64 = 0x1f_ffff;

impl ProducerId {
    /// Set in the ID that a transactional producer is given, so that any shard can tell.
    pub const TRANSACTIONAL: i64 = 1 << 61;

    pub fn new(shard: ShardId, epoch: Epoch, serial: u32) -> ProducerId {
        ProducerId(
            i64::from(shard.0) << 53 | (i64::from(epoch.0) & EPOCH_MASK) << 32 | i64::from(serial),
        )
    }

    /// Whether its shard gave it out in that epoch.
    pub fn is_of(self, epoch: Epoch) -> bool {
        self.0 >> 32 & EPOCH_MASK == i64::from(epoch.0) & EPOCH_MASK
    }

    /// False also for a transactional producer that the first release gave its ID.
    pub fn is_transactional(self) -> bool {
        self.0 >> 61 == 1
    }
}

impl Add<i64> for Offset {
    type Output = Offset;

    fn add(self, rows: i64) -> Offset {
        Offset(self.0.saturating_add(rows))
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Offset) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// Names a table for ever. It is random, and it is a topic's Kafka topic ID.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TableId(pub [u8; 16]);

impl fmt::Display for TableId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// Names one writer, or one life of it. It is random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Nonce(pub u64);

impl Nonce {
    pub fn new(clock: &dyn Clock) -> Nonce {
        let bits = u128::from_be_bytes(clock.unique_id());
        Nonce((bits >> 64) as u64 ^ bits as u64)
    }
}

impl fmt::Display for Nonce {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

/// One partition of one table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TablePartition {
    pub table: TableId,
    pub partition: PartitionId,
}

/// A producer and the epoch that fences its earlier selves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
}

/// A group's name or a transactional ID, in the view that owns it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ViewName {
    pub view: ViewId,
    pub name: String,
}

impl ViewName {
    pub fn new(view: ViewId, name: &str) -> ViewName {
        ViewName { view, name: name.to_owned() }
    }

    /// The shard that coordinates this name. Stored state depends on the hash: it must not change.
    pub fn shard(&self, shards: u16) -> ShardId {
        ShardId((crc::of(self.name.as_bytes()) % u32::from(shards)) as u16)
    }
}
