//! Tells the operator of a client that waits for a topic to be made on demand. The client itself is
//! told only that there is none, and most go on trying in silence.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use stoa_engine::catalog::{DEFAULT_VIEW, View};
use stoa_engine::ids::ViewId;

/// In this time each topic is named once, and at most so many are.
const PERIOD: Duration = Duration::from_secs(600);
pub(crate) const MAX_NAMED: usize = 20;

#[derive(Default)]
pub(crate) struct MissingTopics(Mutex<Vec<(Instant, ViewId, String)>>);

impl MissingTopics {
    pub(crate) fn report(&self, view: &View, topic: &str) {
        let named = &mut *self.0.lock().expect("no holder panics");
        named.retain(|(at, ..)| at.elapsed() < PERIOD);
        if named.len() < MAX_NAMED
            && !named.iter().any(|(_, of, name)| (*of, &**name) == (view.id, topic))
        {
            named.push((Instant::now(), view.id, topic.to_owned()));
            let advice = match view.name == DEFAULT_VIEW {
                true => "start the server with --kafka-defaults",
                false => "give the view the settings that --kafka-defaults stands for",
            };
            tracing::warn!(
                topic,
                view = view.name,
                "a client expects a missing topic to be made on demand; run `stoa topic create`, or {advice}"
            );
        }
    }
}
