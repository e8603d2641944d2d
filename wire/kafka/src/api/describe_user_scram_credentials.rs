//! DescribeUserScramCredentials: which users have a password for which hash.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};
use stoa_engine::access::{Hash, Operation::Describe, User};

use super::call::{Call, distinct};
use crate::codec::text;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=0;
pub(super) const SHAPE: &str = "[s]";

/// By Kafka's numbers.
pub(super) const HASHES: [(i8, Hash); 2] = [(1, Hash::Sha256), (2, Hash::Sha512)];

fn credentials(user: &User) -> Vec<CredentialInfo> {
    let verifiers = HASHES.map(|(number, hash)| (number, user.verifier(hash)));
    let each = verifiers.into_iter().filter(|(_, verifier)| verifier.is_set());
    each.map(|(number, verifier)| {
        CredentialInfo::default()
            .with_mechanism(number)
            .with_iterations(verifier.iterations.get() as i32)
    })
    .collect()
}

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let (permitted, view) = (call.check_cluster(Describe), call.view());
    let mut names = Vec::from_iter(request.users.into_iter().flatten().map(|user| user.name));
    if names.is_empty() {
        names.extend(
            view.users().filter(|user| !credentials(user).is_empty()).map(|user| text(&*user.name)),
        );
    }
    let twice = call.repeated(names.iter().cloned()).await;
    let results = distinct(names, Clone::clone).filter(|_| permitted.is_ok()).map(|name| {
        let outcome = match view.user(&name).map(|user| credentials(user)) {
            _ if twice.contains(&name) => {
                Err(Refusal::new(Code::DuplicateResource, "the user is named twice"))
            }
            Ok(found) if !found.is_empty() => Ok(found),
            _ => Err(Refusal::new(Code::ResourceNotFound, "no user of that name has a password")),
        };
        DescribeUserScramCredentialsResult::default()
            .with_user(name)
            .with_error_code(outcome.code())
            .with_error_message(outcome.message())
            .with_credential_infos(outcome.unwrap_or_default())
    });
    DescribeUserScramCredentialsResponse::default()
        .with_results(call.pace.collect(results).await)
        .with_error_code(permitted.code())
        .with_error_message(permitted.message())
}
