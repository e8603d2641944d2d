//! The names under which an earlier release had some methods.

use stoa_format::ViewId;
use stoa_remote::Address;

use crate::engine::Engine;
use crate::operations::cluster::ShardAddress;

impl Engine {
    /// The same as [`Engine::shard_addresses`].
    pub fn whereabouts(&self, view: ViewId, listener: &str, own: &[Address]) -> Vec<ShardAddress> {
        self.shard_addresses(view, listener, own)
    }
}
