//! SaslAuthenticate: one step of a login. The last says how long that lasts, if not as long as its connection.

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
    version: i16,
    request: SaslAuthenticateRequest,
) -> SaslAuthenticateResponse {
    let outcome = login.step(broker, &request.auth_bytes).await;
    let life_ms = login.life().filter(|_| version >= 1).map_or(0, |life| life.as_millis() as i64);
    SaslAuthenticateResponse::default()
        .with_session_lifetime_ms(life_ms)
        .with_error_code(outcome.code())
        .with_error_message(outcome.message())
        .with_auth_bytes(outcome.unwrap_or_default().into())
}
