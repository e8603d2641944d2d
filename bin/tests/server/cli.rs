use std::process::Command;

use serde_json::json;

use crate::harness::{Server, serve};

#[test]
fn lines_go_in_and_come_out_byte_for_byte_and_in_order() {
    let server = Server::with(&["--shards", "2"]);
    server.run("topic create t --partitions 4");
    let mut lines = b"not \xff text\n\n".to_vec();
    (0..30_000).for_each(|number| lines.extend(format!("{number:0100}\n").bytes()));
    assert!(server.output(&["produce", "t"], &lines).status.success());
    assert!(server.output(&["consume", "t"], b"").stdout == lines);
    assert_eq!(server.run("consume t --from 2 --count 1"), format!("{:0100}\n", 0));
}

/// The partitions are those that Kafka's Java client picks.
#[test]
fn a_key_goes_where_kafkas_client_would_put_it() {
    let server = Server::start();
    server.run("topic create t --partitions 1000");
    server.pipe(&["produce", "t", "--key-separator", ":"], "a:\nabcd:\nlonger key:\n");
    assert_eq!(
        server.sql("SELECT _partition FROM kafka_topics.t ORDER BY key"),
        ["524", "100", "490"]
    );
}

#[test]
fn a_groups_lag_follows_its_reset_offsets() {
    let server = Server::with(&["--shards", "2"]);
    server.run("topic create t --partitions 2");
    server.pipe(&["produce", "t", "--partition", "1"], "a\nb\nc\n");
    let lags = ["earliest", "2", "latest", "2000-01-01T00:00:00Z"]
        .map(|to| server.json(&format!("group reset a/b%?c --topic t --to {to}"))["lag"].clone());
    assert_eq!(lags, [3, 1, 0, 3]);
    assert_eq!(
        server.json("group list"),
        json!([{ "name": "a/b%?c", "protocol": "classic", "state": "Empty", "member_count": 0, "lag": 3 }])
    );
    assert!(server.run("group describe a/b%?c").contains("lag 3"));
    server.run("group delete a/b%?c");
    assert!(server.failure(&["group", "describe", "a/b%?c"]).contains("no group named"));
}

#[test]
fn a_failure_is_one_clear_line() {
    let server = Server::start();
    server.run("topic create t --partitions 1");
    let cases: [(&[&str], &str); 8] = [
        (&["topic", "create", "t", "--partitions", "1"], "already exists"),
        (&["topic", "describe", "../groups"], "no topic named"),
        (&["topic", "set", "t", "retention.ms=soon"], "whole number"),
        (&["topic", "list", "--view", "other"], "no view named"),
        (&["produce", "missing"], "no topic named"),
        (&["sql", "SELECT * FROM t"], "did you mean kafka_topics.t"),
        (&["expansion", "create", "t", "--into", "e", "--infer"], "give the columns"),
        (&["expansion", "create", "t", "--into", "e", "--columns", "id"], "are written like"),
    ];
    for (arguments, advice) in cases {
        let message = server.failure(arguments);
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn a_backfill_is_refused_where_it_would_repeat_rows() {
    let server = Server::start();
    let fill = || {
        server.run("topic create t --partitions 1");
        server.pipe(&["produce", "t"], "{\"id\": 1}\n");
    };
    let create = ["expansion", "create", "t", "--into", "ids", "--infer", "--backfill"];
    fill();
    server.pipe(&create, "");
    server.run("expansion drop t");
    assert!(server.failure(&create).contains("would repeat"));
    server.sql("DROP TABLE ids");
    server.pipe(&create, "");
    // A new topic of that name has other events.
    server.run("topic delete t");
    fill();
    server.pipe(&create, "");
    assert_eq!(server.pipe(&["sql", "--json", "SELECT count(*) AS n FROM ids"], ""), "{\"n\":2}\n");
}

#[test]
fn a_read_says_that_it_is_at_the_end_with_the_last_events() {
    let server = Server::start();
    server.run("topic create t --partitions 1");
    server.pipe(&["produce", "t"], &format!("{}\n", "x".repeat(900_000)).repeat(6));
    let at_end = [0, 5].map(|offset| {
        let (body, kind) =
            (json!({ "from": { "0": offset } }), ("content-type", "application/json"));
        let (_, answer) = server.http("POST /api/v1/topics/t/read", &[kind], &body.to_string());
        answer.contains("\"at_end\":true")
    });
    assert_eq!(at_end, [false, true]);
}

#[test]
fn a_flag_or_a_variable_that_would_be_ignored_is_refused() {
    let refusal =
        |command: &mut Command| String::from_utf8(command.output().unwrap().stderr).unwrap();
    let directory = tempfile::tempdir().unwrap();
    assert!(
        refusal(serve(directory.path()).args(["--view", "staging"])).contains("--view is only for")
    );
    let mut list = Command::new(env!("CARGO_BIN_EXE_stoa"));
    assert!(
        refusal(list.args(["topic", "list"]).env("STOA_VEIW", "x")).contains("mean STOA_VIEW?")
    );
}
