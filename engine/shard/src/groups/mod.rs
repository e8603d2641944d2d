//! Consumer groups: who is in them, what each member reads, and the offsets they committed.
//!
//! Offsets and settled membership are stored. Timers and waiting requests are
//! not, and live in state machines that take the time and do no I/O. An answer from this module goes to a
//! client only once the shard's ticket is durable.

pub(crate) mod assignors;
pub(crate) mod classic;
pub(crate) mod consumer;
pub(crate) mod coordinator;
pub(crate) mod description;
mod life;
mod live;
mod members;
mod mirrored;
pub(crate) mod offsets;
pub(crate) mod stored;
pub(crate) mod targets;

use stoa_storage::Unavailable;

/// The longest name of a group, and the longest ID of an instance or a member.
pub const MAX_NAME_BYTES: usize = 4096;
pub(crate) const MAX_MEMBERS: usize = 10_000;
/// Of the text that is committed with an offset.
pub const MAX_METADATA_BYTES: usize = 4096;
const CONSUMER_PROTOCOL: &str = "consumer";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum GroupError {
    #[error("another broker coordinates this group")]
    NotCoordinator,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("a group's name has 1 to {MAX_NAME_BYTES} bytes")]
    InvalidName,
    #[error("there is no group named {0:?}")]
    NotFound(String),
    #[error("the group has members; stop them first")]
    NotEmpty,
    #[error("the group's members read this topic; stop them first")]
    Subscribed,
    #[error("the view has its max.groups of {0}; delete a group or raise the setting")]
    TooManyGroups(usize),
    #[error("the group has {MAX_MEMBERS} members, or the server's --memory for members is used up")]
    Full,
    #[error("the group has no such member")]
    UnknownMember,
    #[error("join again with the member ID {0}")]
    MemberIdRequired(String),
    #[error("another member has taken this group.instance.id")]
    FencedInstance,
    #[error("a member with this group.instance.id has not left yet")]
    UnreleasedInstance,
    #[error("the group is in another generation")]
    IllegalGeneration,
    #[error("the group is rebalancing")]
    Rebalancing,
    #[error("the member has no protocol in common with the group's other members")]
    InconsistentProtocol,
    #[error("the group's members use the other group.protocol; stop them all before switching")]
    OtherProtocol,
    #[error("a session timeout is from 6 seconds to 30 minutes")]
    InvalidSessionTimeout,
    #[error(
        "the member's epoch is not the current one; it must give up its partitions and join again"
    )]
    FencedEpoch,
    #[error("the member's epoch is out of date")]
    StaleEpoch,
    #[error("there is no assignor named {0:?}; there are uniform and range")]
    UnknownAssignor(String),
    #[error("the subscription's regular expression is not valid: {0}")]
    InvalidPattern(String),
    #[error("{0}")]
    InvalidRequest(#[serde(skip)] &'static str),
}

/// How a request names its sender.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    /// The generation, or the member's epoch. Negative for a client that is not a member.
    pub generation: i32,
}

impl Caller<'_> {
    pub const OUTSIDER: Caller<'static> =
        Caller { member_id: "", instance_id: None, generation: -1 };
}

/// Where a member runs, for people to read.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Client {
    pub id: String,
    pub host: String,
}
