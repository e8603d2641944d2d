//! What the engine asks of a shard that may be on another node.

use std::time::Duration;

use futures::future::try_join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::background::Maintain;
use super::groups::{DeleteGroup, DescribeGroup, ListGroups, ListOffsets, ResetOffsets};
use super::peers::ReadSegment;
use super::queries::{Hold, Release, Status, TakeSnapshots};
use super::rows::{Append, Insert, OpenReaders};
use super::transactions::{Enlist, Mark, ProducerOf};
use super::{Engine, LocalShard};
use crate::ids::ShardId;
use crate::shard::Unavailable;

/// Longer than a shard takes to move from a node that has died.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub(super) trait Question: Clone + Send + Into<AnyQuestion> + 'static {
    type Answer: Serialize + DeserializeOwned + Send + 'static;
    /// Whether it can be put again after an unknown outcome.
    const IS_REPEATABLE: bool = true;
    /// How long another node may take over it.
    const TIME_LIMIT: Duration = PATIENCE;

    /// Runs on the shard's thread.
    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable>;
}

#[derive(Serialize, Deserialize)]
pub(super) enum Outcome<T> {
    Answered(T),
    /// Nothing was done.
    NotServed,
    Unknown,
}

macro_rules! questions {
    ($($name:ident),*) => {
        /// Sent by variant number: new variants go at the end.
        #[derive(Serialize, Deserialize)]
        pub(super) enum AnyQuestion {
            $($name($name),)*
        }

        $(impl From<$name> for AnyQuestion {
            fn from(question: $name) -> AnyQuestion {
                AnyQuestion::$name(question)
            }
        })*

        impl AnyQuestion {
            /// Returns the [`Outcome`], encoded.
            pub(super) async fn answer(self, engine: &Engine, shard: ShardId) -> Vec<u8> {
                let encoded = match self {
                    $(AnyQuestion::$name(question) => postcard::to_stdvec(&engine.ask_here(shard, question).await),)*
                };
                encoded.expect("an answer is plain data")
            }
        }
    };
}

questions!(
    Enlist,
    Mark,
    Hold,
    TakeSnapshots,
    Release,
    Status,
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
    ProducerOf
);

impl Engine {
    async fn ask_here<Q: Question>(&self, shard: ShardId, question: Q) -> Outcome<Q::Answer> {
        let Some(term) = self.term_of(shard) else { return Outcome::NotServed };
        // A write that is durable stays done when its shard is handed over.
        let holds = || self.term_of(shard) == Some(term) || !Q::IS_REPEATABLE;
        match self.shard(shard).run(|shard| question.answer(shard)).await {
            Ok(Ok(answer)) if holds() => Outcome::Answered(answer),
            _ => Outcome::Unknown,
        }
    }

    /// In a cluster, it waits for a shard that is moving.
    pub(super) async fn ask<Q: Question>(
        &self,
        shard: ShardId,
        question: Q,
    ) -> Result<Q::Answer, Unavailable> {
        let Some(node) = &self.0.node else {
            return self.shard(shard).run(|shard| question.answer(shard)).await?;
        };
        let deadline = tokio::time::Instant::now() + PATIENCE;
        while tokio::time::Instant::now() < deadline {
            let outcome = match self.term_of(shard) {
                Some(_) => self.ask_here(shard, question.clone()).await,
                None => node.ask_owner(shard, question.clone()).await,
            };
            match outcome {
                Outcome::Answered(answer) => return Ok(answer),
                Outcome::Unknown if !Q::IS_REPEATABLE => break,
                Outcome::Unknown | Outcome::NotServed => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
        Err(Unavailable(shard))
    }

    /// Asks them all at once. The answers are in their order.
    pub(super) async fn ask_each<Q: Question>(
        &self,
        shards: impl IntoIterator<Item = ShardId>,
        question: Q,
    ) -> Result<Vec<Q::Answer>, Unavailable> {
        let asking: Vec<_> =
            shards.into_iter().map(|shard| self.ask(shard, question.clone())).collect();
        try_join_all(asking).await
    }
}
