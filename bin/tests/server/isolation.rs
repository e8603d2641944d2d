//! What a statement can and cannot do to the server.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::{Server, eventually};
use crate::raw::{Raw, batch};

/// DataFusion cannot be interrupted inside this join.
const ENDLESS: &str = "SELECT sum(a.value % 7 * (b.value % 7)) FROM generate_series(1, 100000) a, generate_series(1, 100000000000) b";

/// Sends a statement, and reads no answer. Dropping the socket is the client's going away.
fn begin(server: &Server, query: &str) -> TcpStream {
    let (address, body) =
        (server.url.trim_start_matches("http://"), json!({ "query": query }).to_string());
    let mut socket = TcpStream::connect(address).unwrap();
    let head = format!(
        "POST /api/v1/sql HTTP/1.1\r\nhost: {address}\r\ncontent-type: application/json\r\ncontent-length: {}",
        body.len()
    );
    write!(socket, "{head}\r\n\r\n{body}").unwrap();
    socket
}

fn queries(server: &Server) -> Vec<Value> {
    serde_json::from_value(server.json("query list")).unwrap()
}

fn running(server: &Server) -> usize {
    queries(server).iter().filter(|query| query["state"] == "running").count()
}

/// The server's child processes that have not ended.
fn workers(server: &Server) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", server.process.id())).unwrap();
    let lists = threads
        .flatten()
        .filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
    lists
        .collect::<String>()
        .split_whitespace()
        .filter(|id| is_alive(id))
        .map(str::to_owned)
        .collect()
}

fn is_alive(id: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|line| !line.contains(") Z "))
}

#[test]
fn a_huge_query_gets_an_error_and_producers_carry_on() {
    let server = Server::with(&["--shards", "1", "--memory", "64MiB", "--spill-size", "20MiB"]);
    let mut client = Raw::with_topic(&server, "--partitions 1");
    let doublings: String = (0..40)
        .map(|n| format!(", t{} AS (SELECT * FROM t{n} UNION ALL SELECT * FROM t{n})", n + 1))
        .collect();
    let wide = "repeat('x', 250000 + value % 2)";
    let cases = [
        (
            "SELECT value FROM generate_series(1, 10000000000) ORDER BY value % 1000".to_owned(),
            "--spill-size",
        ),
        ("SELECT repeat('xy', 1000000000)".to_owned(), "more memory"),
        (
            format!(
                "SELECT {wide} AS a, {wide} || 'b' AS b, {wide} || 'c' AS c FROM generate_series(1, 8192)"
            ),
            "more memory",
        ),
        ("SELECT replace(repeat('a', 1000000), 'a', repeat('b', 1000))".to_owned(), "more memory"),
        (
            "SELECT array_agg(repeat('x', 1000) || value) FROM generate_series(1, 100000000)"
                .to_owned(),
            "more memory",
        ),
        (format!("SELECT 1{}", "+1".repeat(50_000)), "too deep"),
        (format!("WITH t0 AS (SELECT 1){doublings} SELECT * FROM t40"), "more memory"),
    ];
    for (query, advice) in cases {
        let message = server.failure(&["sql", &query]);
        assert!(message.contains(advice), "{query:.100}: {message}");
        assert_eq!(client.produce(0, &batch("v")).0, 0);
    }
    assert_eq!(server.sql(&format!("SELECT 1{} AS n", "+1".repeat(150))), ["151"]);
}

#[test]
fn an_endless_query_is_stopped_at_its_timeout() {
    let server = Server::with(&["--shards", "1", "--query-timeout", "1"]);
    assert!(server.failure(&["sql", ENDLESS]).contains("--query-timeout"));
    eventually(|| workers(&server).len() == 1);
}

#[test]
fn a_query_ends_with_its_client_and_a_worker_with_the_server() {
    let mut server = Server::start();
    let client = begin(&server, ENDLESS);
    eventually(|| running(&server) == 1 && workers(&server).len() == 2);
    drop(client);
    eventually(|| queries(&server).is_empty() && workers(&server).len() == 1);

    let _client = begin(&server, ENDLESS);
    eventually(|| running(&server) == 1 && workers(&server).len() == 2);
    let workers = workers(&server);
    let variables = std::fs::read_to_string(format!("/proc/{}/environ", workers[0])).unwrap();
    assert!(
        !variables.split('\0').any(|variable| variable.starts_with("PATH=")),
        "it has none of the server's variables"
    );
    server.crash();
    eventually(|| !workers.iter().any(|id| is_alive(id)));
}

#[test]
fn a_short_statement_does_not_wait_for_long_ones_that_have_every_turn() {
    let server = Server::with(&["--shards", "1", "--memory", "256MiB"]);
    let _clients: Vec<_> = (0..6)
        .map(|_| begin(&server, "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)"))
        .collect();
    eventually(|| queries(&server).len() == 6 && running(&server) == 4);
    assert_eq!(server.sql("SELECT 1"), ["1"]);
    server.sql("CREATE TABLE t AS SELECT 1 AS n");
    assert_eq!(server.sql("INSERT INTO t VALUES (2)"), ["1"]);
    assert_eq!(queries(&server).len(), 6);
}

#[test]
fn a_user_lists_and_cancels_only_their_own_queries_and_an_admin_all() {
    let mut server = Server::secured();
    server.create_user("ann");
    server.create_user("bob");
    server.user = Some("ann");
    let mut query = server.command(&["sql", ENDLESS]).spawn().unwrap();
    eventually(|| running(&server) == 1);
    let listed = queries(&server).remove(0);
    assert_eq!((&listed["user"], &listed["query"]), (&json!("ann"), &json!(ENDLESS)));

    server.user = Some("bob");
    assert!(queries(&server).is_empty());
    assert!(server.failure(&["query", "cancel", &listed["id"].to_string()]).contains("no query"));
    server.user = Some("root");
    server.run(&format!("query cancel {}", listed["id"]));
    assert!(
        std::io::read_to_string(query.stderr.take().unwrap()).unwrap().contains("was cancelled")
    );
    assert!(!query.wait().unwrap().success());
}

#[test]
fn sorts_aggregates_windows_and_joins_of_more_than_the_share_spill() {
    let server = Server::with(&["--shards", "1", "--memory", "256MiB"]);
    server.sql("CREATE TABLE t AS SELECT value AS n, repeat(md5(CAST(value AS VARCHAR)), 12) AS pad FROM generate_series(1, 200000)");
    let cases = [
        (
            "SELECT count_if(pad < before), count(*) FROM (SELECT pad, lag(pad) OVER (ORDER BY pad) AS before FROM t)",
            "0,200000",
        ),
        ("SELECT count(*), sum(length(pad)) FROM (SELECT DISTINCT pad FROM t)", "200000,76800000"),
        (
            "SELECT min(total), count_if(tile = 4), sum(length(pad)) FROM (SELECT pad, sum(n) OVER () AS total, ntile(4) OVER (ORDER BY n) AS tile FROM t)",
            "20000100000,50000,76800000",
        ),
        (
            "SELECT sum(size), sum(length(pad)) FROM (SELECT pad, count(*) OVER (PARTITION BY n % 1000) AS size FROM t)",
            "40000000,76800000",
        ),
        ("SELECT count(*), sum(a.n - b.n) FROM t a JOIN t b ON a.pad = b.pad", "200000,0"),
        (
            "SELECT count(DISTINCT pad), count(DISTINCT n % 7), sum(n) FROM t",
            "200000,7,20000100000",
        ),
        ("SELECT length(pad) FROM (SELECT * FROM t ORDER BY n LIMIT 1 OFFSET 199999)", "384"),
        (
            "SELECT sum(n) FROM t WHERE nullif(pad, repeat(md5('1'), 12)) NOT IN (SELECT pad FROM t WHERE n > 3)",
            "5",
        ),
        (
            "SELECT count(*) FROM t WHERE pad NOT IN (SELECT CASE WHEN n > 3 THEN pad END FROM t)",
            "0",
        ),
    ];
    for (query, expected) in cases {
        assert_eq!(server.sql(query), [expected], "{query}");
    }
    assert_eq!(std::fs::read_dir(server.directory.join("spill")).unwrap().count(), 0);
}

#[test]
fn a_long_insert_that_fails_or_is_cut_off_by_a_crash_leaves_nothing() {
    let mut server = Server::with(&["--shards", "2", "--memory", "256MiB"]);
    server.sql("CREATE TABLE t AS SELECT 0 AS n");
    let rows =
        |last: u64| format!("SELECT 1000 / (value - 300000) AS n FROM generate_series(1, {last})");
    for statement in ["INSERT INTO t", "CREATE TABLE u AS", "CREATE OR REPLACE TABLE t AS"] {
        assert!(
            server.failure(&["sql", &format!("{statement} {}", rows(300_000))]).contains("zero")
        );
    }
    let endless = "SELECT value AS n FROM generate_series(1, 1000000000000)";
    let _clients = ["INSERT INTO t", "CREATE OR REPLACE TABLE t AS"]
        .map(|start| begin(&server, &format!("{start} {endless}")));
    eventually(|| {
        queries(&server)
            .iter()
            .filter(|query| query["written_rows"].as_u64() > Some(300_000))
            .count()
            == 2
    });
    let state = "SELECT count(*), (SELECT count(*) FROM information_schema.tables WHERE table_type = 'BASE TABLE') FROM t";
    assert_eq!(server.sql(state), ["1,1"]);
    server.crash();
    assert_eq!(server.sql(state), ["1,1"]);

    assert_eq!(server.sql(&format!("INSERT INTO t {}", rows(299_999))), ["299999"]);
    server.crash();
    assert_eq!(server.sql(state), ["300000,1"]);
}
