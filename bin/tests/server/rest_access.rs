//! Logins and rights on the HTTP port.

use std::io::{Read, Write};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::harness::{Server, password};
use crate::raw::Raw;

fn basic(user: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", password(user))))
}

/// The topic `t`, expanded into `e.t`, the group `t` and the user `t`.
fn furnished() -> Server {
    let server = Server::secured();
    server.create_user("t");
    server.create_user("ana");
    server.run("topic create t --partitions 1");
    server.pipe(&["produce", "t"], "{\"id\": 7}\n");
    server.run("expansion create t --into e.t --infer");
    server.pipe(&["produce", "t"], "{\"id\": 8}\n");
    server.run("group reset t --topic t --to earliest");
    server
}

#[test]
fn no_route_serves_a_stranger_or_a_user_without_rights() {
    let server = furnished();
    let description: Value =
        serde_json::from_str(&server.http("GET /api/v1/openapi.json", &[], "").1).unwrap();
    let mut routes = vec![("GET /metrics".to_owned(), Value::Null)];
    for (path, operations) in description["paths"].as_object().unwrap() {
        let path = path.replace("{name}", "t").replace("{schema}", "e").replace("{key}", "k");
        for (method, operation) in operations.as_object().unwrap() {
            let body = match operation["operationId"].as_str().unwrap() {
                "create_view" => json!({ "name": "v", "listeners": [] }),
                "create_user" => json!({ "name": "u", "password": "p" }),
                "change_user" => json!({ "password": "p" }),
                "create_topic" => json!({ "name": "u", "partitions": 1 }),
                "configure_topic" | "configure_table" => json!({ "settings": {} }),
                "add_acls" | "remove_acls" => json!([]),
                "grow_topic" => json!({ "partitions": 2 }),
                "create_mirror" => json!({ "name": "m", "from": "127.0.0.1:1" }),
                "produce" => json!({ "events": [{}] }),
                "create_expansion" => json!({ "into": "e.u", "infer": true, "dry_run": true }),
                "reset_offsets" => json!({ "topic": "t", "to": "latest" }),
                "execute" => json!({ "query": "SELECT * FROM kafka_topics.t" }),
                _ if operation["requestBody"].is_null() => Value::Null,
                _ => json!({}),
            };
            routes.push((format!("{} {path}", method.to_uppercase()), body));
        }
    }
    assert!(routes.len() > 30);
    for (route, body) in routes {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = |login: &str| server.http(&route, &[("authorization", login)], &body);
        assert_eq!(server.http(&route, &[], &body).0, 401, "{route}");
        assert_eq!(
            (request(&basic("nobody")).0, request("Bearer cm9vdA.9999999999999.AAAA").0),
            (401, 401),
            "{route}"
        );
        let (status, answer) = request(&basic("ana"));
        match &*route {
            "GET /api/v1/topics" | "GET /api/v1/groups" | "GET /api/v1/queries" => {
                assert_eq!(answer, "[]")
            }
            _ if route.starts_with("DELETE /api/v1/queries/") => {
                assert!(answer.contains("no query"))
            }
            "GET /api/v1/users" | "POST /api/v1/login" => {
                assert!(answer.contains("ana") && !answer.contains("root"))
            }
            "GET /api/v1/views" => {
                assert!(answer.contains("\"topics\":0") && answer.contains("\"settings\":{}"))
            }
            _ => assert!(
                status == 403 || answer.contains("no topic named"),
                "{route}: {status} {answer}"
            ),
        }
    }
}

#[test]
fn who_can_consume_a_topic_can_query_it_and_its_expansion_and_nobody_else() {
    let mut server = furnished();
    server.run("acl add ana read --table e.t");
    server.run("acl add t read --topic t");
    server.user = Some("ana");
    assert!(server.failure(&["sql", "SELECT id FROM e.t"]).contains("not allowed to read topic"));
    assert!(server.sql("SELECT table_name FROM information_schema.tables WHERE table_schema = 'kafka_topics'").is_empty());
    server.user = Some("t");
    assert_eq!(server.sql("SELECT id FROM e.t JOIN kafka_topics.t k USING (_offset)"), ["8"]);
    for change in [
        "DROP TABLE e.t",
        "DROP TABLE kafka_topics.t",
        "CREATE TABLE mine (a INT)",
        "CREATE SCHEMA mine",
        "INSERT INTO e.t (id) VALUES (1)",
        "DROP SCHEMA e CASCADE",
    ] {
        assert!(server.failure(&["sql", change]).contains("not allowed"), "{change}");
    }
    // The rule outlives the expansion and the topic.
    server.user = Some("root");
    server.run("topic delete t");
    server.user = Some("ana");
    assert!(server.failure(&["sql", "SELECT id FROM e.t"]).contains("not allowed"));
}

#[test]
fn ordinary_tables_have_grants_of_their_own() {
    let mut server = furnished();
    server.run("acl add ana create,write --table mine. --prefixed");
    server.user = Some("ana");
    for change in
        ["CREATE SCHEMA mine", "CREATE TABLE mine.a (n INT)", "INSERT INTO mine.a VALUES (1)"]
    {
        server.sql(change);
    }
    assert!(
        server
            .failure(&["sql", "SELECT count(*) FROM mine.a"])
            .contains("not allowed to read table")
    );
    server.user = Some("root");
    server.run("acl add ana read --table mine.a");
    server.crash();
    server.user = Some("ana");
    assert_eq!(server.sql("SELECT n FROM mine.a"), ["1"]);
}

#[test]
fn a_password_is_not_stored_and_changing_it_ends_its_tokens() {
    let mut server = furnished();
    let session: Value = serde_json::from_str(
        &server.http("POST /api/v1/login", &[("authorization", &basic("ana"))], "").1,
    )
    .unwrap();
    let token = format!("Bearer {}", session["token"].as_str().unwrap());
    server.crash();
    assert_eq!(server.http("GET /api/v1/topics", &[("authorization", &token)], "").0, 200);
    server.user = Some("ana");
    server.pipe(&["user", "password", "ana"], "another");
    for login in [token, basic("ana")] {
        assert_eq!(server.http("GET /api/v1/topics", &[("authorization", &login)], "").0, 401);
    }
    for name in ["catalog", "catalog.copy"] {
        let path = server.directory.join(name);
        let stored = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        assert!(
            stored.contains("ana") && !stored.contains("secret of") && !stored.contains("another")
        );
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
    }
}

#[test]
fn a_secured_server_always_has_an_admin_after_its_first() {
    let mut server = Server::with(&["--shards", "1", "--require-auth"]);
    let create = |server: &Server, host, admin| {
        let user = json!({ "name": "other", "password": "p", "admin": admin });
        server.http("POST /api/v1/users", &[("host", host)], &user.to_string()).0
    };
    assert!(server.failure(&["topic", "list"]).contains("stoa user create"));
    assert_eq!(
        (create(&server, "localhost", false), create(&server, "rebound.example", true)),
        (400, 403)
    );
    server.create_user("root --admin");
    assert_eq!(create(&server, "localhost", true), 401);
    server.user = Some("root");
    assert!(server.failure(&["user", "delete", "root"]).contains("last admin"));
}

#[test]
fn a_request_that_began_before_its_user_was_deleted_is_refused() {
    let server = Server::secured();
    server.create_user("boss --admin");
    let (mut client, body) =
        (Raw::connect(&server.url["http://".len()..]).0, r#"{"name": "heir", "password": "p"}"#);
    let head = format!(
        "authorization: {}\r\ncontent-type: application/json\r\ncontent-length: {}",
        basic("boss"),
        body.len()
    );
    write!(
        client,
        "POST /api/v1/users HTTP/1.1\r\nexpect: 100-continue\r\nconnection: close\r\n{head}\r\n\r\n"
    )
    .unwrap();
    client.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    server.run("user delete boss");
    client.write_all(body.as_bytes()).unwrap();
    assert!(std::io::read_to_string(client).unwrap().starts_with("HTTP/1.1 403"));
}

#[test]
fn another_sites_page_is_refused() {
    let server = Server::with(&["--shards", "1", "--http-host", "stoa.example"]);
    let status = |headers: &[_]| server.http("GET /api/v1/topics", headers, "").0;
    for origin in ["http://page.example", "null", "http://127.0.0.1:1"] {
        assert_eq!(status(&[("origin", origin)]), 403);
    }
    assert_eq!(status(&[("origin", &server.url)]), 200);
    let hosts =
        ["rebound.example", "STOA.example:80", "stoa", "[::1]:1", "stoa.prod.svc.cluster.local"];
    assert_eq!(hosts.map(|host| status(&[("host", host)])), [403, 200, 200, 200, 200]);
    assert_eq!(server.http("GET /ready", &[("host", "probe.example")], "").0, 200);
}

fn token(server: &Server, user: &str) -> String {
    let (_, session) = server.http("POST /api/v1/login", &[("authorization", &basic(user))], "");
    format!(
        "Bearer {}",
        serde_json::from_str::<Value>(&session).unwrap()["token"].as_str().unwrap()
    )
}

#[test]
fn a_token_buys_no_lasting_access() {
    let server = furnished();
    server.run("acl add t read --topic t --deny");
    let rule = |deny| json!([{ "user": "t", "resource": "topic", "name": "t", "operation": "read", "deny": deny }]);
    let new_password = json!({ "password": password("ana") });
    for (user, route, body) in [
        ("ana", "POST /api/v1/users/ana/keys", json!({})),
        ("ana", "PATCH /api/v1/users/ana", new_password.clone()),
        ("root", "POST /api/v1/users/ana/keys", json!({})),
        ("root", "PATCH /api/v1/users/ana", new_password),
        ("root", "POST /api/v1/users", json!({ "name": "mine", "password": "p", "admin": true })),
        ("root", "POST /api/v1/acls", rule(false)),
        ("root", "POST /api/v1/acls/remove", rule(true)),
    ] {
        let request =
            |login: String| server.http(route, &[("authorization", &login)], &body.to_string());
        let (status, answer) = request(token(&server, user));
        assert!(status == 403 && answer.contains("send the password"), "{route}: {answer}");
        assert!(request(basic(user)).0 < 300, "{route}");
    }
    let root = token(&server, "root");
    let request =
        |route, body: Value| server.http(route, &[("authorization", &root)], &body.to_string());
    assert_eq!(
        [
            request("POST /api/v1/acls", rule(true)).0,
            request("POST /api/v1/acls/remove", rule(false)).0
        ],
        [200; 2]
    );
    assert!(request("POST /api/v1/login", json!({})).1.contains(r#""token":null"#));
}

#[test]
fn logging_out_ends_that_token_for_good_and_no_other() {
    let mut server = furnished();
    let [ended, other] = [(); 2].map(|()| token(&server, "ana"));
    assert_eq!(server.http("POST /api/v1/logout", &[("authorization", &ended)], "").0, 200);
    for _ in 0..2 {
        let status =
            |login: &str| server.http("GET /api/v1/topics", &[("authorization", login)], "").0;
        assert_eq!(
            [status(&ended), status(&other), status(&token(&server, "ana"))],
            [401, 200, 200]
        );
        server.crash();
    }
}

#[test]
fn a_request_that_was_let_in_with_an_old_password_cannot_undo_its_change() {
    use std::io::{BufRead, BufReader, Write};

    let server = furnished();
    let (login, body) = (basic("ana"), r#"{"password": "stolen"}"#);
    let mut socket =
        std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "PATCH /api/v1/users/ana HTTP/1.1\r\nHost: localhost\r\nAuthorization: {login}\r\n\
         Content-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    socket.write_all(head.as_bytes()).unwrap();
    let lines = BufReader::new(socket.try_clone().unwrap()).lines().map(Result::unwrap);
    let mut statuses = lines.filter(|line| line.starts_with("HTTP/"));
    assert_eq!(statuses.next().unwrap(), "HTTP/1.1 100 Continue");
    let change = r#"{"password": "safe"}"#;
    assert_eq!(server.http("PATCH /api/v1/users/ana", &[("authorization", &login)], change).0, 200);
    socket.write_all(body.as_bytes()).unwrap();
    assert_eq!(statuses.next().unwrap(), "HTTP/1.1 403 Forbidden");
}
