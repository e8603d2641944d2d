use crate::harness::Server;
use crate::raw::{Raw, batch};

fn expand(server: &Server, columns: &str, options: &[&str]) {
    server.pipe(
        &[&["expansion", "create", "t", "--into", "shop.e", "--columns", columns], options]
            .concat(),
        "",
    );
}

#[test]
fn a_query_sees_every_event_that_was_acknowledged_before_it() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    expand(&server, "n INT", &[]);
    for n in 1..=20 {
        client.produce(0, &batch(&format!(r#"{{"n": {n}, "l": [0, {{"x": "deep"}}]}}"#)));
        let query = "SELECT count(*), max(json_get(value, 'l[1].x')), (SELECT max(n) FROM shop.e) FROM kafka_topics.t";
        assert_eq!(server.sql(query), [format!("{n},deep,{n}")]);
        if n % 7 == 0 {
            server.run("topic maintain t");
        }
    }
}

#[test]
fn ordinary_tables_keep_every_type_through_sealing_and_a_crash() {
    let mut server = Server::with(&["--shards", "2"]);
    let create = "CREATE SCHEMA s; CREATE TABLE s.a (b BOOLEAN, d DECIMAL(5, 2), at TIMESTAMP(3), day DATE, l INT[], r STRUCT<x VARCHAR>, m MAP(VARCHAR, INT))";
    let insert = "INSERT INTO s.a VALUES (true, 1.5, '2026-03-04T10:00:00Z', '2026-03-04', [1, NULL], {x: 'y'}, MAP {'k': 1}); INSERT INTO s.a (b) VALUES (false)";
    server.pipe(&["sql"], &format!("{create}; {insert}; CREATE TABLE copy AS SELECT * FROM s.a;"));
    let expected = [
        "false,,,,,,",
        r#"true,1.50,2026-03-04T10:00:00Z,2026-03-04,"[1,null]","{""x"":""y""}","{""k"":1}""#,
    ];
    assert_eq!(server.sql("SELECT * FROM copy ORDER BY b"), expected);
    server.run("table maintain s.a");
    server.crash();
    assert_eq!(server.sql("SELECT * FROM s.a ORDER BY b"), expected);
    assert!(server.failure(&["sql", "DROP SCHEMA s"]).contains("CASCADE"));
    server.sql("DROP SCHEMA s CASCADE; DROP TABLE IF EXISTS s.a");
    assert_eq!(
        server.sql(
            "SELECT table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE'"
        ),
        ["copy"]
    );
}

#[test]
fn sql_deletes_a_topic_but_cannot_make_or_write_one_or_touch_a_file() {
    let server = Server::start();
    server.run("topic create Orders.v1 --partitions 1");
    let file = server.directory.join("out.csv").display().to_string();
    let refused = [
        "CREATE TABLE kafka_topics.x (a INT)".to_owned(),
        "INSERT INTO kafka_topics.\"Orders.v1\" SELECT * FROM kafka_topics.\"Orders.v1\""
            .to_owned(),
        format!("COPY (SELECT 1) TO '{file}'"),
        format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{file}'"),
        format!("CREATE EXTERNAL TABLE x STORED AS CSV LOCATION '{file}'"),
        format!("SELECT * FROM '{}'", server.directory.join("catalog").display()),
        "SET datafusion.execution.batch_size = 1".to_owned(),
    ];
    refused
        .iter()
        .for_each(|statement| assert!(server.failure(&["sql", statement]).starts_with("stoa: ")));
    assert!(!std::path::Path::new(&file).exists());
    server.sql("DROP TABLE kafka_topics.\"Orders.v1\"");
    assert_eq!(server.json("topic list"), serde_json::json!([]));
}

#[test]
fn filters_skip_files_and_pages() {
    let server = Server::start();
    server.sql("CREATE TABLE n (n BIGINT)");
    for first in [0, 100_000] {
        server.sql(&format!(
            "INSERT INTO n SELECT value FROM generate_series({first}, {first} + 99999) ORDER BY 1"
        ));
        server.run("table maintain n");
    }
    assert_eq!(server.sql("SELECT count(*), min(n) FROM n WHERE n >= 199990"), ["10,199990"]);
    let plan = server.sql("EXPLAIN ANALYZE SELECT * FROM n WHERE n >= 199990").join("\n");
    let read = plan.split("ScanExec").nth(1).unwrap().split("output_rows=").nth(1).unwrap();
    assert!(read.starts_with("1.70 K"), "only the last page is read: {plan}");
    assert!(
        !server.sql("EXPLAIN SELECT count(*) FROM n").join("\n").contains("ScanExec"),
        "the manifest has the count"
    );
}

#[test]
fn an_expansion_changes_live_and_its_table_outlasts_it() {
    let server = Server::with(&["--shards", "2"]);
    server.run("topic create t --partitions 3");
    let produce = |line: &str| server.pipe(&["produce", "t"], line);
    produce(r#"{"id": 0, "userName": "before"}"#);
    expand(
        &server,
        "id BIGINT, o STRUCT(a INT, b STRUCT(c DATE))",
        &["--flatten", "--delimiter", "_"],
    );
    produce(r#"{"id": 1, "o": {"a": 1.5, "b": {"c": "2026-03-04"}}, "userName": "x"}"#);
    assert_eq!(
        server.sql("SELECT id, o_a, o_b_c, _excess[1], _error, _value IS NULL FROM shop.e"),
        ["1,,2026-03-04,userName,o.a: 1.5 is not a whole number,false"]
    );
    server.run("topic maintain t");

    server.pipe(&["expansion", "add-columns", "t", "userName VARCHAR"], "");
    server.run("expansion drop-columns t o_a,o_b_c");
    produce(r#"{"id": 2, "userName": "y"}"#);
    server.run("expansion drop t");
    produce(r#"{"id": 3}"#);
    server.run("topic delete t");
    assert_eq!(server.sql("SELECT id, \"userName\" FROM shop.e ORDER BY id"), ["1,", "2,y"]);
    assert!(server.failure(&["sql", "SELECT o_a FROM shop.e"]).contains("o_a"));
}

#[test]
fn inferred_columns_are_backfilled_from_sealed_and_unsealed_events() {
    let server = Server::with(&["--shards", "2"]);
    server.run("topic create t --partitions 3");
    let lines: String =
        (0..3000).map(|n| format!("{n}|{{\"n\": {n}, \"at\": \"2026-03-04 10:00\"}}\n")).collect();
    for step in [
        "topic maintain t",
        "expansion create t --into e --infer --backfill --copy-source",
        "expansion show t",
    ] {
        server.pipe(&["produce", "t", "--key-separator", "|"], &lines);
        server.run(step);
    }
    let query = "SELECT count(*), count(DISTINCT _partition * 10000 + _offset), sum(n), min(at), count(_value), count(_error) FROM e";
    assert_eq!(server.sql(query), ["9000,9000,13495500,2026-03-04T10:00:00Z,9000,0"]);
}

#[test]
fn a_script_is_split_without_changing_its_text() {
    let server = Server::start();
    let script = "SELECT 'é;\n' = concat('é;', chr(10)) AS a; -- a comment; with a semicolon\nSELECT E'C:\\\\new' AS b, replace('aXa', 'a', 'b') AS c";
    assert_eq!(server.pipe(&["sql", "--format", "csv"], script), "a\ntrue\nb,c\nC:\\new,bXb\n");
}

#[test]
fn json_output_tells_nan_from_null() {
    let query = "SELECT 'NaN'::double AS a, ['-inf'::real, 0.1::real, NULL] AS b";
    assert_eq!(
        Server::start().pipe(&["sql", query, "--format", "json"], ""),
        "{\"a\":\"NaN\",\"b\":[\"-Infinity\",0.1,null]}\n"
    );
}

#[test]
fn a_column_of_any_type_can_have_a_name_that_topics_use() {
    let server = Server::start();
    for (number, kind) in
        ["DOUBLE", "BOOLEAN", "VARCHAR", "BYTEA", "DECIMAL(30, 2)", "BIGINT"].iter().enumerate()
    {
        server.sql(&format!(
            "CREATE TABLE t{number} (_offset {kind}, _partition {kind}, value {kind})"
        ));
        server.sql(&format!("INSERT INTO t{number} VALUES ('1', '1', '1')"));
        server.run(&format!("table maintain t{number}"));
        assert_eq!(
            server.sql(&format!("SELECT count(_offset) FROM t{number} WHERE value IS NOT NULL")),
            ["1"]
        );
    }
}

#[test]
fn an_event_is_found_by_its_key_without_reading_the_others() {
    let server = Server::start();
    server.run("topic create t --partitions 2");
    for file in 0..3 {
        let lines: String = (0..3000).map(|n| format!("k{}|{file}\n", 2999 * file + n)).collect();
        server.pipe(&["produce", "t", "--key-separator", "|"], &lines);
        server.run("topic maintain t");
    }
    for (filter, values) in [
        ("key = 'k2999'", "0 1"),
        ("text(key) IN ('k0', 'k8997', 'none')", "0 2"),
        ("key = 'none'", ""),
    ] {
        let query = format!("SELECT text(value) FROM kafka_topics.t WHERE {filter} ORDER BY 1");
        assert_eq!(server.sql(&query).join(" "), values);
        let plan = server.sql(&format!("EXPLAIN ANALYZE {query}")).join("\n");
        let read = plan.split("ScanExec").nth(1).unwrap().split("output_rows=").nth(1).unwrap();
        assert!(
            read.starts_with(if values.is_empty() { "0" } else { "2" })
                && !read[1..].starts_with(|next: char| next.is_ascii_digit() || next == '.'),
            "{plan}"
        );
    }
}

#[test]
fn everyday_statements_work_as_they_are_written() {
    let server = Server::start();
    server.sql(r#"CREATE TABLE t AS SELECT 1 AS "userId", [{'sku': 'a', 'unitPrice': 2}, {'sku': 'b', 'unitPrice': 3}] AS items, X'ff78' AS value"#);
    let long_list = (0..100_000).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    let cases = [
        ("SELECT userId, t.items[1].sku, items[2].unitPrice FROM t WHERE t.USERID = 1", "1,a,3"),
        ("SELECT sum(i.unitPrice), max(i.sku) FROM t CROSS JOIN unnest(t.items) AS u(i)", "5,b"),
        ("SELECT value LIKE '%x%', value LIKE X'ff25', value ~ 'y' FROM t", "true,true,false"),
        (
            r#"SELECT CAST('{"a": {"b": [1, 2]}}' AS BYTEA) -> 'a' ->> 'b', items -> 0 ->> 'sku' FROM t"#,
            "\"[1, 2]\",a",
        ),
        (
            "SELECT cast(to_timestamp_millis(1797040800000) AT TIME ZONE 'America/New_York' AS date)",
            "2026-12-11",
        ),
        (
            "SELECT sum(DISTINCT value / 2) OVER (ORDER BY value ROWS 2 PRECEDING) FROM generate_series(1, 5) ORDER BY value DESC",
            "3",
        ),
        (&format!("SELECT count(*) FROM t WHERE userId IN ({long_list})"), "1"),
    ];
    for (query, expected) in cases {
        assert_eq!(server.pipe(&["sql", "--format", "csv"], query).lines().nth(1), Some(expected));
    }
}

#[test]
fn no_error_shows_a_structure_or_recommends_a_setting() {
    let server = Server::start();
    server.sql(r#"CREATE TABLE t AS SELECT 'x' AS "aB", 'y' AS "Ab", [1] AS l, now() AS at"#);
    let cases = [
        ("SELECT ab FROM t", r#"there is no column ab; there are "aB", "Ab", l, at"#),
        ("SELECT sum(\"aB\") FROM t", "there is no function sum(VARCHAR); cast its arguments"),
        (
            "SELECT l + at FROM t",
            "Cannot coerce arithmetic expression BIGINT[] + TIMESTAMP to valid types",
        ),
        (
            "SELECT CAST(at AS DATE) > 2026-01-31 FROM t",
            "a date needs quotes and dashes, as in '2026-01-31'",
        ),
        ("SELECT CAST(20260131 AS DATE)", "a date needs quotes and dashes, as in '2026-01-31'"),
        (
            "SELECT b.name FROM (SELECT X'00' AS b)",
            "bytes have no fields; for JSON, write value ->> 'name'",
        ),
        ("SELECT CAST('Int64' AS INT)", "cannot read 'Int64' as INT"),
        (
            "SELECT l, count(*) FROM t",
            "the column \"t.l\" in SELECT must be in GROUP BY, or inside an aggregate",
        ),
        ("SELECT 'a' COLLATE \"C\"", "this kind of expression (Collate) is not supported"),
        (
            "SELECT * FROM t, LATERAL (SELECT l LIMIT 1) x",
            "a subquery is not supported in this place or form; write it as a join",
        ),
        (
            "SELECT sum(value) FROM generate_series(9007199254740993, 9007199254742242)",
            "overflow: a sum is out of range for BIGINT; cast its values to DECIMAL(38, 0)",
        ),
    ];
    for (query, expected) in cases {
        assert_eq!(server.failure(&["sql", query]), format!("stoa: {expected}\n"));
    }
}

#[test]
fn what_would_silently_mean_something_else_is_refused() {
    let server = Server::start();
    server.sql("CREATE TABLE t (id INT)");
    for (statement, cause) in [
        ("DELETE FROM t WHERE id = 1 /*! OR id = 2 */", "begins with /*!"),
        (
            "SELECT sum(INTERVAL '1000000 hours') FROM generate_series(1, 3)",
            "a sum is out of range",
        ),
        (
            "SELECT sum(arrow_cast(value << 61, 'Duration(ns)')) FROM generate_series(1, 3)",
            "a sum is out of range",
        ),
        ("CREATE TABLE child (x INT) INHERITS (t)", "INHERITS"),
    ] {
        assert!(server.failure(&["sql", statement]).contains(cause), "{statement}");
    }
    assert_eq!(server.sql("SELECT '/*!' /* ! */"), ["/*!"]);
}

#[test]
fn a_script_whose_output_is_closed_says_what_did_not_run() {
    let server = Server::start();
    for (script, succeeds) in [("SELECT 1", true), ("SELECT 1; CREATE TABLE t (id INT)", false)] {
        let (_, unread) = std::io::pipe().unwrap();
        let output = server.command(&["sql", script]).stdout(unread).output().unwrap();
        assert_eq!(output.status.success(), succeeds);
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("did not run"), !succeeds);
    }
}
