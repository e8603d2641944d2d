//! This server as one node of a cluster, and what it knows of the others.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use stoa_format::{Nonce, ShardId};
use stoa_io::{Bucket, StorageError};
use stoa_remote::{Address, Arrivals, BucketLog, CatalogSwap, Lease, Listener, Roster};
use tokio::sync::watch;

use crate::config::Peers;

pub(crate) struct Node {
    pub(crate) bucket: Arc<dyn Bucket>,
    pub(crate) peers: Arc<dyn Peers>,
    pub(crate) key: Vec<u8>,
    /// How long a replaced file stays in the bucket.
    pub(crate) removal_delay: std::time::Duration,
    /// Has the threads on which messages are sent.
    pub(crate) runtime: tokio::runtime::Handle,
    pub(crate) lease: Arc<Lease>,
    pub(crate) roster: watch::Sender<Arc<Roster>>,
    /// Numbers the messages that it sends.
    pub(crate) serial: AtomicU64,
    pub(crate) arrivals: Mutex<Arrivals>,
    pub(crate) logs: Vec<Arc<BucketLog>>,
    /// It changes when the node comes back from an eviction.
    pub(crate) id: Mutex<Nonce>,
    /// Of its HTTP port. The node joins once this is known.
    pub(crate) url: OnceLock<String>,
    pub(crate) listeners: Mutex<BTreeMap<Listener, Weak<[Address]>>>,
    pub(crate) wake: SyncSender<()>,
    pub(crate) is_leaving: AtomicBool,
    /// A change to the catalog whose outcome is unknown. The lease is not extended while there is one.
    pub(crate) swap_in_doubt: Mutex<Option<CatalogSwap>>,
}

impl Node {
    pub(crate) fn id(&self) -> Nonce {
        *self.id.lock().expect("no holder panics")
    }

    pub(crate) fn log(&self, shard: ShardId) -> &BucketLog {
        &self.logs[usize::from(shard.0)]
    }

    pub(crate) fn swap_in_doubt(&self) -> MutexGuard<'_, Option<CatalogSwap>> {
        self.swap_in_doubt.lock().expect("no holder panics")
    }

    /// Makes sure that the swap in doubt has happened or never will. It blocks.
    pub(crate) fn resolve_swap(&self) -> Result<(), StorageError> {
        let mut in_doubt = self.swap_in_doubt();
        in_doubt.iter().try_for_each(|swap| swap.resolve(&*self.bucket))?;
        *in_doubt = None;
        Ok(())
    }

    /// Has the node take a turn now. A full queue tells it that already.
    pub(crate) fn wake(&self) {
        let _ = self.wake.try_send(());
    }
}
