//! The transaction coordinator: a state machine in the shard that a transactional ID hashes to.
//!
//! ```text
//! Empty -> Ongoing -> PrepareCommit -> CompleteCommit -> Ongoing ...
//!                  -> PrepareAbort  -> CompleteAbort
//! ```
//!
//! Invariants, which the runtime keeps by waiting for tickets between the steps:
//!
//! 1. A shard is enlisted only after the coordinator's record of that is durable.
//! 2. Markers are sent only after the decision is durable, and again until all are durable.
//! 3. The next transaction's record commits after this one's completion.
//!
//! Between nodes, a message can arrive long after its sender gave up. Each carries its transaction's
//! serial number, so that it can neither end a later transaction nor open an ended one again.

pub(crate) mod coordinator;
pub(crate) mod error;
pub(crate) mod record;
