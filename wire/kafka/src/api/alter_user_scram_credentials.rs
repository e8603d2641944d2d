//! AlterUserScramCredentials: sets and removes passwords, and makes the users that get their first.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
};
use stoa_engine::access::{Operation::Alter, Verifier};
use stoa_engine::catalog::{CatalogEditor, CatalogError};
use stoa_engine::ids::ViewId;

use super::Call;
use super::describe_user_scram_credentials::HASHES;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=0;
pub(super) const SHAPE: &str = "[s 1] [s 1 4 b b]";

/// A mechanism, and what it gets. `None` removes it.
type Alteration = (i8, Option<ScramCredentialUpsertion>);

pub(super) async fn handle(
    call: &Call<'_>,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let deletions = request.deletions.into_iter().map(|one| (one.name, (one.mechanism, None)));
    let upsertions =
        request.upsertions.into_iter().map(|one| (one.name.clone(), (one.mechanism, Some(one))));
    let (view, mut users) = (call.view, BTreeMap::<_, Vec<Alteration>>::new());
    for (name, alteration) in deletions.chain(upsertions) {
        users.entry(name).or_default().push(alteration);
        call.pace.step().await;
    }
    let names = Vec::from_iter(users.keys().cloned());
    let outcomes = call.change_each(
        users.into_iter().collect(),
        false,
        |_| call.check_cluster(Alter),
        move |catalog, _, (name, alterations)| match &alterations[..] {
            [one] => alter(catalog, view, name, one),
            _ => Err(Refusal::new(
                Code::DuplicateResource,
                "a request can alter only one credential of a user",
            )),
        },
    );
    let results = outcomes.await.into_iter().zip(names).map(|(outcome, name)| {
        AlterUserScramCredentialsResult::default()
            .with_user(name)
            .with_error_code(outcome.code())
            .with_error_message(outcome.message())
    });
    AlterUserScramCredentialsResponse::default().with_results(call.pace.collect(results).await)
}

fn alter(
    catalog: &mut CatalogEditor<'_>,
    view: ViewId,
    name: &str,
    (mechanism, new): &Alteration,
) -> Result<(), Refusal> {
    let known = HASHES.into_iter().find(|(number, _)| number == mechanism);
    let (_, hash) = known.ok_or_else(|| {
        Refusal::new(Code::UnsupportedSaslMechanism, "there is no such mechanism")
    })?;
    let verifier = new
        .as_ref()
        .map(|new| Verifier::of_salted(hash, &new.salted_password, &new.salt, new.iterations));
    let verifier =
        verifier.transpose().map_err(|rule| Refusal::new(Code::UnacceptableCredential, rule))?;
    if verifier.is_none()
        && !catalog.view(view)?.user(name).is_ok_and(|user| user.verifier(hash).is_set())
    {
        return Err(Refusal::new(
            Code::ResourceNotFound,
            "the user has no password for that mechanism",
        ));
    }
    catalog.set_verifier(view, name, hash, verifier).map_err(|error| match error {
        CatalogError::InvalidName { .. } => Refusal::new(Code::UnacceptableCredential, error),
        error => error.into(),
    })
}
