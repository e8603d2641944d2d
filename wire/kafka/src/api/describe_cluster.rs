//! DescribeCluster.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};
use stoa_engine::access::{CLUSTER_NAME, Resource};

use super::Call;
use crate::codec::text;

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=2;
pub(super) const SHAPE: &str = "1 1@1.. 1@2..";

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        let code = if request.endpoint_type == CONTROLLERS {
            Code::MismatchedEndpointType
        } else {
            Code::UnsupportedEndpointType
        };
        return DescribeClusterResponse::default()
            .with_error_code(code.code())
            .with_error_message(Some(text("Stoa has only brokers")));
    }
    let leaders = call.brokers();
    let brokers = leaders.iter().map(|leader| {
        DescribeClusterBroker::default()
            .with_broker_id(leader.id)
            .with_host(leader.host.clone())
            .with_port(leader.port)
    });
    DescribeClusterResponse::default()
        .with_cluster_id(text(&*call.view().cluster_id))
        .with_controller_id(call.controller(&leaders))
        .with_brokers(brokers.collect())
        .with_cluster_authorized_operations(call.operations(
            request.include_cluster_authorized_operations,
            Resource::Cluster,
            CLUSTER_NAME,
        ))
}
