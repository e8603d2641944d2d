//! EndTxn. It is answered once every marker is durable.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::call::{Call, producer};
use crate::refusal::{Coded, flatten_transaction};

/// Version 5 belongs to the second transaction protocol, which Stoa does not offer.
pub(super) const VERSIONS: RangeInclusive<i16> = 0..=4;
pub(super) const SHAPE: &str = "s 11";

pub(super) async fn handle(call: &Call<'_>, request: EndTxnRequest) -> EndTxnResponse {
    let (id, producer) =
        (&request.transactional_id, producer(request.producer_id, request.producer_epoch));
    let ended = call.engine.end_transaction_as(
        call.principal,
        &call.shard,
        id,
        producer,
        request.committed,
    );
    EndTxnResponse::default()
        .with_error_code(flatten_transaction(ended.await, call.version >= 2).code())
}
