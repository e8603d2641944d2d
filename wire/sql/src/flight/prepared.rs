//! Prepared statements. Only text and parameters are kept, so each run sees the tables as they are.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use stoa_engine::access::Principal;
use tonic::Status;

use crate::encoding::Chunk;

/// Clients may never close theirs. Past either limit, the longest unused are forgotten.
const MAX_STATEMENTS: usize = 4096;
pub(super) const MAX_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(super) struct Prepared {
    pub(super) owner: Principal,
    pub(super) text: String,
    pub(super) is_update: bool,
    pub(super) parameters: Vec<Chunk>,
}

impl Prepared {
    /// A user's connections may come from several addresses.
    fn belongs_to(&self, sender: &Principal) -> bool {
        (self.owner.view(), self.owner.user()) == (sender.view(), sender.user())
    }
}

struct Entry {
    statement: Arc<Prepared>,
    size_bytes: usize,
    used: u64,
}

#[derive(Default)]
pub(super) struct Statements {
    /// With a count of their uses.
    entries: Mutex<(BTreeMap<Bytes, Entry>, u64)>,
    secret: RandomState,
}

impl Statements {
    /// Stores a statement under `handle`, or under a new one that cannot be guessed.
    pub(super) fn store(&self, handle: Option<Bytes>, statement: Prepared) -> Bytes {
        let (entries, uses) = &mut *self.entries.lock().expect("no holder panics");
        *uses += 1;
        let handle = handle.unwrap_or_else(|| {
            [*uses, self.secret.hash_one(*uses)].map(u64::to_be_bytes).concat().into()
        });
        let size_bytes = statement.text.len()
            + statement
                .parameters
                .iter()
                .map(|chunk| chunk.header.len() + chunk.body.len())
                .sum::<usize>();
        while entries.len() >= MAX_STATEMENTS
            || entries.values().map(|entry| entry.size_bytes).sum::<usize>() + size_bytes
                > MAX_BYTES
        {
            let Some(oldest) = entries
                .iter()
                .min_by_key(|(_, entry)| entry.used)
                .map(|(handle, _)| handle.clone())
            else {
                break;
            };
            entries.remove(&oldest);
        }
        entries.insert(
            handle.clone(),
            Entry { statement: Arc::new(statement), size_bytes, used: *uses },
        );
        handle
    }

    pub(super) fn get(&self, sender: &Principal, handle: &[u8]) -> Result<Arc<Prepared>, Status> {
        let (entries, uses) = &mut *self.entries.lock().expect("no holder panics");
        let entry = entries
            .get_mut(handle)
            .filter(|entry| entry.statement.belongs_to(sender))
            .ok_or_else(|| {
                Status::not_found("the prepared statement is closed or forgotten; prepare it again")
            })?;
        *uses += 1;
        entry.used = *uses;
        Ok(entry.statement.clone())
    }

    pub(super) fn remove(&self, sender: &Principal, handle: &[u8]) {
        if self.get(sender, handle).is_ok() {
            self.entries.lock().expect("no holder panics").0.remove(handle);
        }
    }
}
