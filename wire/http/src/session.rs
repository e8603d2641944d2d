//! Keeps a Flight client's time zone from one call to the next.
//!
//! The connection remembers it. But clients reconnect unasked, and a zone that is lost gives wrong days
//! silently. So it also goes to the client, in the two things that drivers send back: JDBC's keeps cookies,
//! and ADBC's takes up any new token.

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use stoa_sql::Session;

use crate::FLIGHT_PATH;
use crate::connections::Peer;

/// The name of the cookie too. A client that sends the header needs no SET.
pub(crate) const TIME_ZONE: HeaderName = HeaderName::from_static("stoa-time-zone");
/// Comes between a token and the zone. A client without a login gets only what follows.
const IN_TOKEN: &str = "~zone=";

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn in_cookie(headers: &HeaderMap) -> Option<String> {
    let all = headers
        .get_all(header::COOKIE)
        .into_iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(';'));
    all.filter_map(|cookie| cookie.trim().split_once('='))
        .find(|(name, _)| TIME_ZONE == *name)
        .map(|(_, zone)| zone.trim_matches('"').to_owned())
}

/// Takes the zone out, which leaves the token as the login knows it.
fn take_from_token(headers: &mut HeaderMap) -> Option<String> {
    let (token, zone) = text(headers, header::AUTHORIZATION)?.split_once(IN_TOKEN)?;
    let (token, zone) =
        (HeaderValue::try_from(token).ok().filter(|_| token.trim() != "Bearer"), zone.to_owned());
    headers.remove(header::AUTHORIZATION);
    headers.extend(token.map(|token| (header::AUTHORIZATION, token)));
    Some(zone)
}

/// It comes before the login.
pub(crate) async fn keep(mut request: Request, next: Next) -> Response {
    let Some(peer) = request
        .extensions()
        .get::<Peer>()
        .filter(|_| request.uri().path().starts_with(FLIGHT_PATH))
        .cloned()
    else {
        return next.run(request).await;
    };
    let carried = take_from_token(request.headers_mut()).or_else(|| in_cookie(request.headers()));
    let login = text(request.headers(), header::AUTHORIZATION).unwrap_or("Bearer ").to_owned();
    // A proxy may bring several clients on one connection.
    let remembered =
        peer.time_zone().clone().filter(|(owner, _)| *owner == login).map(|(_, zone)| zone);
    let before =
        carried.or(remembered).or_else(|| text(request.headers(), TIME_ZONE).map(str::to_owned));
    let session = Session::new(before.clone());
    request.extensions_mut().insert(session.clone());

    let mut response = next.run(request).await;
    let Some(zone) = session.time_zone().filter(|zone| before.as_ref() != Some(zone)) else {
        return response;
    };
    let token = text(response.headers(), header::AUTHORIZATION).unwrap_or(&login);
    let told = [
        (header::AUTHORIZATION, format!("{token}{IN_TOKEN}{zone}")),
        (header::SET_COOKIE, format!("{TIME_ZONE}={zone}")),
    ];
    for (name, value) in told {
        response.headers_mut().extend(HeaderValue::try_from(value).ok().map(|value| (name, value)));
    }
    *peer.time_zone() = Some((login, zone));
    response
}
