//! Lets one task at a time work on each transactional ID.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use stoa_format::ViewName;
use tokio::sync::OwnedMutexGuard;

#[derive(Default)]
pub(crate) struct Locks(Mutex<HashMap<ViewName, Weak<tokio::sync::Mutex<()>>>>);

impl Locks {
    pub(crate) async fn lock(&self, id: &ViewName) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock().expect("no holder panics");
            if locks.len() == locks.capacity() {
                locks.retain(|_, lock| lock.strong_count() > 0);
            }
            let slot = locks.entry(id.clone()).or_default();
            let lock = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&lock);
            lock
        };
        lock.lock_owned().await
    }
}
