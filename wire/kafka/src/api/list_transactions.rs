//! ListTransactions: the transactional IDs that this shard coordinates.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{
    ListTransactionsRequest, ListTransactionsResponse, TransactionalId,
};

use super::Call;
use crate::codec::text;
use crate::refusal::Coded;

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=1;
pub(super) const SHAPE: &str = "{s} {8} 8@1..";

/// Kafka's states. No transaction here is ever in the last two.
const STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

pub(super) async fn handle(
    call: &Call<'_>,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    call.room_for_a_large_answer().await;
    let states: HashSet<_> = request.state_filters.iter().map(|state| state.as_str()).collect();
    let producers: HashSet<_> = request.producer_id_filters.iter().map(|id| id.0).collect();

    let listed = call.list(|shard| {
        let listed =
            shard.transactions_as(call.principal).filter_map(|(id, transaction, age_ms)| {
                let state = transaction.state.to_string();
                let wanted = (states.is_empty() || states.contains(&*state))
                    && (producers.is_empty() || producers.contains(&transaction.producer.id.0))
                    && (request.duration_filter < 0 || age_ms > Some(request.duration_filter));
                let listed = TransactionState::default()
                    .with_transactional_id(TransactionalId(text(id)))
                    .with_transaction_state(text(state));
                wanted.then(|| listed.with_producer_id(transaction.producer.id.0.into()))
            });
        listed.collect()
    });
    let unknown = request
        .state_filters
        .iter()
        .filter(|state| !STATES.contains(&state.as_str()))
        .cloned()
        .collect();
    ListTransactionsResponse::default()
        .with_unknown_state_filters(unknown)
        .with_error_code(listed.code())
        .with_transaction_states(listed.unwrap_or_default())
}
