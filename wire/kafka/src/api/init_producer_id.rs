//! InitProducerId, for idempotent and for transactional producers.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use stoa_engine::ids::Producer;
use stoa_engine::transactions::TransactionError;

use super::call::{Call, producer};
use crate::refusal::{Coded, Refusal, flatten_transaction};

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
    let claims =
        (request.producer_id.0 >= 0).then(|| producer(request.producer_id, request.producer_epoch));
    let outcome = match &request.transactional_id {
        _ if claims.is_some() != (request.producer_epoch >= 0) => {
            Ok(Err(TransactionError::InvalidId))
        }
        Some(id) => {
            let timeout_ms = request.transaction_timeout_ms.into();
            call.engine
                .init_transactional_as(call.principal, &call.shard, id, timeout_ms, claims)
                .await
        }
        None => {
            let id = call.engine.new_producer_id_as(call.principal, &call.shard).await?;
            return Ok(Producer { id: id.map_err(Refusal::not_yet)?, epoch: 0 });
        }
    };
    flatten_transaction(outcome, call.version >= 4)
}
