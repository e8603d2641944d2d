//! Which node serves which shard.

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use stoa_engine::ids::ShardId;
use utoipa::ToSchema;

use super::error::{Answer, ApiError};
use super::request::Scope;

#[derive(Serialize, ToSchema)]
pub(super) struct Cluster {
    nodes: Vec<Node>,
    /// Shards that are on their way to a node.
    #[schema(value_type = Vec<u16>)]
    unserved: Vec<ShardId>,
}

#[derive(Serialize, ToSchema)]
struct Node {
    /// Its brokers' IDs are a thousand times this, plus their shards'.
    number: u64,
    url: String,
    #[schema(value_type = Vec<u16>)]
    shards: Vec<ShardId>,
}

/// List a cluster's nodes and their shards
#[utoipa::path(get, path = "/cluster", responses((status = 200, body = Cluster)))]
pub(super) async fn describe_cluster(scope: Scope) -> Answer<Cluster> {
    scope.check_server_admin()?;
    let alone =
        || ApiError::new(StatusCode::NOT_FOUND, "this server was not started with --cluster");
    let status = scope.engine().cluster_status().ok_or_else(alone)?;
    let nodes = status
        .nodes
        .into_iter()
        .map(|(number, url, shards)| Node { number, url, shards })
        .collect();
    Ok(Json(Cluster { nodes, unserved: status.unserved }))
}
