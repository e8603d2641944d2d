"""Flight SQL through Python's ADBC driver."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi

from harness.records import Record

pytestmark = pytest.mark.stoa_only


@pytest.fixture
def connection(broker):
    with dbapi.connect(f"grpc://{broker.http_address}", autocommit=True) as connection:
        yield connection


@pytest.fixture
def cursor(connection):
    with connection.cursor() as cursor:
        yield cursor


def rows(cursor, query, *parameters):
    cursor.execute(query, parameters or None)
    return cursor.fetchall()


def test_a_query_sees_each_event_straight_after_its_acknowledgement(cursor, cluster):
    topic = cluster.create_topic(2)
    for count in range(1, 11):
        cluster.produce(topic, [Record(count % 2, None, "event")])
        assert rows(cursor, f"select count(*) from kafka_topics.{topic}") == [(count,)]


def test_a_topic_is_a_table_of_its_events(cursor, topic, topic_columns):
    cursor.execute(f"select * from kafka_topics.{topic} order by _partition, _offset")
    table = cursor.fetch_arrow_table()
    assert table.column_names == topic_columns
    assert (table["_partition"].type, table["_offset"].type) == (pa.int32(), pa.int64())
    assert table["timestamp_broker"].type in (pa.timestamp("ms", "UTC"), pa.timestamp("ms", "+00:00"))
    assert table.select(["key", "value", "headers", "_partition", "_offset"]).to_pydict() == {
        "key": [b"a", None, b"", b"b"],
        "value": [b"zero", b"one", b"", None],
        "headers": [[{"key": "h", "value": b"1"}, {"key": "h", "value": b"2"}], [], [], []],
        "_partition": [0, 0, 0, 1],
        "_offset": [0, 1, 2, 0],
    }


@pytest.mark.parametrize("placeholder", ["$1", "?"])
def test_a_prepared_statement_takes_a_new_parameter_each_time(placeholder, cursor, topic):
    query = f"select text(value) from kafka_topics.{topic} where _partition = 0 and _offset = {placeholder}"
    assert cursor.adbc_prepare(query).types == [pa.int64()]
    assert [rows(cursor, query, offset) for offset in (0, 1, 7)] == [[("zero",)], [("one",)], []]


def test_the_catalog_lists_schemas_tables_and_columns(connection, topic, topic_columns):
    [catalog] = connection.adbc_get_objects().read_all().to_pylist()
    assert catalog["catalog_name"] == "default"
    schemas = {schema["db_schema_name"]: schema for schema in catalog["catalog_db_schemas"]}
    [table] = schemas["kafka_topics"]["db_schema_tables"]
    assert table["table_name"] == topic
    assert [column["column_name"] for column in table["table_columns"]] == topic_columns
    assert connection.adbc_get_table_schema(topic, db_schema_filter="kafka_topics").names == topic_columns
    assert table["table_type"] in connection.adbc_get_table_types()


def test_tables_are_created_filled_and_dropped(cursor):
    # `execute` sends these as queries, and `executemany` as updates.
    rows(cursor, "create schema shop")
    rows(cursor, "create table shop.items (id bigint, name varchar)")
    rows(cursor, "insert into shop.items values (1, 'pen')")
    cursor.executemany("insert into shop.items values ($1, $2)", [(2, "ink"), (3, None)])
    assert cursor.rowcount == 2
    assert rows(cursor, "select * from shop.items order by id") == [(1, "pen"), (2, "ink"), (3, None)]

    rows(cursor, "drop table shop.items")
    with pytest.raises(dbapi.Error, match="items"):
        rows(cursor, "select * from shop.items")


def test_sql_drops_a_topic_but_cannot_create_one(cursor, connection, topic):
    with pytest.raises(dbapi.Error):
        rows(cursor, "create table kafka_topics.made_by_sql (id bigint)")
    rows(cursor, f"drop table kafka_topics.{topic}")
    [catalog] = connection.adbc_get_objects(db_schema_filter="kafka_topics").read_all().to_pylist()
    assert [schema["db_schema_tables"] or [] for schema in catalog["catalog_db_schemas"]] == [[]]


def test_bulk_ingest_creates_appends_and_replaces(cursor):
    table = pa.table(
        {
            "userId": pa.array([1, None], pa.int32()),
            "name": pa.array(["pen", "ink"]).dictionary_encode(),
            "at": pa.array([1_797_040_800_000_001, None], pa.timestamp("us", "America/New_York")),
            "price": pa.array([Decimal("1.50"), None], pa.decimal128(10, 2)),
            "tags": pa.array([["a"], []], pa.large_list(pa.large_string())),
        }
    )
    assert cursor.adbc_ingest("items", table) == 2
    assert rows(cursor, "select * from items order by 1") == [tuple(r.values()) for r in table.to_pylist()]
    with pytest.raises(dbapi.Error, match="exists"):
        cursor.adbc_ingest("items", table)
    assert cursor.adbc_ingest("items", table.select(["name", "userId"]), mode="append") == 2
    assert rows(cursor, "select count(*), count(price), sum(userId) from items") == [(4, 1, 2)]
    assert cursor.adbc_ingest("items", table.select(["name"]).slice(1), mode="replace") == 1
    assert rows(cursor, "select * from items") == [("ink",)]
    with pytest.raises(dbapi.Error, match="missing"):
        cursor.adbc_ingest("missing", table, mode="append")


def test_an_ingest_that_fails_late_adds_nothing(cursor):
    rows(cursor, "create table small (n smallint)")
    numbers = pa.table({"n": [1] * 200_000 + [40_000]})
    with pytest.raises(dbapi.Error, match="40000"):
        cursor.adbc_ingest("small", numbers.to_reader(max_chunksize=10_000), mode="append")
    assert rows(cursor, "select count(*) from small") == [(0,)]


def test_a_time_zone_is_one_connections_own(broker, cursor):
    day = "select cast(cast('2026-12-12T02:00:00Z' as timestamptz) as date)"
    cursor.execute("set time zone 'America/New_York'")
    assert rows(cursor, day) == [(date(2026, 12, 11),)]
    with dbapi.connect(f"grpc://{broker.http_address}", autocommit=True) as other, other.cursor() as fresh:
        assert rows(fresh, day) == [(date(2026, 12, 12),)]
