//! The schema registry's rights and its form of errors. `tests/suites/schemas` has its real clients.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::harness::{Server, password};

const RECORD: &str =
    r#"{"type": "record", "name": "R", "fields": [{"name": "secret", "type": "int"}]}"#;

fn call(server: &Server, user: &str, route: &str, body: &Value) -> (u16, Value) {
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", password(user))));
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let (status, answer) = server.http(route, &[("authorization", &login)], &body);
    (status, serde_json::from_str(&answer).unwrap())
}

#[test]
fn no_route_shows_or_changes_a_subject_for_a_user_without_rights() {
    let (server, schema) = (Server::secured(), json!({ "schema": RECORD }));
    server.create_user("ana");
    let guid =
        call(&server, "root", "POST /registry/subjects/t-value/versions", &schema).1["guid"].take();
    let (by_guid, version) =
        (format!("schemas/guids/{}", guid.as_str().unwrap()), "subjects/t-value/versions/1");
    let reads = [
        "schemas/ids/1",
        "schemas/ids/1/schema",
        "schemas/ids/1/subjects",
        "schemas/ids/1/versions",
        &by_guid,
        version,
    ]
    .map(str::to_owned)
    .into_iter()
    .chain(["/schema", "/referencedby"].map(|rest| format!("{version}{rest}")))
    .chain(
        [
            "subjects/t-value/versions",
            "subjects/none/versions/1",
            "subjects/t-value/metadata",
            "config/t-value",
            "mode/t-value",
        ]
        .map(str::to_owned),
    );
    let changes = [
        ("POST", "subjects/t-value", schema.clone()),
        ("POST", "subjects/t-value/versions", schema.clone()),
        ("POST", "subjects/other/versions", schema.clone()),
        ("POST", "compatibility/subjects/t-value/versions/1", schema.clone()),
        ("DELETE", "subjects/t-value", Value::Null),
        ("DELETE", version, Value::Null),
        ("PUT", "config", json!({ "compatibility": "NONE" })),
        ("PUT", "config/t-value", json!({ "compatibility": "NONE" })),
        ("PUT", "mode", json!({ "mode": "READONLY" })),
        ("DELETE", "mode/t-value", Value::Null),
    ];
    let all = reads
        .map(|path| ("GET", path, Value::Null))
        .chain(changes.map(|(method, path, body)| (method, path.to_owned(), body)));
    for (method, path, body) in all {
        let route = format!("{method} /views/default/registry/{path}");
        assert_eq!(call(&server, "nobody", &route, &body).1["error_code"], 401, "{route}");
        let (status, answer) = call(&server, "ana", &route, &body);
        assert_eq!((status, &answer["error_code"]), (403, &json!(40301)), "{route}: {answer}");
    }
    for list in ["subjects", "schemas"] {
        assert_eq!(
            call(&server, "ana", &format!("GET /registry/{list}"), &Value::Null),
            (200, json!([]))
        );
    }
}

#[test]
fn a_subject_follows_its_topic_unless_an_acl_names_it() {
    let mut server = Server::secured();
    ["ana", "shop"].into_iter().for_each(|user| server.create_user(user));
    server.run("acl add ana read --topic t");
    server.run("acl add shop write --topic t");
    server.run("acl add shop write --subject common");
    let references = json!([{ "name": "R", "subject": "common", "version": 1 }]);
    let whole = json!({ "schema": r#"{"type": "array", "items": "R"}"#, "references": references });
    assert_eq!(
        call(
            &server,
            "shop",
            "POST /registry/subjects/common/versions",
            &json!({ "schema": RECORD })
        )
        .0,
        200
    );
    assert_eq!(
        call(&server, "ana", "GET /registry/subjects/common/versions/1", &Value::Null).0,
        403
    );
    assert_eq!(
        call(
            &server,
            "ana",
            "POST /registry/subjects/t-value/versions",
            &json!({ "schema": "\"int\"" })
        )
        .0,
        403
    );
    assert_eq!(call(&server, "shop", "POST /registry/subjects/t-value/versions", &whole).0, 200);
    assert_eq!(call(&server, "shop", "DELETE /registry/subjects/t-value", &Value::Null).0, 403);

    let shown = "SELECT coalesce(value_json(X'0000000002020e00') -> 0 ->> 'secret', 'none')";
    for (status, json) in [(200, "7"), (403, "none")] {
        for path in ["schemas/ids/2", "subjects/common/versions/1"] {
            assert_eq!(
                call(&server, "ana", &format!("GET /registry/{path}"), &Value::Null).0,
                status,
                "{path}"
            );
        }
        server.user = Some("ana");
        assert_eq!(server.sql(shown), [json]);
        server.user = Some("root");
        server.run("acl add ana read --subject t-value --deny");
    }
}
