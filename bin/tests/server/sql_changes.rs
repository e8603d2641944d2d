//! SQL views, ALTER TABLE and CREATE OR REPLACE.

use crate::harness::Server;

#[test]
fn a_sql_view_keeps_its_columns_and_follows_its_tables_rows() {
    let mut server = Server::start();
    server.sql("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS a, 'x' AS b; CREATE VIEW s.v (n) AS SELECT * FROM s.t");
    server.sql("CREATE VIEW w AS SELECT n * 2 AS twice FROM s.v WHERE b <> ''; ALTER TABLE s.t ADD COLUMN c INT; INSERT INTO s.t VALUES (2, 'y', 3)");
    server.crash();
    assert_eq!(server.sql("SELECT * FROM s.v ORDER BY n"), ["1,x", "2,y"]);
    assert_eq!(server.sql("SELECT max(twice), (SELECT count(*) FROM s.v) FROM w"), ["4,2"]);
    assert!(
        server
            .failure(&["sql", "CREATE OR REPLACE VIEW s.v AS SELECT * FROM w"])
            .contains("uses itself")
    );
    assert!(
        server
            .failure(&["sql", "CREATE TABLE w (a INT)"])
            .contains("SQL view public.w already exists")
    );

    server.sql("CREATE OR REPLACE TABLE s.t AS SELECT 0.5 AS a, b FROM s.t");
    assert!(server.failure(&["sql", "SELECT * FROM w"]).contains("CREATE OR REPLACE VIEW"));
    server.sql("CREATE OR REPLACE VIEW s.v AS SELECT 7 AS n, b FROM s.t; DROP TABLE s.t");
    assert!(server.failure(&["sql", "DROP SCHEMA s"]).contains("CASCADE"));
    server.sql("DROP SCHEMA s CASCADE; DROP VIEW w; DROP VIEW IF EXISTS w");
    assert_eq!(server.sql("SELECT count(*) FROM information_schema.tables WHERE table_schema <> 'information_schema'"), ["0"]);
}

#[test]
fn neither_a_sql_view_nor_a_new_name_opens_a_topic_to_who_cannot_read_it() {
    let mut server = Server::secured();
    server.create_user("ann");
    server.run("topic create pay --partitions 1");
    server.pipe(&["expansion", "create", "pay", "--into", "e", "--columns", "n INT"], "");
    server.pipe(&["produce", "pay"], r#"{"n": 7}"#);
    server.sql(
        "CREATE VIEW v AS SELECT count(*) FROM kafka_topics.pay; ALTER TABLE e RENAME TO renamed",
    );
    server.run("acl add ann all --table public. --prefixed");
    server.user = Some("ann");
    for query in [
        "SELECT * FROM v",
        "SELECT n FROM renamed",
        "ALTER TABLE renamed RENAME TO mine",
        "ALTER TABLE renamed DROP COLUMN n",
    ] {
        assert!(server.failure(&["sql", query]).contains("pay"), "{query}");
    }
    server.user = Some("root");
    server.run("acl add ann read --topic pay");
    server.user = Some("ann");
    assert_eq!(server.sql("SELECT * FROM v, (SELECT n FROM renamed)"), ["1,7"]);
}

#[test]
fn columns_are_added_dropped_and_renamed_over_sealed_and_unsealed_rows() {
    let mut server = Server::start();
    server.sql("CREATE TABLE t (a INT, b VARCHAR); INSERT INTO t VALUES (1, 'old')");
    server.run("table maintain t");
    server.sql("INSERT INTO t VALUES (2, 'older'); ALTER TABLE t DROP COLUMN b, ADD COLUMN b INT; ALTER TABLE t RENAME COLUMN a TO c");
    server.sql("ALTER TABLE t ADD COLUMN a INT; INSERT INTO t VALUES (3, 4, 5); ALTER TABLE t RENAME TO u; ALTER TABLE IF EXISTS t RENAME TO v");
    assert!(
        server
            .failure(&["sql", "ALTER TABLE u ADD COLUMN d INT, ADD COLUMN c INT"])
            .contains("already exists")
    );
    server.crash();
    assert_eq!(server.sql("SELECT * FROM u ORDER BY c"), ["1,,", "2,,", "3,4,5"]);
    server.run("table maintain u");
    assert_eq!(server.sql("SELECT c FROM u WHERE c = 1 OR a = 5 ORDER BY c"), ["1", "3"]);
}

#[test]
fn an_expansion_follows_its_table_through_new_names() {
    let server = Server::start();
    server.run("topic create t --partitions 1");
    server.pipe(&["expansion", "create", "t", "--into", "e", "--columns", "a INT, b INT"], "");
    server.sql("ALTER TABLE e RENAME TO f; ALTER TABLE f RENAME COLUMN a TO c; ALTER TABLE f DROP COLUMN b");
    server.pipe(&["produce", "t"], r#"{"a": 1, "b": 2}"#);
    assert_eq!(server.sql("SELECT c, _excess[1] FROM f"), ["1,b"]);
    for refused in [
        "ALTER TABLE f DROP COLUMN _offset",
        "ALTER TABLE f RENAME COLUMN _error TO x",
        "CREATE OR REPLACE TABLE f (a INT)",
        "ALTER TABLE kafka_topics.t ADD COLUMN a INT",
    ] {
        assert!(server.failure(&["sql", refused]).contains("topic"), "{refused}");
    }
}

#[test]
fn a_time_zone_lasts_for_the_script_and_not_for_a_bare_request() {
    let server = Server::start();
    server.sql("CREATE TABLE t (at TIMESTAMP)");
    let script = "SET TIME ZONE 'america/new_york'; INSERT INTO t VALUES ('2026-12-11 21:00:00'); SELECT at, CAST(at AS DATE) FROM t";
    assert_eq!(server.sql(script).last().unwrap(), "2026-12-11T21:00:00-05:00,2026-12-11");
    assert_eq!(server.sql("SELECT at FROM t"), ["2026-12-12T02:00:00Z"]);
    let (status, message) =
        server.http("POST /api/v1/sql", &[], r#"{"query": "SET TIME ZONE 'Asia/Tokyo'"}"#);
    assert!(status == 400 && message.contains("time_zone"), "{message}");
}

#[test]
fn a_timestamp_with_an_offset_is_stored_as_that_instant_in_any_zone() {
    let server = Server::start();
    server.sql("CREATE TABLE t (at TIMESTAMP)");
    let insert = "INSERT INTO t VALUES (TIMESTAMP '2026-12-12 11:00:00+09:00'), ('2026-12-12 11:00:00'), (CAST('2026-12-12T02:00:00Z' AS TIMESTAMP))";
    server.pipe(&["sql", "--time-zone", "Asia/Tokyo", insert], "");
    assert_eq!(server.sql("SELECT at FROM t"), ["2026-12-12T02:00:00Z"; 3]);
}
