//! What a client's statements share.

use std::sync::{Arc, Mutex};

/// A clone is the same session. `SET TIME ZONE` changes it.
#[derive(Clone, Debug, Default)]
pub struct Session(Arc<Mutex<Option<String>>>);

impl Session {
    /// The name is checked by each statement. `None` is UTC.
    pub fn new(time_zone: Option<String>) -> Session {
        Session(Arc::new(Mutex::new(time_zone)))
    }

    pub fn time_zone(&self) -> Option<String> {
        self.0.lock().expect("no holder panics").clone()
    }

    pub(crate) fn set_time_zone(&self, name: String) {
        *self.0.lock().expect("no holder panics") = Some(name);
    }
}
