//! What a program tells the engine when it starts it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use stoa_io::{Bucket, Disk};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IoMode {
    /// io_uring and direct I/O, or less where those are refused.
    #[default]
    Auto,
    /// io_uring, or an error.
    Uring,
    /// Plain system calls on a helper thread.
    Sync,
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub directory: PathBuf,
    /// `None` takes the count that exists. A new directory gets one for each core up to 8, and a
    /// new cluster 8.
    pub shards: Option<u16>,
    /// For the whole server. `None` gives each shard 1 GiB, or less where the machine or the cgroup has less.
    pub memory_bytes: Option<usize>,
    pub io: IoMode,
    /// Stands in for the real disk.
    pub disk: Option<Arc<dyn Disk>>,
    pub storage: Storage,
    /// With a bucket, how much of the sealed files the local disk holds, its cache included.
    pub local_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub enum Storage {
    #[default]
    Local,
    Replicated(Arc<dyn Bucket>),
    Cluster(ClusterConfig),
}

#[derive(Clone, Debug)]
pub struct ClusterConfig {
    pub bucket: Arc<dyn Bucket>,
    pub peers: Arc<dyn Peers>,
    /// The least time from the start of one of a shard's commits to the start of the next.
    pub linger: Duration,
    /// How long a replaced file stays in the bucket, for the queries of other nodes.
    pub keep_replaced: Duration,
}

/// Carries sealed messages to other nodes' HTTP ports.
pub trait Peers: std::fmt::Debug + Send + Sync {
    /// The other end shows `pass` to [`Engine::admits_node`], and `request` to [`Engine::answer_node`].
    /// The error is [`io::ErrorKind::ConnectionRefused`] only if the request got to neither.
    fn send(
        &self,
        url: &str,
        pass: String,
        request: Vec<u8>,
    ) -> BoxFuture<'static, io::Result<Vec<u8>>>;
}

/// What a program may tell the engine besides its [`Config`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How much of the disk keeps segments after they are sealed, for consumers that are behind. `None`
    /// is a tenth of it, up to 10 GiB, or nothing if [`Config::local_bytes`] is set. A cluster keeps none.
    pub replay_bytes: Option<u64>,
}
