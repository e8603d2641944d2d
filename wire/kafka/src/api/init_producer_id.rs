//! InitProducerId, for idempotent and for transactional producers.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use stoa_engine::access::Operation::{IdempotentWrite, Write};
use stoa_engine::ids::Producer;
use stoa_engine::transactions::TransactionError;

use super::call::{Call, producer};
use crate::refusal::{Outcome, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=5;
pub(super) const SHAPE: &str = "s 4 10@3..";

pub(super) async fn handle(
    call: &Call<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let outcome = initialise(call, &request).await;
    let (id, epoch) = outcome.as_ref().map_or((-1, -1), |producer| (producer.id.0, producer.epoch));
    InitProducerIdResponse::default()
        .with_error_code(outcome.code())
        .with_producer_id(id.into())
        .with_producer_epoch(epoch)
}

async fn initialise(call: &Call<'_>, request: &InitProducerIdRequest) -> Result<Producer, Refusal> {
    let id = request.transactional_id.as_ref().map(|id| call.transaction(Write, id)).transpose()?;
    if id.is_none() && !call.view().rights(call.principal).may_produce() {
        call.check_cluster(IdempotentWrite)?;
    }
    let claims =
        (request.producer_id.0 >= 0).then(|| producer(request.producer_id, request.producer_epoch));
    let outcome = match id {
        _ if claims.is_some() != (request.producer_epoch >= 0) => Err(TransactionError::InvalidId),
        Some(id) => {
            call.engine
                .init_transactional(&call.shard, &id, request.transaction_timeout_ms.into(), claims)
                .await
        }
        None => {
            let id = call.engine.new_producer_id(&call.shard).await.map_err(Refusal::not_yet)?;
            Ok(Producer { id, epoch: 0 })
        }
    };
    outcome.map_err(|error| Refusal::of_transaction(error, call.version >= 4))
}
