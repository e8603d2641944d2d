//! Reads a segment through the node that serves its shard.

use std::io;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stoa_format::{SegmentNumber, ShardId};
use stoa_io::{Access, AlignedBuffer, File, SECTOR_BYTES};
use stoa_storage::Unavailable;

use crate::call::Call;
use crate::engine::{Engine, Shared};
use crate::shard_thread::local::LocalShard;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReadSegment {
    number: SegmentNumber,
    position: u64,
    length: usize,
}

impl Call for ReadSegment {
    /// The segment's length, and the bytes.
    type Answer = Result<(u64, Bytes), String>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let store = shard.with(|shard| shard.context().store.clone());
        let read = tokio::task::spawn_blocking(move || {
            let file = store.log.open(self.number, Access::Cached)?;
            Ok((file.length()?, file.read(self.position, self.length)?))
        });
        let read: io::Result<_> = read.await.map_err(|_| Unavailable(shard.signals().id))?;
        Ok(read.map_err(|error| error.to_string()))
    }
}

/// A segment, read through the node that serves its shard.
#[derive(Debug)]
pub(crate) struct SegmentAtOwner {
    pub(crate) engine: Weak<Shared>,
    pub(crate) shard: ShardId,
    pub(crate) number: SegmentNumber,
}

impl SegmentAtOwner {
    fn call(&self, position: u64, length: usize) -> io::Result<(u64, Bytes)> {
        let stopped = || io::Error::other(Unavailable(self.shard));
        let engine = Engine(self.engine.upgrade().ok_or_else(stopped)?);
        let node = Arc::clone(engine.0.node.as_ref().expect("only a cluster has owners"));
        let (shard, call) = (self.shard, ReadSegment { number: self.number, position, length });
        let (reply, answer) = std::sync::mpsc::channel();
        node.runtime.spawn(async move { reply.send(engine.call(shard, call).await) });
        answer.recv().map_err(|_| stopped())?.map_err(io::Error::other)?.map_err(io::Error::other)
    }
}

impl File for SegmentAtOwner {
    fn length(&self) -> io::Result<u64> {
        Ok(self.call(0, 0)?.0)
    }

    fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        // Columns are read in place, so they must be aligned as they are in the file.
        let skip = (position % SECTOR_BYTES as u64) as usize;
        let mut aligned = AlignedBuffer::with_capacity(skip + length);
        aligned.extend(&[0; SECTOR_BYTES][..skip]);
        aligned.extend(&self.call(position, length)?.1);
        Ok(Bytes::from_owner(aligned).slice(skip..))
    }
}
