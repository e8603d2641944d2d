//! FindCoordinator: the shard that a group or a transactional ID hashes to.

use std::ops::RangeInclusive;

use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;
use stoa_engine::access::{Operation::Describe, Resource};
use stoa_engine::ids::ViewName;

use super::Call;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=6;
pub(super) const SHAPE: &str = "s@..3 1@1.. {s}@4..";

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(super) async fn handle(
    call: &Call<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let brokers = call.brokers();
    let find = |key: StrBytes| {
        let outcome = match request.key_type {
            GROUP => call.check(Describe, Resource::Group, &key),
            TRANSACTION => call.check(Describe, Resource::TransactionalId, &key),
            _ => Err(Refusal::invalid("only groups and transactions have coordinators")),
        };
        let outcome = outcome.map(|()| ViewName::new(call.view, &key));
        let answer = Coordinator::default()
            .with_key(key)
            .with_error_code(outcome.code())
            .with_error_message(outcome.message());
        match outcome.map(|name| &brokers[usize::from(name.shard(brokers.len() as u16).0)]) {
            Ok(broker) => {
                answer.with_node_id(broker.id).with_host(broker.host.clone()).with_port(broker.port)
            }
            Err(_) => answer.with_node_id(BrokerId(-1)).with_port(-1),
        }
    };
    if call.version >= 4 {
        return FindCoordinatorResponse::default().with_coordinators(
            call.pace.collect(request.coordinator_keys.into_iter().map(find)).await,
        );
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(request.key);
    FindCoordinatorResponse::default()
        .with_error_code(error_code)
        .with_error_message(error_message)
        .with_node_id(node_id)
        .with_host(host)
        .with_port(port)
}
