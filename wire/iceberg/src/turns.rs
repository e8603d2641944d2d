//! One turn at a time for each table. A table takes no memory while nobody has or awaits its turn.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use stoa_engine::ids::TableId;
use tokio::sync::OwnedMutexGuard;

#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<TableId, Weak<tokio::sync::Mutex<()>>>>);

impl Turns {
    pub(crate) fn take(&self, table: TableId) -> impl Future<Output = OwnedMutexGuard<()>> + use<> {
        let mut all = self.0.lock().expect("no holder panics");
        all.retain(|_, turn| turn.strong_count() > 0);
        let turn = all.get(&table).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(table, Arc::downgrade(&turn));
        turn.lock_owned()
    }
}
