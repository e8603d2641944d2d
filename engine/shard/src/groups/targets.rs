//! Works out which partitions each member of a consumer group should have. It needs nothing of the
//! shard, so another thread can do it for a large group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use stoa_catalog::{Principal, View};

use crate::groups::GroupError;
use crate::groups::assignors::{self, Assignment, Subscribers};

const MAX_PATTERN_BYTES: usize = 256 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// Of patterns that are compiled on the shard's thread. Each Unicode class is slow to compile.
pub(super) const QUICK_PATTERN_BYTES: usize = 128;
/// About how many partitions can be assigned, or topics matched, in a few milliseconds.
const QUICK_STEPS: usize = 10_000;

pub fn compile(pattern: &str) -> Result<Regex, GroupError> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(GroupError::InvalidPattern("it has more than 256 KiB".into()));
    }
    let build = |text: &str| RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build();
    // The first check keeps `a)(b` from being valid once it is wrapped.
    build(pattern)
        .and_then(|_| build(&format!("^(?:{pattern})$")))
        .map_err(|error| GroupError::InvalidPattern(error.to_string()))
}

#[derive(Debug)]
pub(super) struct Subscriber {
    pub(super) id: String,
    pub(super) principal: Principal,
    pub(super) topics: Arc<BTreeSet<String>>,
    /// Empty for none.
    pub(super) pattern: Arc<str>,
    pub(super) target: Arc<Assignment>,
}

/// A group's members at one moment.
#[derive(Debug)]
pub struct Targets {
    pub(super) view: Arc<View>,
    pub(super) members: Vec<Subscriber>,
    pub(super) by_range: bool,
    /// Whether the members or their targets differ from those of the group's epoch.
    pub(super) has_changed: bool,
    /// The group takes only the targets that it is waiting for.
    pub(super) token: Arc<()>,
}

impl Targets {
    pub(crate) fn is_quick(&self) -> bool {
        let of_member = |member: &Subscriber| {
            let named = member.topics.iter().map(|name| self.view.topic(name).ok());
            let named = named.map(|topic| topic.map_or(1, |topic| topic.partition_count()));
            let matched = if member.pattern.is_empty() { 0 } else { QUICK_STEPS };
            matched + member.target.len() + named.take(QUICK_STEPS).sum::<usize>()
        };
        let mut steps = 0;
        self.members.iter().all(|member| {
            steps += 1 + of_member(member);
            steps < QUICK_STEPS
        })
    }

    pub fn assign(&mut self) {
        let (view, mut topics, mut matches) = (&self.view, Subscribers::new(), BTreeMap::new());
        for (position, member) in self.members.iter().enumerate() {
            let matched = matches.entry(&member.pattern).or_insert_with(|| {
                match (!member.pattern.is_empty()).then(|| compile(&member.pattern)) {
                    Some(Ok(pattern)) => {
                        view.topics().filter(|topic| pattern.is_match(&topic.name.table)).collect()
                    }
                    _ => Vec::new(),
                }
            });
            let named = member.topics.iter().filter_map(|name| view.topic(name).ok());
            let seen =
                matched.iter().copied().filter(|topic| view.rights(&member.principal).sees(topic));
            for topic in named.chain(seen) {
                let (_, subscribers) =
                    topics.entry(topic.id).or_insert((topic.partition_count(), Vec::new()));
                subscribers.extend((subscribers.last() != Some(&position)).then_some(position));
            }
        }
        let before: Vec<_> = self.members.iter().map(|member| &*member.target).collect();
        let targets = match self.by_range {
            true => assignors::range(&topics, before.len()),
            false => assignors::uniform(&topics, &before),
        };
        self.has_changed |= !targets.iter().eq(before);
        for (member, target) in self.members.iter_mut().zip(targets) {
            member.target = target.into();
        }
    }
}
