//! Brings calls to the shards that they are for, here or on other nodes.

mod calls;
mod peers;
