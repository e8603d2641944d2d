//! JoinGroup: new members, returning ones, and static ones that take their own place again.

use crate::groups::classic::messages::{JoinRequest, Joined, JoinedMember, Protocol};
use crate::groups::classic::{ClassicGroup, Member, StoredClassicMember, Waiter, answer};
use crate::groups::description::GroupState;
use crate::groups::{GroupError, MAX_MEMBERS};

impl ClassicGroup {
    /// `fresh_id` is for a member that needs one. An empty group waits `delay_ms` for more members.
    pub(in crate::groups) fn join(
        &mut self,
        request: JoinRequest,
        fresh_id: String,
        delay_ms: i64,
        waiter: Waiter<Joined>,
        now_ms: i64,
    ) {
        match self.place(&request, fresh_id, now_ms) {
            Ok((id, former_id)) => self.enter(request, id, former_id, delay_ms, waiter, now_ms),
            Err(error) => answer(Some(waiter), Err(error)),
        }
        self.advance(now_ms);
    }

    /// The member's ID, and the one that its instance had before, if it gets a new one.
    fn place(
        &mut self,
        request: &JoinRequest,
        fresh_id: String,
        now_ms: i64,
    ) -> Result<(String, Option<String>), GroupError> {
        let same_instance = request
            .instance_id
            .as_deref()
            .and_then(|instance| self.with_instance(instance))
            .cloned();
        let others = || {
            self.members
                .iter()
                .filter(|(id, _)| **id != request.member_id && Some(*id) != same_instance.as_ref())
        };
        let shared = |protocol: &Protocol| {
            others().all(|(_, member)| member.metadata(&protocol.name).is_some())
        };
        let same_type = if self.members.is_empty() {
            !request.protocol_type.is_empty()
        } else {
            request.protocol_type == self.protocol_type
        };
        if !same_type || !request.protocols.iter().any(shared) {
            return Err(GroupError::InconsistentProtocol);
        }
        if !request.member_id.is_empty() {
            if request.instance_id.is_some() || self.pending.remove(&request.member_id).is_none() {
                self.identify(&request.member_id, request.instance_id.as_deref())?;
            }
            return Ok((request.member_id.clone(), None));
        }
        if same_instance.is_none() && self.members.len() + self.pending.len() >= MAX_MEMBERS {
            return Err(GroupError::Full);
        }
        if request.instance_id.is_none() && request.takes_id_first {
            self.pending.insert(fresh_id.clone(), now_ms + request.session_timeout_ms);
            return Err(GroupError::MemberIdRequired(fresh_id));
        }
        Ok((fresh_id, same_instance))
    }

    fn enter(
        &mut self,
        request: JoinRequest,
        id: String,
        former_id: Option<String>,
        delay_ms: i64,
        waiter: Waiter<Joined>,
        now_ms: i64,
    ) {
        let JoinRequest {
            instance_id,
            client,
            session_timeout_ms,
            rebalance_timeout_ms,
            protocols,
            ..
        } = request;
        let mut before = self.members.remove(former_id.as_ref().unwrap_or(&id));
        if let Some(before) = &mut before {
            before.dismiss(if former_id.is_some() {
                &GroupError::FencedInstance
            } else {
                &GroupError::Rebalancing
            });
        }
        let (is_new, unchanged) = (
            before.is_none(),
            before.as_ref().is_some_and(|before| before.record.protocols == protocols),
        );
        let synced = before.as_ref().is_none_or(|before| before.synced);
        let assignment = before.map(|before| before.record.assignment).unwrap_or_default();
        let record = StoredClassicMember {
            instance_id,
            client,
            session_timeout_ms,
            rebalance_timeout_ms,
            protocols,
            assignment,
        };
        self.members.insert(id.clone(), Member { synced, ..Member::new(record, now_ms) });
        self.protocol_type = request.protocol_type;
        let leads = self.leader == *former_id.as_ref().unwrap_or(&id);
        if leads {
            self.leader = id.clone();
        }

        let at_once = match (self.state, former_id) {
            (GroupState::Stable, Some(former_id)) if self.choose_protocol() == self.protocol => {
                self.unstored = true;
                let joined = self.joined(&id);
                // A leader that cannot be told to skip the assignment must not know that it leads.
                Some(match (leads, request.can_skip_assignment) {
                    (true, false) => Joined { leader: former_id, members: Vec::new(), ..joined },
                    _ => Joined { skip_assignment: leads, ..joined },
                })
            }
            (GroupState::Stable, None) if unchanged && !leads => Some(self.joined(&id)),
            (GroupState::CompletingRebalance, None) if unchanged => Some(self.joined(&id)),
            _ => None,
        };
        if let Some(joined) = at_once {
            return answer(Some(waiter), Ok(joined));
        }
        if is_new && delay_ms > 0 && (self.is_empty() || self.delayed_until_ms.is_some()) {
            self.delayed_until_ms = Some(now_ms + delay_ms);
        }
        self.prepare_rebalance(now_ms);
        self.members.get_mut(&id).expect("it was just added").joining = Some(waiter);
    }

    /// The protocol that most members prefer, among those that all have.
    pub(super) fn choose_protocol(&self) -> String {
        let Some(any) = self.members.get(&self.leader).or(self.members.values().next()) else {
            return String::new();
        };
        let names = any.record.protocols.iter().map(|protocol| &protocol.name);
        let shared = names
            .filter(|name| self.members.values().all(|member| member.metadata(name).is_some()));
        let mut votes: Vec<_> = shared.map(|name| (name, 0)).collect();
        for member in self.members.values() {
            let preferred = member
                .record
                .protocols
                .iter()
                .find_map(|own| votes.iter().position(|(name, _)| **name == own.name));
            if let Some(at) = preferred {
                votes[at].1 += 1;
            }
        }
        votes
            .into_iter()
            .rev()
            .max_by_key(|(_, count)| *count)
            .map(|(name, _)| name.clone())
            .unwrap_or_default()
    }

    pub(super) fn joined(&self, member_id: &str) -> Joined {
        let describe = |(id, member): (&String, &Member)| JoinedMember {
            id: id.clone(),
            instance_id: member.record.instance_id.clone(),
            metadata: member.metadata(&self.protocol).cloned().unwrap_or_default(),
        };
        Joined {
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            member_id: member_id.to_owned(),
            skip_assignment: false,
            members: if member_id == self.leader {
                self.members.iter().map(describe).collect()
            } else {
                Vec::new()
            },
        }
    }
}
