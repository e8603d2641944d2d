//! Follows the source's ACLs.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::DescribeAclsRequest;
use stoa_engine::access::{Acl, Resource};
use stoa_kafka::client::described_acl;

use crate::client::source::{Source, check};
use crate::error::Result;
use crate::link::Link;
use crate::report::Findings;

/// In a filter.
const ANY: i8 = 1;

/// Kafka knows a certificate by its whole subject, such as `CN=ana,O=Shop`, and Stoa by the common name in that.
fn user_of(principal: &str) -> &str {
    principal.split(',').find_map(|part| part.trim().strip_prefix("CN=")).unwrap_or(principal)
}

pub(crate) async fn follow(link: &Link, source: &mut Source) -> Result<Findings> {
    let filter = DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    let (found, mut findings) = (source.call_any(&filter).await?, Findings::default());
    match ResponseError::try_from_code(found.error_code) {
        Some(ResponseError::SecurityDisabled) => return Ok(findings),
        Some(ResponseError::ClusterAuthorizationFailed) => {
            findings.notes.push("ACLs are not copied, because the mirror's user may not describe the source's cluster".into());
            return Ok(findings);
        }
        _ => check(found.error_code, || "list its ACLs".into())?,
    }
    let (topics, mut acls) = (link.topics()?, BTreeSet::new());
    let is_wanted = |acl: &Acl| {
        acl.resource != Resource::Topic
            || link.route.takes_all()
            || link.route.takes(&acl.name)
            || topics.iter().any(|topic| acl.covers(&topic.name.table))
    };
    for (resource, entry) in found
        .resources
        .iter()
        .flat_map(|resource| resource.acls.iter().map(move |entry| (resource, entry)))
    {
        match described_acl(resource, entry) {
            Ok(acl) => acls
                .extend(Some(Acl { user: user_of(&acl.user).to_owned(), ..acl }).filter(is_wanted)),
            Err(cause) => findings.notes.push(format!(
                "An ACL of {:?} on {:?} is left out: {cause}",
                entry.principal.as_str(),
                resource.resource_name.as_str()
            )),
        }
    }
    link.change(move |catalog, view, mirror, _| catalog.follow_acls(view, mirror, &acls)).await?;
    Ok(findings)
}
