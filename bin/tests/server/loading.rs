//! `stoa table load`.

use crate::harness::Server;

const COLUMNS: &str = "id INT, name VARCHAR, price DECIMAL(10, 2), day DATE";
const ROWS: [&str; 2] = ["1,\"Müller, A\",1234.50,2026-03-25", "2,NA,,2026-01-02"];

/// What the command printed, or its error.
fn load(server: &Server, table: &str, file: &[u8], options: &[&str]) -> Result<String, String> {
    let output = server.output(&[&["table", "load", table, "-"], options].concat(), file);
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn a_table_is_the_same_however_its_file_was_saved() {
    let server = Server::start();
    let clean = "id,name,price,day\n1,\"Müller, A\",1234.50,2026-03-25\n2,NA,,2026-01-02\n";
    let wide: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [&[u8]; 11] = [
        clean.as_bytes(),
        &wide,
        "\u{feff}ID;Name;Price;Day\r\n1;Müller, A;1.234,50;25.03.2026\r\n2;NA;;02.01.2026".as_bytes(),
        "sep=;\nid;name;price;day\n1;Müller, A;1 234,5;25/03/2026\n2;NA;NULL;02/01/2026\n".as_bytes(),
        "Sales report,,,,\n,,,,\nid,name,price,day,\n1,\"Müller, A\",\"1,234.50\",3/25/2026,\n\n2,NA,#N/A,1/2/2026,\n,,,,\n".as_bytes(),
        "day\tname\tid\tprice\r25-Mar-2026\tMüller, A\t1.0\t1.2345E+03\rJan 2, 2026\tNA\t2\t\r".as_bytes(),
        "id, name, price, day\n1, \"Müller, A\", 1234.50, 2026-03-25 00:00:00\n2, NA, , 2026/01/02\n".as_bytes(),
        "id,name,price,day\n1,\"Müller, A\",1234.5,2026-03-25\nid,name,price,day\n2,NA,,2026-01-02\n".as_bytes(),
        "{\"id\":1,\"name\":\"Müller, A\",\"price\":1234.5,\"day\":\"2026-03-25\"}\r\n\r\n{\"id\":2,\"name\":\"NA\",\"day\":\"2026-01-02\"}".as_bytes(),
        "[\n {\"id\": 1, \"name\": \"M\\u00fcller, A\",\n  \"price\": \"1234.50\", \"day\": \"2026-03-25\"},\n {\"ID\": 2, \"name\": \"NA\", \"price\": null, \"day\": \"2026-01-02\"}\n]".as_bytes(),
        b"id,name,price,day\n1,\"M\xfcller, A\",1234.50,2026-03-25\n2,NA,,2026-01-02\n",
    ];
    for (number, file) in files.into_iter().enumerate() {
        server.sql(&format!("CREATE OR REPLACE TABLE t ({COLUMNS})"));
        let options: &[_] = if number == 10 { &["--encoding", "windows-1252"] } else { &[] };
        assert!(
            load(&server, "t", file, options).unwrap().ends_with("Loaded 2 rows into public.t\n")
        );
        assert_eq!(server.sql("SELECT * FROM t ORDER BY id"), ROWS, "file {number}");
    }
}

#[test]
fn a_file_that_is_wrong_or_can_be_read_in_two_ways_names_its_line_and_loads_nothing() {
    let server = Server::start();
    server.sql(&format!("CREATE TABLE t ({COLUMNS})"));
    let cases: [(&[u8], &str); 15] = [
        (
            b"id,day\r\n1,2026-01-01\r\n\r\n2,01/02/2026\r\n",
            "line 4: day: \"01/02/2026\" can be read in two ways. Give --date-order",
        ),
        (b"id,day\n1,25/03/2026\n2,03/25/2026\n", "line 3: day: \"25/03/2026\" on line 2 and"),
        (b"id,day\n1,3/25/26\n", "line 2: day: \"3/25/26\" has a year of two digits"),
        (b"id,day\n1,46106\n", "line 2: day: 46106 is a number"),
        (
            b"id;price\n1;1.234\n",
            "line 2: price: \"1.234\" can be read in two ways. Give --decimal-mark",
        ),
        (b"id,price\n1,2\n2,59.975\n", "line 3: price: "),
        (b"id,name\n1,a\n2,\"b\n3,c\n", "line 3: a quote is opened there"),
        (b"id,name\n1,\"a\n2,\"b\"\n", "line 2: a quote is opened there"),
        (b"id,name\n1,a\n2,b,c\n3,d\n", "line 3: it has 3 cells"),
        (b"id,name\n1,M\xfcller\n", "line 2: it is not UTF-8"),
        (b"name,price\na,1\nTotal,1\n", "line 3: it looks like a row of totals"),
        (b"name,price\na,1\nTotal,1\n\nSource: us,\n", "totals. Give --skip-last 2"),
        (b"id,colour\n1,red\n", "line 1: the table has no column \"colour\""),
        (b"{\"id\": 1}\n{\"id\": 2\n", "line 2: the object that begins there is cut short"),
        (b"{\"id\": 1}\n{\"id\": 1.5}\n", "line 2: id: 1.5 is not a whole number"),
    ];
    for (file, expected) in cases {
        let message = load(&server, "t", file, &[]).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
    let misnamed = load(&server, "t", b"id,name\n1,a\n2,\x81 \n", &["--encoding", "shift_jis"]);
    assert!(misnamed.unwrap_err().contains("line 3: it is not UTF-8, or not in the encoding"));
    let cut = load(&server, "t", b"\xff\xfen\0a\0m\0e\0\n\0a\0b", &[]);
    assert!(cut.unwrap_err().contains("line 2: it is not UTF-8, or not in the encoding"));
    assert_eq!(server.sql("SELECT count(*) FROM t"), ["0"]);
    load(&server, "t", b"Gr\xfc\xdfe\nid,name\n", &["--skip", "1"]).unwrap();
    load(
        &server,
        "t",
        b"day;price\n01/02/2026;1.234\n",
        &["--date-order", "mdy", "--decimal-mark", ","],
    )
    .unwrap();
    assert_eq!(server.sql("SELECT price, day FROM t"), ["1234.00,2026-01-02"]);
}

#[test]
fn a_new_table_gets_types_that_hold_every_value_of_the_file() {
    let server = Server::start();
    let early = "1,1,1,true,2026-01-02,x\n".repeat(5000);
    let file = format!(
        "zip,score,big,ok,at,userName\n{early}01234,0.5,12345678901234567890123,FALSE,2026-01-02T03:04:05+01:00,\n"
    );
    let printed = load(&server, "t", file.as_bytes(), &[]).unwrap();
    assert!(
        printed.contains("zip VARCHAR, score DOUBLE, big DECIMAL(38, 0), ok BOOLEAN, at TIMESTAMP"),
        "{printed}"
    );
    assert_eq!(
        server.sql("SELECT * FROM t WHERE userName IS NULL"),
        ["01234,0.5,12345678901234567890123,false,2026-01-02T02:04:05Z,"]
    );
    assert!(load(&server, "u", b"1,2\n3,4\n", &[]).unwrap_err().contains("--header false"));
    assert!(server.failure(&["sql", "SELECT * FROM u"]).contains("not found"));
}

#[test]
fn what_sql_writes_as_csv_or_json_loads_back() {
    let server = Server::start();
    server.sql(r#"CREATE TABLE t AS SELECT X'00ff' AS b, [1, NULL] AS l, {'x': 'a"b'} AS s, 'NaN'::DOUBLE AS f, E'two\nlines' AS t, now() AS at"#);
    for format in ["csv", "json"] {
        server.sql("CREATE OR REPLACE TABLE copy AS SELECT * FROM t LIMIT 0");
        load(
            &server,
            "copy",
            server.pipe(&["sql", "SELECT * FROM t", "--format", format], "").as_bytes(),
            &[],
        )
        .unwrap();
        assert_eq!(server.sql("SELECT * FROM copy"), server.sql("SELECT * FROM t"));
    }
}

#[test]
fn a_load_says_what_it_passed_over_or_decided() {
    let server = Server::start();
    let file = b"n,a,b\n1,25/03/2026,01/02/2026\nn,a,b\n#DIV/0!,,\n";
    let printed = load(&server, "new.t", file, &[]).unwrap();
    for note in [
        "repeats of the header: 1",
        "b is read with the day first",
        "n is text, because \"#DIV/0!\" on line 4",
    ] {
        assert!(printed.contains(note), "{printed}");
    }
    assert!(load(&server, "new.t", b"{\"n\": \"x\"}", &[]).unwrap().contains("null: a, b"));
}
