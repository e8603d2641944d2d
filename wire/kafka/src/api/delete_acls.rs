//! DeleteAcls.

use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};
use stoa_engine::access::Operation::Alter;

use super::Call;
use super::acls::{Filter, Numbered};
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 1..=3;
pub(super) const SHAPE: &str = "[1 s 1 s s 2]";

/// Each is compared with every ACL.
const MAX_FILTERS: usize = 10_000;

pub(super) async fn handle(call: &Call<'_>, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let permitted = match request.filters.len() {
        ..=MAX_FILTERS => call.check_cluster(Alter),
        _ => Err(Refusal::invalid("a request has at most 10000 filters")),
    };
    let filters = request.filters.into_iter().map(|filter| Filter {
        resource: filter.resource_type_filter,
        name: filter.resource_name_filter,
        pattern: filter.pattern_type_filter,
        principal: filter.principal_filter,
        host: filter.host_filter,
        operation: filter.operation,
        permission: filter.permission_type,
    });
    let view = call.view;
    let outcomes = call.change_each(
        filters.collect(),
        false,
        |_| permitted.clone(),
        move |catalog, _, filter| Ok(catalog.remove_acls(view, |acl| filter.matches(acl))?),
    );
    let results = outcomes.await.into_iter().map(|outcome| {
        let removed = outcome.iter().flatten().filter_map(Numbered::of).map(|acl| {
            DeleteAclsMatchingAcl::default()
                .with_error_message(None)
                .with_resource_type(acl.resource)
                .with_resource_name(acl.name)
                .with_pattern_type(acl.pattern)
                .with_principal(acl.principal)
                .with_host(acl.host)
                .with_operation(acl.operation)
                .with_permission_type(acl.permission)
        });
        DeleteAclsFilterResult::default()
            .with_error_code(outcome.code())
            .with_error_message(outcome.message())
            .with_matching_acls(removed.collect())
    });
    DeleteAclsResponse::default().with_filter_results(call.pace.collect(results).await)
}
