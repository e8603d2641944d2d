//! Access control lists.

use std::collections::BTreeSet;

use axum::Json;
use serde::{Deserialize, Serialize};
use stoa_engine::access::{Acl, Operation, WILDCARD};
use stoa_engine::catalog::CatalogError;
use utoipa::ToSchema;

use super::error::Answer;
use super::request::{Body, Scope};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    /// A user's name, or `*`.
    user: String,
    /// topic, group, cluster, transactional-id, table or subject.
    resource: String,
    /// A table's is SCHEMA.TABLE, and the cluster's is kafka-cluster. `*` stands for all.
    name: String,
    /// Whether it covers every name that begins with `name`.
    #[serde(default)]
    prefixed: bool,
    /// An IP address. Any, if this is left out.
    host: Option<String>,
    /// read, write, create, delete, alter, describe, describe-configs, alter-configs or all.
    operation: String,
    #[serde(default)]
    deny: bool,
}

impl From<&Acl> for Rule {
    fn from(acl: &Acl) -> Rule {
        Rule {
            user: acl.user.clone(),
            resource: acl.resource.to_string(),
            name: acl.name.clone(),
            prefixed: acl.prefixed,
            host: Some(acl.host_text()),
            operation: acl.operation.to_string(),
            deny: acl.deny,
        }
    }
}

fn parse(rules: Vec<Rule>) -> Result<BTreeSet<Acl>, CatalogError> {
    let parse = |rule: Rule| {
        Acl {
            resource: rule.resource.parse()?,
            host: Acl::parse_host(rule.host.as_deref().unwrap_or(WILDCARD))?,
            operation: rule.operation.parse()?,
            user: rule.user,
            name: rule.name,
            prefixed: rule.prefixed,
            deny: rule.deny,
        }
        .normalised()
    };
    rules.into_iter().map(parse).collect()
}

/// List the ACLs
#[utoipa::path(get, path = "/acls", responses((status = 200, body = Vec<Rule>)))]
pub(super) async fn list_acls(scope: Scope) -> Answer<Vec<Rule>> {
    scope.rights().check_cluster(Operation::Describe)?;
    Ok(Json(scope.view().acls.iter().map(Rule::from).collect()))
}

/// Add ACLs, all or none
#[utoipa::path(post, path = "/acls", request_body = Vec<Rule>, responses((status = 200, body = Vec<Rule>)))]
pub(super) async fn add_acls(scope: Scope, Body(rules): Body<Vec<Rule>>) -> Answer<Vec<Rule>> {
    scope.rights().check_cluster(Operation::Alter)?;
    let acls = parse(rules)?;
    if acls.iter().any(|acl| !acl.deny) {
        scope.check_not_by_token()?;
    }
    let added = acls.iter().map(Rule::from).collect();
    scope
        .change(|catalog, view, _, _| {
            acls.into_iter().try_for_each(|acl| catalog.add_acl(view, acl))
        })
        .await?;
    Ok(Json(added))
}

/// Remove exactly these ACLs. The answer has those that there were
#[utoipa::path(post, path = "/acls/remove", request_body = Vec<Rule>, responses((status = 200, body = Vec<Rule>)))]
pub(super) async fn remove_acls(scope: Scope, Body(rules): Body<Vec<Rule>>) -> Answer<Vec<Rule>> {
    scope.rights().check_cluster(Operation::Alter)?;
    let acls = parse(rules)?;
    if acls.iter().any(|acl| acl.deny) {
        scope.check_not_by_token()?;
    }
    let removed = scope
        .change(move |catalog, view, _, _| catalog.remove_acls(view, |acl| acls.contains(acl)))
        .await?;
    Ok(Json(removed.iter().map(Rule::from).collect()))
}
