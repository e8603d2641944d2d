//! Events such as a web shop emits: eight JSON fields in about 200 bytes.
//!
//! Some fields repeat and some never do, so the events compress about as well as real ones.

use std::io::Write;

const ACTIONS: [&str; 8] =
    ["view", "view", "view", "scroll", "click", "search", "add_to_cart", "checkout"];
const COUNTRIES: [&str; 12] =
    ["US", "US", "US", "DE", "GB", "FR", "IN", "BR", "JP", "CA", "NL", "AU"];
const DEPARTMENTS: [&str; 6] = ["books", "electronics", "garden", "kitchen", "outdoors", "toys"];
const AGENTS: [&str; 5] = [
    "Chrome/131.0 (Windows NT 10.0; x64)",
    "Chrome/130.0 (Linux; Android 14)",
    "Safari/18.1 (iPhone; iOS 18_1)",
    "Safari/17.6 (Macintosh; macOS 14_7)",
    "Firefox/133.0 (X11; Linux x86_64)",
];

/// An endless stream of events, the same for the same seed.
#[derive(Clone, Debug)]
pub struct JsonEvents {
    random: fastrand::Rng,
    id: u64,
    time_ms: u64,
}

impl JsonEvents {
    /// The size of an event, on average.
    pub const MEAN_BYTES: usize = 200;

    /// The fields, as SQL declares them.
    pub const COLUMNS: &str = "event_id BIGINT, occurred_at TIMESTAMP, user_id BIGINT, action VARCHAR, \
                               page VARCHAR, country VARCHAR, agent VARCHAR, amount DOUBLE";

    pub fn new(seed: u64) -> JsonEvents {
        JsonEvents {
            random: fastrand::Rng::with_seed(seed),
            id: 4_000_000_000,
            time_ms: 1_767_225_600_000,
        }
    }

    /// Appends the next event to `output`.
    pub fn write(&mut self, output: &mut Vec<u8>) {
        self.id += 1;
        self.time_ms += self.random.u64(..4);
        let (id, time_ms) = (self.id, self.time_ms);
        let (user, item, cents) =
            (self.skewed(1_000_000), self.skewed(20_000), self.skewed(50_000));
        let (action, country) = (self.pick(&ACTIONS), self.pick(&COUNTRIES));
        let (department, agent) =
            (DEPARTMENTS[item % DEPARTMENTS.len()], AGENTS[user % AGENTS.len()]);
        write!(
            output,
            "{{\"event_id\":{id},\"occurred_at\":{time_ms},\"user_id\":{user},\"action\":\"{action}\",\
             \"page\":\"/shop/{department}/products/{item}.html\",\"country\":\"{country}\",\"agent\":\"{agent}\",\
             \"amount\":{}.{:02}}}",
            cents / 100,
            cents % 100,
        )
        .expect("writing to memory cannot fail");
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    /// A number below `bound`, and more often a small one: a few users and items are popular.
    fn skewed(&mut self, bound: usize) -> usize {
        (self.random.f64().powi(3) * bound as f64) as usize
    }
}

impl Iterator for JsonEvents {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let mut event = Vec::with_capacity(Self::MEAN_BYTES * 5 / 4);
        self.write(&mut event);
        Some(event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_have_the_declared_fields() {
        for event in JsonEvents::new(1).take(1000) {
            let fields: serde_json::Map<_, _> = serde_json::from_slice(&event).unwrap();
            assert_eq!(fields.len(), 8);
            for column in JsonEvents::COLUMNS.split(", ") {
                assert!(fields.contains_key(column.split_once(' ').unwrap().0), "{column}");
            }
        }
    }

    #[test]
    fn events_have_the_declared_mean_size() {
        let mean = JsonEvents::new(1).take(10_000).map(|event| event.len()).sum::<usize>() / 10_000;
        assert!(mean.abs_diff(JsonEvents::MEAN_BYTES) <= 2, "{mean}");
    }
}
