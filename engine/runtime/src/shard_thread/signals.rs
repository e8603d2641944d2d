//! What other threads see of a shard, and tell it, without a call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::mpsc::{Receiver, SyncSender};

use stoa_format::{Epoch, ShardId, TableId};
use stoa_shard::Shard;
use stoa_storage::MaintenanceError;
use tokio::sync::{oneshot, watch};

const QUEUED_MAINTENANCE: usize = 64;

pub(crate) enum MaintenanceRequest {
    Wake,
    Now(TableId, oneshot::Sender<Result<(), MaintenanceError>>),
    /// An export waits for the rows of this table, some of which may have been postponed.
    Seal(TableId),
    /// An export waits for this table's files to be written again.
    Convert(TableId),
    Stop,
}

#[derive(Clone, Debug)]
pub(crate) struct ShardSignals {
    pub(crate) id: ShardId,
    pub(crate) maintenance: SyncSender<MaintenanceRequest>,
    health: Arc<(AtomicI32, AtomicBool)>,
    /// In a cluster, while this node is to serve the shard: a number that no earlier tenure had.
    pub(crate) tenure: watch::Sender<Option<u64>>,
}

impl ShardSignals {
    pub(crate) fn new(id: ShardId) -> (ShardSignals, Receiver<MaintenanceRequest>) {
        let (maintenance, requests) = std::sync::mpsc::sync_channel(QUEUED_MAINTENANCE);
        let (health, tenure) = (Arc::default(), watch::Sender::new(None));
        (ShardSignals { id, maintenance, health, tenure }, requests)
    }

    pub(crate) fn tenure(&self) -> Option<u64> {
        *self.tenure.borrow()
    }

    pub(crate) fn epoch(&self) -> Epoch {
        Epoch(self.health.0.load(Ordering::Relaxed))
    }

    pub(crate) fn is_available(&self) -> bool {
        self.health.1.load(Ordering::Relaxed)
    }

    pub(crate) fn publish(&self, shard: &Shard) {
        self.health.0.store(shard.epoch().0, Ordering::Relaxed);
        self.health.1.store(shard.failure().is_none(), Ordering::Relaxed);
    }

    /// Tells maintenance that there may be work. A full queue tells it that already.
    pub(crate) fn wake_maintenance(&self) {
        let _ = self.maintenance.try_send(MaintenanceRequest::Wake);
    }
}
