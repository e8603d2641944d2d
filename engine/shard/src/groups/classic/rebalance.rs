//! A rebalance from start to end: waiting for members, handing out shares, and every timeout.

use bytes::Bytes;

use crate::groups::classic::messages::{SyncRequest, Synced};
use crate::groups::classic::{ClassicGroup, Member, Waiter, answer};
use crate::groups::description::GroupState;
use crate::groups::{Caller, GroupError};

/// What a member costs besides its names and its bytes.
const MEMBER_BYTES: usize = 512;

impl ClassicGroup {
    fn rebalance_deadline_ms(&self, now_ms: i64) -> Option<i64> {
        Some(
            now_ms
                + self
                    .members
                    .values()
                    .map(|member| member.record.rebalance_timeout_ms)
                    .max()
                    .unwrap_or(0),
        )
    }

    pub(super) fn prepare_rebalance(&mut self, now_ms: i64) {
        if self.state == GroupState::PreparingRebalance {
            return;
        }
        for member in self.members.values_mut().filter(|member| member.syncing.is_some()) {
            answer(member.syncing.take(), Err(GroupError::Rebalancing));
            member.heard(now_ms);
        }
        (self.state, self.deadline_ms) =
            (GroupState::PreparingRebalance, self.rebalance_deadline_ms(now_ms));
    }

    pub(super) fn remove_where(&mut self, now_ms: i64, gone: impl Fn(&str, &Member) -> bool) {
        let removed = self.members.extract_if(.., |id, member| gone(id, member));
        if removed.map(|(_, mut member)| member.dismiss(&GroupError::UnknownMember)).count() > 0 {
            self.prepare_rebalance(now_ms);
        }
    }

    /// Does whatever the time and the members now allow.
    pub(in crate::groups) fn advance(&mut self, now_ms: i64) {
        self.pending.retain(|_, expires_ms| *expires_ms > now_ms);
        self.remove_where(now_ms, |_, member| !member.is_waiting() && member.expires_ms <= now_ms);
        self.delayed_until_ms.take_if(|until_ms| *until_ms <= now_ms);
        let overdue = |group: &ClassicGroup| {
            group.deadline_ms.is_some_and(|deadline_ms| deadline_ms <= now_ms)
        };
        if self.state != GroupState::PreparingRebalance && overdue(self) {
            self.deadline_ms = None;
            self.remove_where(now_ms, |_, member| !member.synced);
        }
        let all_here =
            self.pending.is_empty() && self.members.values().all(|member| member.joining.is_some());
        if self.state == GroupState::PreparingRebalance
            && (overdue(self) || all_here && self.delayed_until_ms.is_none())
        {
            self.complete_join(now_ms);
        }

        let idle = self.members.values().filter(|member| !member.is_waiting());
        let timers = idle.map(|member| member.expires_ms).chain(self.pending.values().copied());
        self.wake_ms =
            timers.chain(self.deadline_ms).chain(self.delayed_until_ms).min().unwrap_or(i64::MAX);
        let sizes = self.members.iter().map(|(id, Member { record, .. })| {
            let protocols = record
                .protocols
                .iter()
                .map(|protocol| 64 + protocol.name.len() + protocol.metadata.len());
            MEMBER_BYTES
                + 2 * id.len()
                + record.client.id.len()
                + record.assignment.len()
                + protocols.sum::<usize>()
        });
        self.size_bytes = sizes.chain(self.pending.keys().map(|id| 64 + id.len())).sum();
    }

    fn complete_join(&mut self, now_ms: i64) {
        // A static member keeps its place until its session ends.
        self.remove_where(now_ms, |_, member| {
            member.joining.is_none() && member.record.instance_id.is_none()
        });
        (self.deadline_ms, self.delayed_until_ms) = (self.rebalance_deadline_ms(now_ms), None);
        if self.members.get(&self.leader).is_none_or(|leader| leader.joining.is_none()) {
            match self.members.iter().find(|(_, member)| member.joining.is_some()) {
                Some((id, _)) => self.leader = id.clone(),
                None if self.members.is_empty() => self.leader.clear(),
                None => return,
            }
        }
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.choose_protocol();
        if self.members.is_empty() {
            (self.state, self.deadline_ms, self.unstored) = (GroupState::Empty, None, true);
            return;
        }
        self.state = GroupState::CompletingRebalance;
        let answers: Vec<_> = self.members.keys().map(|id| self.joined(id)).collect();
        for (member, joined) in self.members.values_mut().zip(answers) {
            member.synced = false;
            if member.joining.is_some() {
                member.heard(now_ms);
            }
            answer(member.joining.take(), Ok(joined));
        }
    }

    pub(in crate::groups) fn sync(
        &mut self,
        caller: Caller<'_>,
        request: SyncRequest,
        waiter: Waiter<Synced>,
        now_ms: i64,
    ) {
        let differs = |claimed: &Option<String>, own: &String| {
            claimed.as_ref().is_some_and(|claimed| claimed != own)
        };
        let refusal = match self.admit(caller, now_ms) {
            Err(error) => Some(error),
            Ok(_)
                if differs(&request.protocol_type, &self.protocol_type)
                    || differs(&request.protocol, &self.protocol) =>
            {
                Some(GroupError::InconsistentProtocol)
            }
            Ok(state) => {
                (state == GroupState::PreparingRebalance).then_some(GroupError::Rebalancing)
            }
        };
        if let Some(error) = refusal {
            return answer(Some(waiter), Err(error));
        }
        let member = self.members.get_mut(caller.member_id).expect("it was admitted");
        member.synced = true;
        answer(member.syncing.replace(waiter), Err(GroupError::Rebalancing));
        if self.state == GroupState::CompletingRebalance && caller.member_id == self.leader {
            self.members.values_mut().for_each(|member| member.record.assignment = Bytes::new());
            for (id, assignment) in request.assignments {
                if let Some(member) = self.members.get_mut(&id) {
                    member.record.assignment = assignment;
                }
            }
            (self.state, self.unstored) = (GroupState::Stable, true);
        }
        for member in self
            .members
            .values_mut()
            .filter(|member| self.state == GroupState::Stable && member.syncing.is_some())
        {
            let (protocol_type, protocol) = (self.protocol_type.clone(), self.protocol.clone());
            answer(
                member.syncing.take(),
                Ok(Synced {
                    protocol_type,
                    protocol,
                    assignment: member.record.assignment.clone(),
                }),
            );
            member.heard(now_ms);
        }
        self.advance(now_ms);
    }
}
