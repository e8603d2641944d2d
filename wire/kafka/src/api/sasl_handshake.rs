//! SaslHandshake: picks a mechanism.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use crate::codec::text;
use crate::login::{Login, MECHANISMS};
use crate::refusal::Coded;

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=1;
pub(super) const SHAPE: &str = "s";

pub(super) fn handle(
    login: &mut Login,
    version: i16,
    request: SaslHandshakeRequest,
) -> SaslHandshakeResponse {
    SaslHandshakeResponse::default()
        .with_error_code(login.choose(&request.mechanism, version == 0).code())
        .with_mechanisms(MECHANISMS.map(|(name, _)| text(name)).into())
}
