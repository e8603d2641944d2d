use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use stoa_format::{ColumnType, Declared, ViewId};
use stoa_io::{DAY_MS, SystemClock};

use crate::acl::{Acl, Acls, WILDCARD};
use crate::catalog::Catalog;
use crate::changes::expansions::ExpansionRequest;
use crate::names::TableName;
use crate::password::{Hash, Verifier};
use crate::permission::Operation::{All, Describe, Read, Write};
use crate::permission::{Operation, Resource};
use crate::principal::Principal;
use crate::settings::SettingChange;
use crate::user::User;

const VIEW: ViewId = ViewId(0);
const HERE: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

fn allow(operation: Operation, resource: Resource, name: &str) -> Acl {
    Acl {
        user: "ada".into(),
        resource,
        name: name.into(),
        prefixed: false,
        host: None,
        operation,
        deny: false,
    }
}

fn with_ada(acls: &[Acl]) -> (Catalog, Principal) {
    let (mut catalog, ada) =
        (Catalog::new(1, &SystemClock::default()), User::new("ada", "secret", false).unwrap());
    let principal = Principal::anonymous(VIEW, HERE, true).as_user(&ada);
    catalog.create_user(VIEW, ada).unwrap();
    acls.iter().for_each(|acl| catalog.add_acl(VIEW, acl.clone()).unwrap());
    (catalog, principal)
}

#[test]
fn a_denial_wins_and_implies_nothing() {
    let deny = Acl { deny: true, ..allow(Read, Resource::Topic, "a1") };
    let elsewhere =
        Acl { host: Some(Ipv4Addr::BROADCAST.into()), ..allow(All, Resource::Topic, "b") };
    let (catalog, ada) =
        with_ada(&[Acl { prefixed: true, ..allow(Read, Resource::Topic, "a") }, deny, elsewhere]);
    let may = |operation, name| {
        catalog.view(VIEW).unwrap().rights(&ada).may(operation, Resource::Topic, name)
    };
    assert!(may(Read, "a2") && may(Describe, "a2") && may(Describe, "a1"));
    assert!(!may(Read, "a1") && !may(Write, "a2") && !may(Read, "b"));
}

#[test]
fn the_index_finds_what_a_search_of_every_acl_finds() {
    let mut random = fastrand::Rng::with_seed(1);
    let word = |random: &mut fastrand::Rng| -> String {
        (0..random.usize(1..5)).map(|_| ['a', 'é', 'è', '*'][random.usize(..4)]).collect()
    };
    for _ in 0..500 {
        let list: Vec<_> = (0..12)
            .map(|_| Acl {
                prefixed: random.bool(),
                deny: random.u8(..4) == 0,
                ..allow(Read, Resource::Group, &word(&mut random))
            })
            .collect();
        let name = word(&mut random);
        let expected = list.iter().filter(|acl| acl.covers(&name)).map(|acl| !acl.deny).min();
        assert_eq!(Acls::from(list).verdict("ada", HERE, Read, Resource::Group, &name), expected);
    }
}

#[test]
fn an_expanded_table_follows_its_topic_even_after_the_expansion_is_gone() {
    let (mut catalog, ada) = with_ada(&[
        allow(Read, Resource::Topic, "open"),
        allow(Read, Resource::Table, "public.closed"),
    ]);
    let (clock, columns) = (SystemClock::default(), vec![Declared::new("n", ColumnType::Int64)]);
    let table = |name| TableName::new("public", name);
    catalog.create_table(VIEW, &table("older"), &columns, &clock).unwrap();
    for (topic, into) in [("open", "open"), ("closed", "closed"), ("open", "older")] {
        let _ = catalog.create_topic(VIEW, topic, Some(1), &SettingChange::default(), &clock);
        let request = ExpansionRequest {
            into: table(into),
            columns: columns.clone(),
            delimiter: None,
            copy_source: false,
            backfill: false,
        };
        catalog.create_expansion(VIEW, topic, &request, &clock).unwrap();
        catalog.drop_expansion(VIEW, topic).unwrap();
    }
    let rights = catalog.view(VIEW).unwrap().rights(&ada);
    assert_eq!(
        ["open", "closed", "older"].map(|name| rights.check_table(Read, &table(name)).is_ok()),
        [true, false, false]
    );
}

#[test]
fn a_user_made_again_under_the_same_name_inherits_nothing() {
    let (mut catalog, before) = with_ada(&[allow(All, Resource::Topic, WILDCARD)]);
    catalog.delete_user(VIEW, "ada").unwrap();
    catalog.create_user(VIEW, User::new("ada", "secret", false).unwrap()).unwrap();
    let view = catalog.view(VIEW).unwrap();
    assert!(!view.rights(&before).has_any());
    assert!(!view.rights(&before.as_user(view.user("ada").unwrap())).may(
        Read,
        Resource::Topic,
        "t"
    ));
}

#[test]
fn a_token_ends_after_a_day_or_with_the_password() {
    let (mut catalog, _) = with_ada(&[]);
    let view = Arc::clone(catalog.view(VIEW).unwrap());
    let token = view.user("ada").unwrap().token(0);
    assert!(view.user_with_token(&token, DAY_MS - 1).is_some());
    assert!(view.user_with_token(&token, DAY_MS).is_none());
    assert!(view.user_with_token(&token.replace(".86400000.", ".96400000."), 0).is_none());
    catalog.user_mut(VIEW, "ada").unwrap().set_password("other").unwrap();
    assert!(catalog.view(VIEW).unwrap().user_with_token(&token, 0).is_none());
}

/// The figures are those of RFC 7677's example.
#[test]
fn a_scram_proof_is_checked_as_the_standard_says() {
    let bytes = |text: &str| BASE64_STANDARD.decode(text).unwrap();
    let (salt, nonce) =
        ("W22ZaJ0SNY7soEsUEjb6gQ==", "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
    let verifier = Verifier::derive(
        Hash::Sha256,
        b"pencil",
        bytes(salt).try_into().unwrap(),
        4096.try_into().unwrap(),
    );
    let exchange = format!("n=user,r={},r={nonce},s={salt},i=4096,c=biws,r={nonce}", &nonce[..20]);
    let proof = bytes("dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
    assert_eq!(
        verifier.accepts_proof(exchange.as_bytes(), &proof),
        Some(bytes("6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="))
    );
    assert_eq!(verifier.accepts_proof(b"another exchange", &proof), None);
}
