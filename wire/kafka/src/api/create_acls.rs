//! CreateAcls.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};
use stoa_engine::access::Operation::Alter;

use super::Call;
use super::acls::Numbered;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 1..=3;
pub(super) const SHAPE: &str = "[1 s 1 s s 2]";

pub(super) async fn handle(call: &Call<'_>, request: CreateAclsRequest) -> CreateAclsResponse {
    let wanted = request.creations.into_iter().map(|acl| Numbered {
        resource: acl.resource_type,
        name: acl.resource_name,
        pattern: acl.resource_pattern_type,
        principal: acl.principal,
        host: acl.host,
        operation: acl.operation,
        permission: acl.permission_type,
    });
    let view = call.view;
    let outcomes = call.change_each(
        call.pace.collect(wanted).await,
        false,
        |_| call.check_cluster(Alter),
        move |catalog, _, acl| {
            catalog
                .add_acl(view, acl.to_acl()?)
                .map_err(|error| Refusal::new(Code::InvalidRequest, error))
        },
    );
    let results = outcomes.await.into_iter().map(|outcome| {
        AclCreationResult::default()
            .with_error_code(outcome.code())
            .with_error_message(outcome.message())
    });
    CreateAclsResponse::default().with_results(call.pace.collect(results).await)
}
