//! EndTxn. It is answered once every marker is durable.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};
use stoa_engine::access::Operation::Write;

use super::call::{Call, producer};
use crate::refusal::{Outcome, Refusal};

/// Version 5 belongs to the second transaction protocol, which Stoa does not offer.
pub(super) const VERSIONS: RangeInclusive<i16> = 0..=4;
pub(super) const SHAPE: &str = "s 11";

pub(super) async fn handle(call: &Call<'_>, request: EndTxnRequest) -> EndTxnResponse {
    let outcome = async {
        let (id, producer) = (
            call.transaction(Write, &request.transactional_id)?,
            producer(request.producer_id, request.producer_epoch),
        );
        let outcome =
            call.engine.end_transaction(&call.shard, &id, producer, request.committed).await;
        outcome.map_err(|error| Refusal::of_transaction(error, call.version >= 2))
    };
    EndTxnResponse::default().with_error_code(outcome.await.code())
}
