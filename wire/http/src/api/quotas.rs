//! Quotas, and holding the API's own producers and consumers to them.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Deserializer, Serialize};
use stoa_engine::access::Operation;
use stoa_engine::quota::{Direction, QuotaEntity, QuotaName};
use utoipa::ToSchema;

use super::error::{Answer, ApiError};
use super::request::{Body, Scope};

/// As a name, it stands for each that has no quota of its own.
const EACH: &str = "*";

/// With neither a user nor a client ID, it is for all of the view's clients together.
#[derive(Serialize, ToSchema)]
pub(super) struct Quota {
    /// `*` for each user who has no quota of their own.
    user: Option<String>,
    client_id: Option<String>,
    /// In bytes a second.
    produce: Option<u64>,
    fetch: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct QuotaChange {
    user: Option<String>,
    client_id: Option<String>,
    /// Null removes the limit. Left out, it stays as it is.
    #[serde(default, deserialize_with = "given")]
    produce: Option<Option<u64>>,
    #[serde(default, deserialize_with = "given")]
    fetch: Option<Option<u64>>,
}

fn given<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Option<u64>>, D::Error> {
    Option::deserialize(input).map(Some)
}

impl Scope {
    /// Counts bytes against the sender's quotas, and waits for as long as those ask. It has no client ID.
    pub(super) async fn throttle(&self, direction: Direction, bytes: usize) {
        let time = self.engine().throttle(self.view(), &self.principal, None, direction, bytes);
        if !time.is_zero() {
            tokio::time::sleep(time).await;
        }
    }

    pub(super) fn refuse_flood(&self) -> Result<(), ApiError> {
        match self.engine().is_flooding(self.view(), &self.principal, None) {
            true => Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                "the producer is more than a minute over its quota",
            )),
            false => Ok(()),
        }
    }
}

/// List the quotas
#[utoipa::path(get, path = "/quotas", responses((status = 200, body = Vec<Quota>)))]
pub(super) async fn list_quotas(scope: Scope) -> Answer<Vec<Quota>> {
    scope
        .rights()
        .check_cluster(Operation::DescribeConfigs)
        .or_else(|denied| scope.check_as_outsider(denied))?;
    let text = |name: &Option<QuotaName>| {
        name.as_ref().map(|name| match name {
            QuotaName::Default => EACH.to_owned(),
            QuotaName::Named(name) => name.clone(),
        })
    };
    let all = scope.view().quotas().iter().map(|(entity, rates)| Quota {
        user: text(&entity.user),
        client_id: text(&entity.client_id),
        produce: rates.produce,
        fetch: rates.fetch,
    });
    Ok(Json(all.collect()))
}

/// Set or remove the rates of one quota
#[utoipa::path(patch, path = "/quotas", request_body = QuotaChange, responses((status = 200, body = Vec<Quota>)))]
pub(super) async fn change_quota(
    mut scope: Scope,
    Body(body): Body<QuotaChange>,
) -> Answer<Vec<Quota>> {
    let [user, client_id] = [body.user, body.client_id].map(|name| {
        name.map(|name| if name == EACH { QuotaName::Default } else { QuotaName::Named(name) })
    });
    let rates = [(Direction::Produce, body.produce), (Direction::Fetch, body.fetch)];
    let rates =
        Vec::from_iter(rates.into_iter().filter_map(|(direction, rate)| Some((direction, rate?))));
    scope
        .change(move |catalog, view, _, _| {
            catalog.set_quota(view, &QuotaEntity { user, client_id }, &rates)
        })
        .await?;
    scope.refresh();
    list_quotas(scope).await
}
