//! The classic group protocol: members join, one of them assigns, and all learn their share.
//!
//! ```text
//! Empty -> PreparingRebalance -> CompletingRebalance -> Stable
//!                 ^______________________|________________|
//! ```
//!
//! Invariant: a member whose JoinGroup or SyncGroup is waiting does not expire.

mod join;
pub(crate) mod messages;
mod rebalance;

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::groups::classic::messages::{Joined, Protocol, Synced};
use crate::groups::description::{GroupDescription, GroupState, MemberDescription};
use crate::groups::{CONSUMER_PROTOCOL, Caller, Client, GroupError};

/// An answer that may have to wait for the group's other members.
pub type Answer<T> = oneshot::Receiver<Result<T, GroupError>>;
pub(super) type Waiter<T> = oneshot::Sender<Result<T, GroupError>>;

/// A client that has gone away needs no answer.
pub(super) fn answer<T>(waiter: Option<Waiter<T>>, result: Result<T, GroupError>) {
    if let Some(waiter) = waiter {
        let _ = waiter.send(result);
    }
}

/// A stable or empty group, as it is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredClassicGroup {
    generation: i32,
    protocol_type: String,
    protocol: String,
    leader: String,
    members: Vec<(String, StoredClassicMember)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredClassicMember {
    instance_id: Option<String>,
    client: Client,
    session_timeout_ms: i64,
    rebalance_timeout_ms: i64,
    protocols: Vec<Protocol>,
    assignment: Bytes,
}

#[derive(Debug)]
struct Member {
    record: StoredClassicMember,
    expires_ms: i64,
    joining: Option<Waiter<Joined>>,
    syncing: Option<Waiter<Synced>>,
    /// Whether it has asked for its share of this generation.
    synced: bool,
}

#[derive(Debug, Default)]
pub(super) struct ClassicGroup {
    state: GroupState,
    generation: i32,
    protocol_type: String,
    protocol: String,
    leader: String,
    members: BTreeMap<String, Member>,
    /// IDs that were handed out and have not joined yet, and when each expires.
    pending: BTreeMap<String, i64>,
    /// When those who have not joined, or not synced, are given up.
    deadline_ms: Option<i64>,
    /// The first rebalance of an empty group waits this long for more members.
    delayed_until_ms: Option<i64>,
    unstored: bool,
    pub(super) wake_ms: i64,
    pub(super) size_bytes: usize,
}

impl Member {
    fn new(record: StoredClassicMember, now_ms: i64) -> Member {
        Member {
            expires_ms: now_ms + record.session_timeout_ms,
            record,
            joining: None,
            syncing: None,
            synced: true,
        }
    }

    fn heard(&mut self, now_ms: i64) {
        self.expires_ms = now_ms + self.record.session_timeout_ms;
    }

    fn is_waiting(&self) -> bool {
        self.joining.is_some() || self.syncing.is_some()
    }

    fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.record.protocols.iter().find(|own| own.name == protocol).map(|own| &own.metadata)
    }

    fn dismiss(&mut self, error: &GroupError) {
        answer(self.joining.take(), Err(error.clone()));
        answer(self.syncing.take(), Err(error.clone()));
    }
}

impl ClassicGroup {
    pub(super) fn restore(record: StoredClassicGroup, now_ms: i64) -> ClassicGroup {
        let StoredClassicGroup { generation, protocol_type, protocol, leader, members } = record;
        let state = if members.is_empty() { GroupState::Empty } else { GroupState::Stable };
        let members =
            members.into_iter().map(|(id, record)| (id, Member::new(record, now_ms))).collect();
        let mut group = ClassicGroup {
            state,
            generation,
            protocol_type,
            protocol,
            leader,
            members,
            ..ClassicGroup::default()
        };
        group.advance(now_ms);
        group
    }

    pub(super) fn take_record(&mut self) -> Option<StoredClassicGroup> {
        std::mem::take(&mut self.unstored).then(|| StoredClassicGroup {
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            members: self
                .members
                .iter()
                .map(|(id, member)| (id.clone(), member.record.clone()))
                .collect(),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state == GroupState::Empty
    }

    fn with_instance(&self, instance_id: &str) -> Option<&String> {
        self.members
            .iter()
            .find(|(_, member)| member.record.instance_id.as_deref() == Some(instance_id))
            .map(|(id, _)| id)
    }

    fn identify(
        &mut self,
        member_id: &str,
        instance_id: Option<&str>,
    ) -> Result<&mut Member, GroupError> {
        let own =
            self.members.get(member_id).and_then(|member| member.record.instance_id.as_deref());
        if let Some(claimed) = instance_id.filter(|claimed| own != Some(*claimed)) {
            return Err(self
                .with_instance(claimed)
                .map_or(GroupError::UnknownMember, |_| GroupError::FencedInstance));
        }
        self.members.get_mut(member_id).ok_or(GroupError::UnknownMember)
    }

    /// Checks that the caller is in the current generation, and counts that as a sign of life.
    pub(super) fn admit(
        &mut self,
        caller: Caller<'_>,
        now_ms: i64,
    ) -> Result<GroupState, GroupError> {
        let generation = self.generation;
        let member = self.identify(caller.member_id, caller.instance_id)?;
        if caller.generation != generation {
            return Err(GroupError::IllegalGeneration);
        }
        member.heard(now_ms);
        Ok(self.state)
    }

    /// An empty `member_id` is an operator's, who names a static member by its instance alone.
    pub(super) fn leave(
        &mut self,
        member_id: &str,
        instance_id: Option<&str>,
        now_ms: i64,
    ) -> Result<(), GroupError> {
        if self.pending.remove(member_id).is_none() {
            let by_instance = instance_id
                .filter(|_| member_id.is_empty())
                .and_then(|instance| self.with_instance(instance));
            let member_id = by_instance.map_or(member_id, String::as_str).to_owned();
            self.identify(&member_id, instance_id)?;
            self.remove_where(now_ms, |id, _| id == member_id);
        }
        self.advance(now_ms);
        Ok(())
    }

    /// Whether a member may be reading `topic`.
    pub(super) fn reads(&self, topic: &str) -> Result<bool, GroupError> {
        if !self.is_empty() && self.protocol_type != CONSUMER_PROTOCOL {
            return Err(GroupError::NotEmpty);
        }
        let mut subscriptions = self.members.values().flat_map(|member| &member.record.protocols);
        Ok(subscriptions.any(|protocol| subscribes(&protocol.metadata, topic).unwrap_or(true)))
    }

    pub(super) fn describe(&self, with_members: bool) -> GroupDescription {
        let stable = self.state == GroupState::Stable;
        let members =
            self.members.iter().filter(|_| with_members).map(|(id, member)| MemberDescription {
                id: id.clone(),
                instance_id: member.record.instance_id.clone(),
                client: member.record.client.clone(),
                metadata: member
                    .metadata(&self.protocol)
                    .filter(|_| stable)
                    .cloned()
                    .unwrap_or_default(),
                assignment: if stable { member.record.assignment.clone() } else { Bytes::new() },
                ..MemberDescription::default()
            });
        GroupDescription {
            state: self.state,
            protocol_type: self.protocol_type.clone(),
            protocol: if stable { self.protocol.clone() } else { String::new() },
            generation: self.generation,
            members: members.collect(),
            member_count: self.members.len(),
            ..GroupDescription::default()
        }
    }
}

/// Every version of a consumer's metadata begins with the version and a list of topics.
fn subscribes(mut metadata: &[u8], topic: &str) -> Option<bool> {
    metadata.try_get_i16().ok()?;
    for _ in 0..metadata.try_get_i32().ok()? {
        let length = metadata.try_get_u16().ok()?;
        if metadata.split_off(..usize::from(length))? == topic.as_bytes() {
            return Some(true);
        }
    }
    Some(false)
}
