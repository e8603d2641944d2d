//! DescribeAcls.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};
use stoa_engine::access::Operation::Describe;

use super::Call;
use super::acls::{Filter, Numbered};
use crate::refusal::Coded;

pub(super) const VERSIONS: RangeInclusive<i16> = 1..=3;
pub(super) const SHAPE: &str = "1 s 1 s s 2";

pub(super) async fn handle(call: &Call<'_>, request: DescribeAclsRequest) -> DescribeAclsResponse {
    call.room_for_a_large_answer().await;
    let filter = Filter {
        resource: request.resource_type_filter,
        name: request.resource_name_filter,
        pattern: request.pattern_type_filter,
        principal: request.principal_filter,
        host: request.host_filter,
        operation: request.operation,
        permission: request.permission_type,
    };
    let (outcome, view, mut resources) =
        (call.check_cluster(Describe), call.view(), BTreeMap::<_, Vec<_>>::new());
    for acl in view
        .acls
        .iter()
        .filter(|acl| outcome.is_ok() && filter.matches(acl))
        .filter_map(Numbered::of)
    {
        let entry = AclDescription::default().with_principal(acl.principal).with_host(acl.host);
        resources
            .entry((acl.resource, acl.name, acl.pattern))
            .or_default()
            .push(entry.with_operation(acl.operation).with_permission_type(acl.permission));
    }
    let resources = resources.into_iter().map(|((resource, name, pattern), acls)| {
        DescribeAclsResource::default()
            .with_resource_type(resource)
            .with_resource_name(name)
            .with_pattern_type(pattern)
            .with_acls(acls)
    });
    DescribeAclsResponse::default()
        .with_error_code(outcome.code())
        .with_error_message(outcome.message())
        .with_resources(resources.collect())
}
