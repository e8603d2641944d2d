//! Brings a call to its shard: on this node, or on the shard's owner.

use std::time::Duration;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use stoa_format::{ShardId, encode};
use stoa_storage::Unavailable;

use crate::call::{Call, CallOutcome, PATIENCE};
use crate::engine::Engine;
use crate::operations::backup::{BeginCut, EndCut, KeepCut};
use crate::operations::deletion::{Delete, Lock};
use crate::operations::erasure::AwaitErasure;
use crate::operations::expansions::Progress;
use crate::operations::export_steps::{Convert, HoldFiles, Seal, Spare, StoreExport};
use crate::operations::groups::{
    DeleteGroup, DescribeGroup, ListGroups, ListOffsets, ResetOffsets,
};
use crate::operations::maintain::Maintain;
use crate::operations::mirrors::{
    LimitMirroredOffsets, MirrorOffsets, MirrorPositions, MirrorReport, StoreCopies,
};
use crate::operations::queries::{BackfillRemaining, Hold, Release, Status, TakeSnapshots};
use crate::operations::rows::{Append, Insert, OpenReaders};
use crate::operations::segments::ReadSegment;
use crate::operations::statement_transaction::{EndStatement, OpenStatement, RenewStatement};
use crate::operations::transactions::{Enlist, Mark, ProducerOf};

const RETRY_PAUSE: Duration = Duration::from_millis(50);

macro_rules! calls {
    ($($name:ident),*) => {
        #[derive(Serialize, Deserialize)]
        pub(crate) enum AnyCall {
            $($name($name),)*
        }

        $(impl From<$name> for AnyCall {
            fn from(call: $name) -> AnyCall {
                AnyCall::$name(call)
            }
        })*

        impl AnyCall {
            /// Returns the [`CallOutcome`], encoded.
            pub(crate) async fn answer(self, engine: &Engine, shard: ShardId) -> Vec<u8> {
                match self {
                    $(AnyCall::$name(call) => encode(&engine.call_here(shard, call).await),)*
                }
            }
        }
    };
}

calls!(
    Enlist,
    Mark,
    Hold,
    TakeSnapshots,
    Release,
    Status,
    BackfillRemaining,
    OpenReaders,
    ReadSegment,
    Append,
    Insert,
    Maintain,
    ListGroups,
    ListOffsets,
    DescribeGroup,
    DeleteGroup,
    ResetOffsets,
    ProducerOf,
    OpenStatement,
    RenewStatement,
    EndStatement,
    Progress,
    Lock,
    Delete,
    AwaitErasure,
    Convert,
    Spare,
    Seal,
    HoldFiles,
    StoreExport,
    BeginCut,
    EndCut,
    KeepCut,
    StoreCopies,
    MirrorPositions,
    MirrorOffsets,
    LimitMirroredOffsets,
    MirrorReport
);

impl Engine {
    async fn call_here<Q: Call>(&self, shard: ShardId, call: Q) -> CallOutcome<Q::Answer> {
        let Some(term) = self.term_of(shard) else { return CallOutcome::NotServed };
        // A write that is durable stays done when its shard is handed over.
        let holds = || self.term_of(shard) == Some(term) || !Q::IS_REPEATABLE;
        match self.shard(shard).run(|shard| call.answer(shard)).await {
            Ok(Ok(answer)) if holds() => CallOutcome::Answered(answer),
            _ => CallOutcome::Unknown,
        }
    }

    /// In a cluster, it waits for a shard that is moving.
    pub(crate) async fn call<Q: Call + Into<AnyCall>>(
        &self,
        shard: ShardId,
        call: Q,
    ) -> Result<Q::Answer, Unavailable> {
        let Some(node) = &self.0.node else {
            return self.shard(shard).run(|shard| call.answer(shard)).await?;
        };
        let deadline = tokio::time::Instant::now() + PATIENCE;
        while tokio::time::Instant::now() < deadline {
            let outcome = match self.term_of(shard) {
                Some(_) => self.call_here(shard, call.clone()).await,
                None => node.call_owner(shard, call.clone()).await,
            };
            match outcome {
                CallOutcome::Answered(answer) => return Ok(answer),
                CallOutcome::Unknown if !Q::IS_REPEATABLE => break,
                CallOutcome::Unknown | CallOutcome::NotServed => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
            }
        }
        Err(Unavailable(shard))
    }

    /// Calls them all at once. The answers are in their order.
    pub(crate) async fn call_each<Q: Call + Into<AnyCall>>(
        &self,
        shards: impl IntoIterator<Item = ShardId>,
        call: Q,
    ) -> Result<Vec<Q::Answer>, Unavailable> {
        let calling: Vec<_> =
            shards.into_iter().map(|shard| self.call(shard, call.clone())).collect();
        try_join_all(calling).await
    }
}
