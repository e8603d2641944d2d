//! What a classic group's members send, and what they are answered.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::groups::Client;

#[derive(Clone, Debug, Default)]
pub struct JoinRequest {
    /// Empty for a new member.
    pub member_id: String,
    pub instance_id: Option<String>,
    pub client: Client,
    pub session_timeout_ms: i64,
    pub rebalance_timeout_ms: i64,
    pub protocol_type: String,
    /// In order of preference.
    pub protocols: Vec<Protocol>,
    /// Whether a new member first gets its ID, and joins with a second request.
    pub takes_id_first: bool,
    /// Whether a returning static leader can be told to leave the assignment as it is.
    pub can_skip_assignment: bool,
}

#[derive(Clone, Debug)]
pub struct Joined {
    pub generation: i32,
    pub protocol_type: String,
    pub protocol: String,
    pub leader: String,
    pub member_id: String,
    pub skip_assignment: bool,
    /// Only the leader gets these.
    pub members: Vec<JoinedMember>,
}

#[derive(Clone, Debug)]
pub struct JoinedMember {
    pub id: String,
    pub instance_id: Option<String>,
    pub metadata: Bytes,
}

#[derive(Clone, Debug, Default)]
pub struct SyncRequest {
    pub protocol_type: Option<String>,
    pub protocol: Option<String>,
    /// From the leader: each member's share.
    pub assignments: Vec<(String, Bytes)>,
}

#[derive(Clone, Debug)]
pub struct Synced {
    pub protocol_type: String,
    pub protocol: String,
    pub assignment: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protocol {
    pub name: String,
    pub metadata: Bytes,
}
