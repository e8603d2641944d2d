//! AddOffsetsToTxn: lets a transaction commit a group's offsets.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::call::{Call, producer};
use crate::refusal::{Coded, flatten_transaction};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=4;
pub(super) const SHAPE: &str = "s 10 s";

pub(super) async fn handle(
    call: &Call<'_>,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let (id, group) = (&request.transactional_id, Some(&**request.group_id));
    let producer = producer(request.producer_id, request.producer_epoch);
    let added = call.engine.add_to_transaction_as(
        call.principal,
        &call.shard,
        id,
        producer,
        Vec::new(),
        group,
    );
    AddOffsetsToTxnResponse::default()
        .with_error_code(flatten_transaction(added.await, call.version >= 2).code())
}
