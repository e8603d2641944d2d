//! A group as tools see it.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::groups::Client;
use crate::groups::assignors::Assignment;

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
