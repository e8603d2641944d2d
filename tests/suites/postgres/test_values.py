"""Values, types, names and errors, beside a real PostgreSQL that has the same rows."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest
from psycopg.types.json import Jsonb

from harness.twins import COLUMNS

pytestmark = pytest.mark.stoa_only


def raw(database, query, zone="UTC", is_binary=False):
    """Each column's name and type, and each cell's bytes."""
    with database.connect() as connection:
        connection.execute(f"SET TIME ZONE '{zone}'")
        result = connection.execute(query, binary=is_binary).pgresult
        columns = range(result.nfields)
        cells = [[result.get_value(row, column) for column in columns] for row in range(result.ntuples)]
        return [(result.fname(column), result.ftype(column)) for column in columns], cells


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("zone", ["UTC", "America/St_Johns", "Africa/Monrovia"])
def test_every_column_type_has_postgresqls_bytes(same, zone, is_binary):
    columns, rows = same(lambda each: raw(each, "SELECT * FROM things ORDER BY id", zone, is_binary))
    assert (len(columns), len(rows)) == (len(COLUMNS), 4)


EXPRESSIONS = r"""
SELECT 1, -2, 1 + 1, 3000000000, 1.50, NULL, 'a', ARRAY[1, 2], ARRAY[1.5], 'a' AS a, 'b' AS a
SELECT count(*), count(*), min(label), sum(id), max(seen), bool_and(flag) FROM things
SELECT id, id, t.id, id::text, t.* FROM things t ORDER BY t.id
SELECT label, count(*) FROM things GROUP BY label ORDER BY count, label
SELECT count FROM (SELECT count(*) FROM things) s
SELECT id::text FROM things ORDER BY id DESC
SELECT row_number() OVER (ORDER BY id), rank() OVER (ORDER BY id), cardinality(tags) FROM things ORDER BY id
SELECT 'NaN'::float8, '-Infinity'::float4, '-0'::float8, 1e15::float8, 123456789012345::float8, 0.0001::float8, 0.00001::float8, 999999::real, 1000000::real
SELECT 0::numeric(10,4), 10000::numeric(10,0), '0.00001'::numeric, '-99990000.5'::numeric, '1e5'::numeric
SELECT '1 year 2 mons -3 days 04:05:06.5'::interval, '-1 mons 1 day'::interval, INTERVAL '0 seconds', INTERVAL '-25:00:01'
SELECT seen - '2026-01-01 01:00:00+00'::timestamptz FROM things ORDER BY id
SELECT '2026-01-01 12:00:00+03'::timestamp, '9999-01-01 00:00:00+00'::timestamptz, '2026-01-31 +05'::date, DATE '0001-01-01' - INTERVAL '1 day' < DATE '0001-01-01'
SELECT seen AT TIME ZONE 'Asia/Tokyo', seen::text, wide::text, flag::text, tags::text, buyer::text FROM things ORDER BY id
SELECT '{1,NULL}'::int[], '{ a , "b c" }'::text[], '{t}'::bool[], '{2026-01-01}'::date[], '{"\\x61"}'::bytea[], '{}'::int8[]
SELECT 'a\\b\001'::bytea, E'a\tb', $x$it's$x$, 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid, '{"a": 1}'::jsonb, 7::oid, 'x'::name, 'r'::"char"
SELECT id FROM things WHERE raw = '\x0001ff' OR raw IN ('\x6162', '') OR counts = '{1,2}' ORDER BY 1
SELECT id, id = ANY('{1,3}'), label <> ALL(ARRAY['plain', NULL]), id = ANY('{}') FROM things ORDER BY 1
SELECT buyer ->> 'city', buyer #>> '{city}', to_jsonb(items) #> ARRAY['0', 'sku'] FROM things ORDER BY id
SELECT to_jsonb(seen), to_jsonb(raw), to_jsonb(price), to_jsonb(tags), jsonb_build_object('a', id, 'b', label) FROM things ORDER BY id
SELECT 'a_b' LIKE 'a/_b' ESCAPE '/', 'a\b' LIKE 'a\b' ESCAPE '/', 'axb' LIKE 'a/_b' ESCAPE '/', 'a' OPERATOR(pg_catalog.~~) 'a%'
SELECT g, ARRAY(SELECT id FROM things ORDER BY 1 DESC) FROM generate_series(3000000000, 3000000001) g
SELECT format('%I.%I %L %s', 'a', 'B c', 'it''s', 1), quote_ident('select'), parse_ident('A."B"'), pg_size_pretty(123456789::bigint)
SELECT 'n' || id % 2 + 1 || 'x', buyer ->> 'city' || '!', tags || 'z'::text FROM things WHERE id = 1
SELECT 1 AS n UNION ALL SELECT 2 ORDER BY n
SELECT max(id), max(id::float), max(id::real), 2 ^ 10, 1 + (min(wide) ^ 2), round(200 / 3::numeric, 8)::float8 FROM things
SELECT convert_from(raw, 'UTF8'), jsonb_typeof(to_jsonb(tags)), jsonb_array_length('[1, [2]]'), localtimestamp > '2020-01-01' FROM things WHERE id = 3
SELECT id, item ->> 'sku', tag FROM things, jsonb_array_elements(to_jsonb(items)) item, jsonb_array_elements_text(to_jsonb(tags)) tag WHERE item ->> 'sku' = 'x' ORDER BY 3
SELECT jsonb_object_keys(buyer) FROM things WHERE id = 1
SELECT wide FROM things UNION ALL SELECT 0.5 ORDER BY 1
SELECT id FROM (SELECT seen::date, id FROM things WHERE id < 3 ORDER BY extract(hour FROM seen) DESC LIMIT 1) s
SELECT jsonb_agg(jsonb_build_object('a', id)), jsonb_build_object('b', coalesce(jsonb_agg(id), '[]')) FROM things WHERE id = 1
SELECT to_jsonb(ARRAY[to_jsonb(1)]), '{"a": [1]}'::jsonb -> 'a', buyer#>>'{city}' FROM things WHERE id = 1
SELECT 1.123456789012345::numeric, '1.123456789012'::numeric(20,15)::numeric, ARRAY[1.5, 2.7]::int[]
SELECT '30'::interval, '10:30.5'::interval, '1 2:03'::interval, TIMESTAMP '2026-01-01 10:00:00+05'
SELECT ARRAY(SELECT -id AS id FROM things ORDER BY id), single > '0.000000099'::numeric, wide > '0.5'::numeric FROM things ORDER BY id
SELECT g::text FROM generate_series(DATE '2026-01-01', DATE '2026-01-02', INTERVAL '12 hours') g
SELECT now() < '9999-12-31'::timestamptz, now() BETWEEN '0001-01-01'::timestamptz AND '9999-01-01'::timestamptz
"""  # noqa: E501


@pytest.mark.parametrize("query", EXPRESSIONS.strip().splitlines())
def test_expressions_have_postgresqls_names_types_and_bytes(same, query):
    for is_binary in [False, True]:
        same(lambda each, is_binary=is_binary: raw(each, query, "Europe/Paris", is_binary))


VALUES = [
    True, -7, 2**40, 2**63 - 1, 0.1, float("inf"), Decimal("-1234567.000000000000123"), Decimal("0.00"),
    "it's \\ é", "", b"\0\\'\xff", date(1900, 2, 28), time(1, 2, 3, 4), datetime(2026, 3, 29, 2, 30, 0, 1),
    datetime(9999, 1, 1, tzinfo=UTC), timedelta(days=-3, seconds=5, microseconds=6), UUID(int=77),
    [1, None, 3], [1.5], [Decimal("1.25"), Decimal("100.75")], [date(2026, 1, 1)], [b"\0", b""], None,
]  # fmt: skip


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_a_parameter_comes_back_as_it_was_sent(stoa, placeholder):
    with stoa.connect() as connection:
        query = "SELECT " + ", ".join([placeholder] * len(VALUES))
        assert list(connection.execute(query, VALUES).fetchone()) == VALUES


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("id + %s > 3", "1"),
        ("id = ANY(%s)", [1, 3]),
        ("id = ANY(%s)", "{1,3}"),
        ("label = ANY(%s)", ["plain", ""]),
        ("label <> ALL(%s)", ["plain"]),
        ("price > %s", "12.4999999"),
        ("huge = %s", 2**64 - 1),
        ("seen > %s", "2026-07-01 12:00:00.123455+00"),
        ("seen > now() - %s", timedelta(days=365 * 40)),
        ("raw = %s", b"ab"),
        ("substr(label, %s) = 'lain'", "2"),
        ("true ORDER BY id LIMIT %s", "2"),
        ("label = %s", "x' OR true --"),
        ("id IN (SELECT g FROM generate_series(1, 2) g) AND %s", "yes"),
    ],
)
def test_a_parameter_gets_its_type_from_where_it_stands(same, condition, value):
    def ask(database):
        with database.connect() as connection:
            return sorted(connection.execute(f"SELECT id FROM things WHERE {condition}", [value]).fetchall())

    same(ask)


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_rows_that_are_read_can_be_written_again(twins, same, table, placeholder):
    twins.create(table)

    def copy(database):
        with database.connect() as connection:
            rows = [list(row) for row in connection.execute("SELECT * FROM things")]
            for row in rows:
                row[-3:-1] = [None if value is None else Jsonb(value) for value in row[-3:-1]]
                row[-1] = [item and Jsonb(item) for item in row[-1]] if row[-1] else None
            values = ", ".join([placeholder] * len(COLUMNS))
            connection.cursor().executemany(f"INSERT INTO {table} VALUES ({values})", rows)
            change = f"UPDATE {table} SET buyer = {placeholder}, raw = {placeholder} WHERE id = 4"
            connection.execute(change, [Jsonb({"n": 2, "city": "Bern"}), b"\\x"])
        return raw(database, f"SELECT * FROM {table} ORDER BY id")

    assert len(same(copy)[1]) == 4


def test_what_this_port_writes_is_what_the_others_read(broker, stoa):
    first = broker.sql("SELECT raw, tags, buyer, scores, items FROM things WHERE id = 1")[0]
    nested = {
        "buyer": {"n": 1, "city": "Oslo"},
        "scores": {"a": 1.5, "b": None},
        "items": [{"sku": "x"}, None],
    }
    assert first == {"raw": "0001ff", "tags": ["a", "b"], **nested}


def test_times_are_cut_to_microseconds_and_lists_of_lists_are_json(broker, stoa, table):
    broker.sql(f"CREATE TABLE {table} (at TIMESTAMP, clock TIME, grid INT[][])")
    broker.sql(
        f"INSERT INTO {table} VALUES ('1969-12-31T23:59:59.9999999Z', '01:02:03.9999999', [[1, 2], [3]])"
    )
    expected = (datetime(1969, 12, 31, 23, 59, 59, 999999, UTC), time(1, 2, 3, 999999), [[1, 2], [3]])
    assert stoa.rows(f"SELECT * FROM {table}") == [expected]


def test_an_event_is_in_the_next_query(broker, stoa):
    broker.cli("topic", "create", "clicks", "--partitions", "2")
    with stoa.connect() as connection:
        for count in range(1, 8):
            broker.cli("produce", "clicks", "--partition", "1", stdin=json.dumps({"n": count}) + "\n")
            query = "SELECT value ->> 'n', headers FROM kafka_topics.clicks ORDER BY _offset DESC LIMIT %s"
            assert connection.execute(query, [1]).fetchall() == [(str(count), [])]


MISTAKES = """
SELECT 1; SELECT 'é' FRM things WHERE
SELECT (1 +
SELECT 'open
SELECT id,\\n  nothing FROM things
SELECT 1; /* é */ SELECT * FROM missing
SELECT id FROM things a, things b
SELECT missing(1)
SELECT 'x'::int
SELECT '99999999999'::int
SELECT '2026-13-45'::date
SELECT '{1,2'::int[]
SELECT $1
COPY (SELECT nothing FROM things) TO STDOUT
BEGIN SOMETIME
"""
UNPLACED_MISTAKES = """
SELECT 1 / (id - id) FROM things
SELECT big + 1 FROM things
SELECT label::int FROM things
SELECT label, count(*) FROM things
SELECT (SELECT id FROM things)
SELECT id + flag FROM things
SELECT upper(1, 2)
SELECT label ~ '(' FROM things
SELECT 'missing'::regclass
SELECT 1::nothing
SELECT '1e40'::real
SELECT '{'::jsonb
BEGIN READ ONLY; RESET ALL; DELETE FROM shop.orders
BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT 1; ROLLBACK; FETCH c
CREATE TABLE things (a INT)
CREATE TABLE twice (a INT, a INT)
CREATE TABLE nowhere.t (a INT)
CREATE SCHEMA shop
DROP TABLE missing
INSERT INTO missing VALUES (1)
INSERT INTO shop.orders VALUES (1, 'a', 2)
INSERT INTO shop.orders (nothing) VALUES (1)
UPDATE shop.orders SET nothing = 1
COPY missing FROM STDIN
SET nothing = 1
SET server_version = 1
SET TIME ZONE 'Mars/Base'
SHOW nothing
SAVEPOINT a
BEGIN; ROLLBACK TO a
BEGIN READ ONLY; DELETE FROM shop.orders
FETCH nothing
DEALLOCATE nothing
"""


def failure(database, query):
    with database.connect() as connection, pytest.raises(psycopg.Error) as caught:
        connection.execute(query.replace("\\n", "\n"))
    print(caught.value)
    return caught.value.sqlstate, caught.value.diag.statement_position


@pytest.mark.parametrize("query", MISTAKES.strip().splitlines())
def test_an_error_has_postgresqls_state_and_position(same, query):
    assert all(same(lambda each: failure(each, query)))


@pytest.mark.parametrize("query", UNPLACED_MISTAKES.strip().splitlines())
def test_an_error_has_postgresqls_state(same, query):
    same(lambda each: failure(each, query)[0])


def test_a_view_has_postgresqls_names_and_nothing_that_other_ports_would_misread(same, stoa, table):
    def make(database):
        with database.connect() as connection:
            connection.execute(
                f"CREATE VIEW {table} AS SELECT id, born::text, count(*) FROM things GROUP BY 1, 2"
            )
        return raw(database, f"SELECT * FROM {table} ORDER BY id")

    same(make)
    for query in [r"SELECT id FROM things WHERE raw = '\x6162'", "SELECT 0.1::float", "SELECT '{1}'::int[]"]:
        assert failure(stoa, f"CREATE VIEW misread AS {query}")[0] == "0A000"


def test_a_change_touches_no_more_than_it_names(stoa, table):
    with stoa.connect() as connection:
        connection.execute(f"CREATE TABLE {table} (id INT, raw BYTEA, counts INT[])")
        connection.execute(
            rf"INSERT INTO {table} SELECT 1, '\x61', '{{1}}'; INSERT INTO {table} VALUES (2, DEFAULT, NULL)"
        )
        for statement in [
            "DROP TABLE pg_catalog.things",
            f"DELETE FROM {table} -- one\rWHERE id = 1",
            f"COPY other.{table} FROM STDIN",
        ]:
            with pytest.raises(psycopg.DatabaseError):
                connection.execute(statement)
    assert stoa.rows(f"SELECT * FROM {table} ORDER BY id") == [(1, b"a", [1]), (2, None, None)]


@pytest.mark.parametrize("query", ["SELECT 8 / 2 ^ 2", "SELECT '{\"n\": 9}' -> 'n' > '50'"])
def test_what_would_get_another_answer_than_postgresqls_is_refused(stoa, query):
    assert failure(stoa, query)[0] == "0A000"
