//! AddOffsetsToTxn: lets a transaction commit a group's offsets.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use stoa_engine::access::Operation::{Read, Write};
use stoa_engine::transactions::Additions;

use super::call::{Call, producer};
use crate::refusal::{Outcome, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=4;
pub(super) const SHAPE: &str = "s 10 s";

pub(super) async fn handle(
    call: &Call<'_>,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let outcome = async {
        let id = call.transaction(Write, &request.transactional_id)?;
        let added =
            Additions { partitions: Vec::new(), group: Some(call.group(Read, &request.group_id)?) };
        let outcome = call
            .engine
            .add_to_transaction(
                &call.shard,
                &id,
                producer(request.producer_id, request.producer_epoch),
                added,
            )
            .await;
        outcome.map_err(|error| Refusal::of_transaction(error, call.version >= 2))
    };
    AddOffsetsToTxnResponse::default().with_error_code(outcome.await.code())
}
