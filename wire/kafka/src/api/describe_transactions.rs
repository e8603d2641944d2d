//! DescribeTransactions.

use std::ops::RangeInclusive;

use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use super::call::{Call, distinct, partition_numbers, topic_name};
use crate::codec::text;
use crate::refusal::{Coded, flatten_transaction};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=0;
pub(super) const SHAPE: &str = "{s}";

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let catalog = call.catalog();
    let states = distinct(request.transactional_ids, Clone::clone).map(|id| {
        let found = call
            .shard
            .with(|shard| shard.transaction_as(call.principal, &id).map(Result::<&_, _>::cloned));
        let outcome = flatten_transaction(found, true);
        let answer =
            TransactionState::default().with_transactional_id(id).with_error_code(outcome.code());
        let Ok(transaction) = outcome else { return answer };
        let topics =
            partition_numbers(&transaction.partitions).filter_map(|(table, partitions)| {
                Some(
                    TopicData::default()
                        .with_topic(topic_name(
                            catalog.table(table).filter(|topic| call.sees(topic))?,
                        ))
                        .with_partitions(partitions),
                )
            });
        answer
            .with_transaction_state(text(transaction.state.to_string()))
            .with_transaction_timeout_ms(transaction.timeout_ms as i32)
            .with_transaction_start_time_ms(transaction.started_ms)
            .with_producer_id(transaction.producer.id.0.into())
            .with_producer_epoch(transaction.producer.epoch)
            .with_topics(topics.collect())
    });
    DescribeTransactionsResponse::default().with_transaction_states(call.pace.collect(states).await)
}
