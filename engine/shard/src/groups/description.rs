//! A group as tools see it.

use std::fmt;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use stoa_catalog::View;
use stoa_format::PartitionId;

use crate::groups::assignors::Assignment;
use crate::groups::{CONSUMER_PROTOCOL, Client};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupKind {
    /// Members assign the partitions.
    #[default]
    Classic,
    /// The broker assigns them.
    Consumer,
}

/// The variants are spelt as Kafka reports them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupState {
    #[default]
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Reconciling,
    Stable,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GroupDescription {
    pub name: String,
    pub kind: GroupKind,
    pub state: GroupState,
    pub protocol_type: String,
    /// The assignor.
    pub protocol: String,
    pub generation: i32,
    /// Empty in a listing.
    pub members: Vec<MemberDescription>,
    pub member_count: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MemberDescription {
    pub id: String,
    pub instance_id: Option<String>,
    pub client: Client,
    /// A classic member's own bytes.
    pub metadata: Bytes,
    pub assignment: Bytes,
    /// The rest is of a member whose partitions the broker assigns.
    pub epoch: i32,
    pub topics: Vec<String>,
    pub pattern: Option<String>,
    pub assigned: Assignment,
    pub target: Assignment,
}

impl GroupDescription {
    /// The partitions that its members have been given.
    pub fn assigned(&self, view: &View) -> Assignment {
        let mut all = Assignment::new();
        for member in self.members.iter().filter(|_| self.protocol_type == CONSUMER_PROTOCOL) {
            all.extend(&member.assigned);
            read_assignment(&member.assignment, view, &mut all);
        }
        all
    }
}

/// Every version of a classic consumer's assignment begins with the version, and lists topics with their partitions.
fn read_assignment(mut bytes: &[u8], view: &View, all: &mut Assignment) -> Option<()> {
    bytes.try_get_i16().ok()?;
    for _ in 0..bytes.try_get_i32().ok()? {
        let length = bytes.try_get_u16().ok()?;
        let topic =
            view.topic(std::str::from_utf8(bytes.split_off(..usize::from(length))?).ok()?).ok();
        for _ in 0..bytes.try_get_i32().ok()? {
            let partition = PartitionId(bytes.try_get_i32().ok()?);
            all.extend(
                topic.and_then(|topic| topic.shard_of(partition).map(|_| topic.at(partition))),
            );
        }
    }
    Some(())
}

impl fmt::Display for GroupKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == GroupKind::Classic { "classic" } else { "consumer" })
    }
}

impl fmt::Display for GroupState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}
