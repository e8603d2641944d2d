//! The group protocol in which the broker assigns partitions, and members only send heartbeats.
//!
//! Invariant: a partition is given to a member only when no other has it, or has yet to confirm
//! that it gave it up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use stoa_catalog::{Principal, Table, View};
use stoa_format::{CatalogVersion, PartitionId};

use crate::groups::assignors::Assignment;
use crate::groups::description::{GroupDescription, GroupKind, GroupState, MemberDescription};
use crate::groups::stored::{GroupChange, StoredConsumerMember};
use crate::groups::targets::{QUICK_PATTERN_BYTES, Subscriber, Targets, compile};
use crate::groups::{CONSUMER_PROTOCOL, Caller, Client, GroupError, MAX_MEMBERS};

const SESSION_TIMEOUT_MS: i64 = 45_000;
/// A member learns of a change with its next heartbeat, so they come faster during one.
const STABLE_INTERVAL_MS: i32 = 3000;
const CHANGING_INTERVAL_MS: i32 = 200;
const JOINING: i32 = 0;
/// A static member that means to come back, and keeps its partitions meanwhile.
const AWAY: i32 = -2;

/// What is `None` has not changed since the member's last heartbeat.
#[derive(Clone, Debug, Default)]
pub struct BeatRequest {
    pub member_id: String,
    /// 0 joins, -1 leaves, and -2 leaves for a while.
    pub epoch: i32,
    pub instance_id: Option<String>,
    pub client: Client,
    /// A pattern matches only the topics that it may know of.
    pub principal: Principal,
    pub rebalance_timeout_ms: Option<i64>,
    pub topics: Option<Vec<String>>,
    pub pattern: Option<String>,
    pub assignor: Option<String>,
    pub owned: Option<Assignment>,
}

#[derive(Clone, Debug)]
pub struct Beat {
    pub member_id: String,
    pub epoch: i32,
    pub interval_ms: i32,
    pub assignment: Option<Assignment>,
}

#[derive(Debug)]
struct Member {
    record: StoredConsumerMember,
    target: Arc<Assignment>,
    expires_ms: i64,
    /// When it must have given up what it is revoking.
    revoke_by_ms: i64,
}

#[derive(Debug, Default)]
pub(super) struct ConsumerGroup {
    epoch: i32,
    members: BTreeMap<String, Member>,
    /// The catalog that the targets were made for. `None` once the members have changed.
    targets_for: Option<CatalogVersion>,
    /// Set while they are being worked out. The members keep their old targets meanwhile.
    awaited: Option<Weak<()>>,
    pub(super) changes: Vec<GroupChange>,
    pub(super) wake_ms: i64,
    pub(super) size_bytes: usize,
}

impl BeatRequest {
    pub(super) fn check(&self) -> Result<(), GroupError> {
        let fault = match self.epoch {
            ..AWAY => Some("the member's epoch is below -2"),
            AWAY if self.instance_id.is_none() => {
                Some("only a static member can leave for a while")
            }
            JOINING if self.rebalance_timeout_ms.is_none() => {
                Some("a joining member gives its rebalance timeout")
            }
            JOINING if self.owned.as_ref().is_none_or(|owned| !owned.is_empty()) => {
                Some("a joining member owns no partitions")
            }
            JOINING if self.topics.is_none() && self.pattern.is_none() => {
                Some("a joining member gives its subscription")
            }
            _ => None,
        };
        if let Some(name) =
            self.assignor.as_ref().filter(|name| !["uniform", "range"].contains(&name.as_str()))
        {
            return Err(GroupError::UnknownAssignor(name.chars().take(100).collect()));
        }
        fault.map_or(Ok(()), |fault| Err(GroupError::InvalidRequest(fault)))
    }
}

impl Member {
    fn new(record: StoredConsumerMember, now_ms: i64) -> Member {
        let revoke_by_ms = if record.revoking.is_empty() {
            i64::MAX
        } else {
            now_ms + record.rebalance_timeout_ms
        };
        Member {
            target: record.assigned.clone().into(),
            record,
            expires_ms: now_ms + SESSION_TIMEOUT_MS,
            revoke_by_ms,
        }
    }

    fn is_settled(&self, epoch: i32) -> bool {
        self.record.epoch == epoch && self.record.assigned.len() == self.target.len()
    }
}

impl ConsumerGroup {
    pub(super) fn restore(
        epoch: i32,
        members: BTreeMap<String, StoredConsumerMember>,
        now_ms: i64,
    ) -> ConsumerGroup {
        let members =
            members.into_iter().map(|(id, record)| (id, Member::new(record, now_ms))).collect();
        let mut group = ConsumerGroup { epoch, members, ..ConsumerGroup::default() };
        group.advance(now_ms);
        group
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    fn store(&mut self, id: &str) {
        let member = self.members.get(id).map(|member| member.record.clone());
        self.changes.push(GroupChange::Member {
            group_epoch: self.epoch,
            id: id.to_owned(),
            member,
        });
    }

    pub(super) fn remove(&mut self, id: &str) {
        self.members.remove(id);
        self.targets_for = None;
        self.store(id);
    }

    pub(super) fn with_instance(&self, instance_id: &str) -> Option<String> {
        let found = self
            .members
            .iter()
            .find(|(_, member)| member.record.instance_id.as_deref() == Some(instance_id));
        found.map(|(id, _)| id.clone())
    }

    pub(super) fn advance(&mut self, now_ms: i64) {
        let deadline_ms = |member: &Member| member.expires_ms.min(member.revoke_by_ms);
        let expired = self.members.iter().filter(|(_, member)| deadline_ms(member) <= now_ms);
        expired.map(|(id, _)| id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.remove(id));
        self.wake_ms = self.members.values().map(deadline_ms).min().unwrap_or(i64::MAX);
        let sizes = self.members.iter().map(|(id, Member { record, .. })| {
            let topics: usize = record.topics.iter().map(|topic| 48 + topic.len()).sum();
            512 + id.len()
                + record.client.id.len()
                + record.pattern.len()
                + topics
                + 96 * record.assigned.len()
        });
        self.size_bytes = sizes.sum();
    }

    /// `assign` works out new targets and returns them, or keeps them for [`ConsumerGroup::take_targets`].
    pub(super) fn beat(
        &mut self,
        request: BeatRequest,
        (view, catalog): (&Arc<View>, CatalogVersion),
        assign: impl FnOnce(Targets) -> Option<Targets>,
        now_ms: i64,
    ) -> Result<Beat, GroupError> {
        let id = request.member_id.clone();
        self.identify(&request, now_ms)?;
        let member = self.members.get_mut(&id).expect("it was identified");
        member.expires_ms = now_ms + SESSION_TIMEOUT_MS;
        if request.epoch < JOINING {
            (member.record.epoch, member.revoke_by_ms) = (AWAY, i64::MAX);
            member.record.revoking.clear();
            if request.epoch == AWAY {
                self.store(&id)
            } else {
                self.remove(&id)
            }
            self.advance(now_ms);
            return Ok(Beat {
                member_id: id,
                epoch: request.epoch,
                interval_ms: 0,
                assignment: None,
            });
        }

        let before = member.record.clone();
        let record = &mut member.record;
        (record.client, record.principal) = (request.client, request.principal);
        record.rebalance_timeout_ms =
            request.rebalance_timeout_ms.unwrap_or(before.rebalance_timeout_ms);
        record.prefers_range =
            request.assignor.map_or(before.prefers_range, |name| name == "range");
        if let Some(topics) = request.topics {
            record.topics = Arc::new(topics.into_iter().collect());
        }
        if let Some(pattern) = request.pattern {
            record.pattern = pattern.into();
        }
        if (&record.topics, &record.pattern, record.prefers_range, &record.principal)
            != (&before.topics, &before.pattern, before.prefers_range, &before.principal)
        {
            self.targets_for = None;
        }
        if let Some(targets) = self.outdated_targets(view, catalog).and_then(assign) {
            self.take_targets(targets);
        }
        // To a member, 0 means that it has not joined.
        self.epoch = self.epoch.max(1);
        self.reconcile(&id, request.owned.as_ref(), now_ms);

        let record = &self.members[&id].record;
        let (epoch, changed) = (record.epoch, *record != before || request.epoch == JOINING);
        let differs = request.owned.is_some_and(|owned| owned != record.assigned);
        let assignment =
            (changed || differs || request.epoch != epoch).then(|| record.assigned.clone());
        if changed {
            self.store(&id);
            self.advance(now_ms);
        }
        // Its time to give partitions up may have run out just now.
        let member = self.members.get(&id).ok_or(GroupError::UnknownMember)?;
        let interval_ms = if self.has_targets() && member.is_settled(self.epoch) {
            STABLE_INTERVAL_MS
        } else {
            CHANGING_INTERVAL_MS
        };
        Ok(Beat { member_id: id, epoch, interval_ms, assignment })
    }

    /// Checks the sender, or makes it a member.
    fn identify(&mut self, request: &BeatRequest, now_ms: i64) -> Result<(), GroupError> {
        let id = &request.member_id;
        let own = self.members.get(id).and_then(|member| member.record.instance_id.as_ref());
        let holder = request
            .instance_id
            .as_ref()
            .filter(|claimed| own != Some(claimed))
            .and_then(|claimed| self.with_instance(claimed));
        if request.epoch != JOINING {
            let unknown = if holder.is_some() {
                GroupError::FencedInstance
            } else {
                GroupError::UnknownMember
            };
            let record = &self.members.get(id).filter(|_| holder.is_none()).ok_or(unknown)?.record;
            // The answer that gave the member its new epoch may have been lost.
            let behind = request.epoch == record.previous_epoch
                && request.owned.as_ref().is_some_and(|owned| owned.is_subset(&record.assigned));
            return if request.epoch < JOINING || request.epoch == record.epoch || behind {
                Ok(())
            } else {
                Err(GroupError::FencedEpoch)
            };
        }
        if let Some(holder) = holder {
            if self.members[&holder].record.epoch != AWAY {
                return Err(GroupError::UnreleasedInstance);
            }
            let member = self.members.remove(&holder).expect("it holds the instance");
            self.members.insert(id.clone(), member);
            self.store(&holder);
        } else if !self.members.contains_key(id) {
            if self.members.len() >= MAX_MEMBERS {
                return Err(GroupError::Full);
            }
            let record = StoredConsumerMember {
                instance_id: request.instance_id.clone(),
                ..StoredConsumerMember::default()
            };
            self.members.insert(id.clone(), Member::new(record, now_ms));
            self.targets_for = None;
        }
        // A joining member owns nothing, so whatever is no longer its target is free at once.
        let Member { record, target, .. } = self.members.get_mut(id).expect("it is a member now");
        record.assigned.retain(|at| target.contains(at));
        record.epoch = JOINING;
        Ok(())
    }

    fn prefers_range(&self) -> bool {
        2 * self.members.values().filter(|member| member.record.prefers_range).count()
            > self.members.len()
    }

    fn has_targets(&self) -> bool {
        self.targets_for.is_some() && self.awaited.is_none()
    }

    /// What new targets are to be made from, if they are due and nobody is at it.
    fn outdated_targets(&mut self, view: &Arc<View>, catalog: CatalogVersion) -> Option<Targets> {
        if self.awaited.take_if(|token| token.strong_count() == 0).is_some() {
            self.targets_for = None;
        }
        if self.targets_for == Some(catalog) || self.awaited.is_some() {
            return None;
        }
        // Static members keep their order, and so their ranges, when their IDs change.
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_by_key(|(_, member)| &member.record.instance_id);
        let members = members.into_iter().map(|(id, Member { record, target, .. })| Subscriber {
            id: id.clone(),
            principal: record.principal.clone(),
            topics: record.topics.clone(),
            pattern: record.pattern.clone(),
            target: target.clone(),
        });
        let (members, by_range, token) = (members.collect(), self.prefers_range(), Arc::new(()));
        let has_changed = self.targets_for.replace(catalog).is_none();
        self.awaited = Some(Arc::downgrade(&token));
        Some(Targets { view: view.clone(), members, by_range, has_changed, token })
    }

    pub(super) fn take_targets(&mut self, targets: Targets) {
        if self.awaited.take_if(|token| token.as_ptr() == Arc::as_ptr(&targets.token)).is_none() {
            return;
        }
        if targets.has_changed {
            self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        }
        for Subscriber { id, target, .. } in targets.members {
            match self.members.get_mut(&id) {
                Some(member) => member.target = target,
                None => self.targets_for = None,
            }
        }
    }

    /// Takes a member one step towards its target.
    fn reconcile(&mut self, id: &str, owned: Option<&Assignment>, now_ms: i64) {
        let member = self.members.get_mut(id).expect("the caller checked");
        let Member { record, target, revoke_by_ms, .. } = member;
        if !record.revoking.is_empty()
            && owned.is_none_or(|owned| !owned.is_disjoint(&record.revoking))
        {
            return;
        }
        record.revoking = record.assigned.extract_if(.., |at| !target.contains(at)).collect();
        if !record.revoking.is_empty() && record.epoch != JOINING {
            *revoke_by_ms = now_ms + record.rebalance_timeout_ms;
            return;
        }
        record.revoking.clear();
        *revoke_by_ms = i64::MAX;
        if record.epoch != self.epoch {
            (record.previous_epoch, record.epoch) = (record.epoch, self.epoch);
        }
        let mut free = &**target - &record.assigned;
        if !free.is_empty() {
            let held = self
                .members
                .values()
                .flat_map(|other| other.record.assigned.iter().chain(&other.record.revoking));
            for at in held {
                free.remove(at);
            }
            self.members.get_mut(id).expect("the caller checked").record.assigned.extend(free);
        }
    }

    /// Checks that a member may commit or fetch offsets.
    pub(super) fn admit(&self, caller: Caller<'_>) -> Result<(), GroupError> {
        let record = &self.members.get(caller.member_id).ok_or(GroupError::UnknownMember)?.record;
        if caller.generation == record.epoch { Ok(()) } else { Err(GroupError::StaleEpoch) }
    }

    /// Whether a member may be reading `topic`.
    pub(super) fn reads(&self, topic: &Table) -> bool {
        let (name, records) = (&topic.name.table, || self.members.values().map(|one| &one.record));
        let patterns = records().map(|record| &record.pattern).filter(|text| !text.is_empty());
        let patterns: BTreeSet<_> = patterns.collect();
        let is_matched = if patterns.iter().map(|text| text.len()).sum::<usize>()
            <= QUICK_PATTERN_BYTES
        {
            patterns.iter().any(|text| compile(text).is_ok_and(|pattern| pattern.is_match(name)))
        } else {
            let first = topic.at(PartitionId(0));
            !self.has_targets() || self.members.values().any(|one| one.target.contains(&first))
        };
        is_matched || records().any(|record| record.topics.contains(name))
    }

    pub(super) fn describe(&self, with_members: bool) -> GroupDescription {
        let settled =
            self.has_targets() && self.members.values().all(|member| member.is_settled(self.epoch));
        let members = self.members.iter().filter(|_| with_members).map(
            |(id, Member { record, target, .. })| MemberDescription {
                id: id.clone(),
                instance_id: record.instance_id.clone(),
                client: record.client.clone(),
                epoch: record.epoch,
                topics: record.topics.iter().cloned().collect(),
                pattern: Some(record.pattern.to_string()).filter(|pattern| !pattern.is_empty()),
                assigned: record.assigned.clone(),
                target: Assignment::clone(target),
                ..MemberDescription::default()
            },
        );
        GroupDescription {
            name: String::new(),
            kind: GroupKind::Consumer,
            state: match (self.is_empty(), settled) {
                (true, _) => GroupState::Empty,
                (_, true) => GroupState::Stable,
                _ => GroupState::Reconciling,
            },
            protocol_type: CONSUMER_PROTOCOL.into(),
            protocol: if self.prefers_range() { "range" } else { "uniform" }.into(),
            generation: self.epoch,
            members: members.collect(),
            member_count: self.members.len(),
        }
    }
}
