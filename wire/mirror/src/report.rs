//! What a running mirror has to say of itself. It is kept only in memory.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};
use stoa_engine::host::Engine;
use stoa_engine::mirror::{Mirror, decode};
use utoipa::ToSchema;

use crate::client::source::Address;
use crate::error::MirrorError;

/// More are only counted, in a message.
const MAX_LISTED: usize = 20;
const MAX_REPORTED: usize = 1000;

/// Something that keeps a part of the source from being copied.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub topic: Option<String>,
    pub message: String,
}

impl Problem {
    pub(crate) fn of_topic(topic: &str, message: impl ToString) -> Problem {
        Problem { topic: Some(topic.to_owned()), message: message.to_string() }
    }

    pub(crate) fn general(message: impl ToString) -> Problem {
        Problem { topic: None, message: message.to_string() }
    }

    /// As one message, with a sentence for each.
    pub(crate) fn list(all: &[Problem]) -> String {
        let listed = all.iter().take(MAX_LISTED).map(|problem| format!("{problem}."));
        let more =
            all.len().checked_sub(MAX_LISTED + 1).map(|more| format!("And {} more.", more + 1));
        Vec::from_iter(listed.chain(more)).join("\n")
    }
}

impl From<MirrorError> for Problem {
    fn from(error: MirrorError) -> Problem {
        Problem::general(error)
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.topic {
            Some(topic) => write!(formatter, "Topic {topic:?}: {}", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}

/// What one part of a mirror found in its last turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub(crate) problems: Vec<Problem>,
    /// What is left out, and needs no mending.
    pub(crate) notes: Vec<String>,
}

impl Findings {
    pub(crate) fn of(outcome: Result<Findings, MirrorError>) -> Findings {
        outcome.unwrap_or_else(|error| Findings { problems: vec![error.into()], notes: Vec::new() })
    }

    /// What the running mirror reported last.
    pub(crate) async fn last(engine: &Engine, mirror: &Mirror) -> Result<Findings, MirrorError> {
        Ok(engine
            .mirror_report(mirror.id)
            .await?
            .and_then(|bytes| decode(&bytes))
            .unwrap_or_default())
    }

    pub(crate) fn add(&mut self, more: Findings) {
        self.problems.extend(more.problems);
        self.notes.extend(more.notes);
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Topics,
    Copier(Address),
    Groups,
    Acls,
    Registry,
}

#[derive(Default)]
pub(crate) struct Report(Mutex<BTreeMap<Part, Findings>>);

impl Report {
    fn parts(&self) -> MutexGuard<'_, BTreeMap<Part, Findings>> {
        self.0.lock().expect("no holder panics")
    }

    /// Takes the place of what the part found before, and logs the first problem that is new.
    pub(crate) fn set(&self, mirror: &str, part: Part, mut findings: Findings) {
        findings.problems.sort();
        findings.problems.dedup();
        let parts = &mut *self.parts();
        let is_new = |problem: &&Problem| {
            parts.values().all(|known| known.problems.binary_search(problem).is_err())
        };
        if let Some(problem) = findings.problems.iter().find(is_new) {
            tracing::warn!(mirror, topic = problem.topic, problem = ?problem.message, "a mirror is held up");
        }
        parts.insert(part, findings);
        parts.retain(|_, findings| *findings != Findings::default());
    }

    pub(crate) fn whole(&self) -> Findings {
        let mut whole = Findings::default();
        self.parts().values().for_each(|findings| whole.add(findings.clone()));
        whole.problems.sort();
        whole.problems.dedup();
        whole.problems.truncate(MAX_REPORTED);
        whole.notes.truncate(MAX_REPORTED);
        whole
    }
}
