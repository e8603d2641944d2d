//! SaslAuthenticate: one step of a login, which then lasts as long as its connection and its user.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use crate::broker::Broker;
use crate::login::Login;
use crate::refusal::Coded;

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=2;
pub(super) const SHAPE: &str = "b";

pub(super) async fn handle(
    broker: &Broker,
    login: &mut Login,
    request: SaslAuthenticateRequest,
) -> SaslAuthenticateResponse {
    let outcome = login.step(broker, &request.auth_bytes).await;
    SaslAuthenticateResponse::default()
        .with_error_code(outcome.code())
        .with_error_message(outcome.message())
        .with_auth_bytes(outcome.unwrap_or_default().into())
}
