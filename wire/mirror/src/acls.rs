//! Follows the source's ACLs.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};
use stoa_engine::access::{Acl, Resource};
use stoa_kafka::client::described_acl;

use crate::client::source::{Source, check};
use crate::error::Result;
use crate::link::Link;
use crate::report::{Findings, Problem};

/// In a filter.
const ANY: i8 = 1;
const DENY: i8 = 2;

/// Kafka knows a certificate by its whole subject, such as `CN=ana,O=Shop`, and Stoa by the common name in that.
fn user_of(principal: &str) -> &str {
    principal.split(',').find_map(|part| part.trim().strip_prefix("CN=")).unwrap_or(principal)
}

/// `None` if the source has no ACLs to give.
pub(crate) async fn list(
    source: &mut Source,
    findings: &mut Findings,
) -> Result<Option<DescribeAclsResponse>> {
    let filter = DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    let found = source.call_any(&filter).await?;
    match ResponseError::try_from_code(found.error_code) {
        Some(ResponseError::SecurityDisabled) => Ok(None),
        Some(ResponseError::ClusterAuthorizationFailed) => {
            findings.notes.push("ACLs are not copied, because the mirror's user may not describe the source's cluster".into());
            Ok(None)
        }
        _ => check(found.error_code, || "list its ACLs".into()).map(|()| Some(found)),
    }
}

pub(crate) async fn follow(link: &Link, source: &mut Source) -> Result<Findings> {
    let mut findings = Findings::default();
    let Some(found) = list(source, &mut findings).await? else { return Ok(findings) };
    let (topics, mut acls, mut principals) = (link.topics()?, BTreeSet::new(), BTreeMap::new());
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
        let (principal, name) = (entry.principal.as_str(), resource.resource_name.as_str());
        match described_acl(resource, entry) {
            Ok(acl) if !is_wanted(&acl) => {}
            Ok(acl) => {
                let user = user_of(&acl.user).to_owned();
                let first = *principals.entry(user.clone()).or_insert(principal);
                if first == principal {
                    acls.insert(Acl { user, ..acl });
                } else {
                    findings.problems.push(Problem::general(format!(
                        "The ACLs of {principal:?} are left out, because {first:?} is the user {user:?} here too"
                    )));
                }
            }
            Err(cause) => {
                let message = format!("An ACL of {principal:?} on {name:?} is left out: {cause}");
                // Without it, somebody would have more rights here than at the source.
                match entry.permission_type == DENY {
                    true => findings.problems.push(Problem::general(message)),
                    false => findings.notes.push(message),
                }
            }
        }
    }
    link.change(move |catalog, view, mirror, _| catalog.follow_acls(view, mirror, &acls)).await?;
    Ok(findings)
}
