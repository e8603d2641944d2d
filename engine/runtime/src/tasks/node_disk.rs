//! Tells when a node's disk cannot hold its shards. Heartbeats need no disk, so nothing else would.

use std::io;
use std::sync::Arc;

use stoa_remote::Scratch;
use stoa_shard::headroom_bytes;

use crate::engine::Engine;

const PROBE_EVERY_MS: i64 = 3000;
const PROBE_BYTES: usize = 1 << 20;
/// Rows are refused a little before only the headroom is left.
const SPARE_BYTES_FOR_EACH_SHARD: u64 = 1 << 20;

pub(crate) struct NodeDisk {
    scratch: Arc<Scratch>,
    probed_ms: i64,
    is_failing: bool,
}

impl NodeDisk {
    pub(crate) fn new(scratch: Arc<Scratch>) -> NodeDisk {
        NodeDisk { scratch, probed_ms: i64::MIN, is_failing: false }
    }

    pub(crate) fn is_failing(&mut self, engine: &Engine) -> bool {
        let now_ms = engine.0.clock.steady_ms();
        if now_ms.saturating_sub(self.probed_ms) >= PROBE_EVERY_MS {
            let failure = self.probe(engine).err();
            if let Some(error) = failure.as_ref().filter(|_| !self.is_failing) {
                tracing::error!(%error, "this node leaves its shards to any others until its disk works again");
            }
            (self.probed_ms, self.is_failing) = (now_ms, failure.is_some());
        }
        self.is_failing
    }

    fn probe(&self, engine: &Engine) -> io::Result<()> {
        let (space, shards) = (self.scratch.space()?, engine.shards());
        let headroom_bytes = headroom_bytes(engine.memory().segment, space, shards.len() as u16);
        // Giving the shards up frees some space, which must not bring them straight back.
        let margin_bytes = if self.is_failing { headroom_bytes / 2 } else { 0 };
        if space.free_bytes
            < headroom_bytes + margin_bytes + SPARE_BYTES_FOR_EACH_SHARD * shards.len() as u64
        {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is nearly full"));
        }
        // A closed shard is no proof. It may be damaged in the bucket, and would then drive out
        // one node after another.
        if self.is_failing
            || shards
                .iter()
                .any(|shard| shard.signals.tenure().is_some() && !shard.signals.is_available())
        {
            let (_kept, file) = self.scratch.create()?;
            file.write(0, &vec![1; PROBE_BYTES])?;
            file.flush()?;
        }
        Ok(())
    }
}
