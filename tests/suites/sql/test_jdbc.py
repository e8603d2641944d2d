"""Flight SQL through Arrow's JDBC driver."""

import pytest
from pyarrow import flight

from harness.cache import java
from harness.process import run

pytestmark = pytest.mark.stoa_only


@pytest.fixture
def jdbc(broker):
    """Makes the calls of java/Jdbc.java on one connection, and returns the rows of each."""

    def perform(*calls, zone="UTC"):
        url = f"jdbc:arrow-flight-sql://{broker.http_address}/?useEncryption=false&stoa-time-zone={zone}"
        arguments = ["\t".join(call) for call in calls]
        options = ["--add-opens=java.base/java.nio=ALL-UNNAMED", f"-Duser.timezone={zone}"]
        output = run(java(*options, "Jdbc", url, *arguments, jars="jdbc"))
        results = [[]]
        for kind, *values in (line.split("\t") for line in output.stdout.splitlines()):
            if kind == "row":
                results[-1].append(values)
            elif kind == "end":
                results.append([])
        return results[:-1]

    return perform


def test_a_query_sees_acknowledged_events(jdbc, topic):
    query = f"select _partition, _offset, key, text(value) from kafka_topics.{topic} order by 1, 2"
    expected = [
        ["0", "0", "61", "zero"],
        ["0", "1", "null", "one"],
        ["0", "2", "", ""],
        ["1", "0", "62", "null"],
    ]
    chosen, everything = jdbc(("query", query), ("query", f"select * from kafka_topics.{topic}"))
    assert chosen == expected
    assert [len(row) for row in everything] == [10] * 4


@pytest.mark.parametrize("placeholder", ["$1", "?"])
def test_a_prepared_statement_takes_a_new_parameter_each_time(placeholder, jdbc, topic):
    query = f"select text(value) from kafka_topics.{topic} where _partition = 0 and _offset = {placeholder}"
    assert jdbc(("prepare", query, "1", "7", "0")) == [[["one"], ["zero"]]]


def test_the_catalog_lists_schemas_tables_and_columns(jdbc, topic, topic_columns):
    catalogs, schemas, tables, columns = jdbc(
        ("catalogs",), ("schemas",), ("tables", "kafka_topics"), ("columns", "kafka_topics", topic)
    )
    assert catalogs == [["default"]]
    assert ["default", "kafka_topics"] in schemas
    assert tables == [[topic]]
    assert columns == [[name] for name in topic_columns]


def test_tables_are_created_filled_and_dropped(jdbc):
    _, _, inserted, selected, before, _, after = jdbc(
        ("update", "create schema shop"),
        ("update", "create table shop.items (id bigint, name varchar)"),
        ("update", "insert into shop.items values (1, 'pen'), (2, null)"),
        ("query", "select * from shop.items order by id"),
        ("tables", "shop"),
        ("update", "drop table shop.items"),
        ("tables", "shop"),
    )
    assert inserted == [["2"]]
    assert selected == [["1", "pen"], ["2", "null"]]
    assert (before, after) == ([["items"]], [])


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_a_timestamp_is_stored_compared_and_read_as_the_instant_that_was_set(jdbc, broker, zone):
    instant, calls = "2026-12-12T02:00:00.123Z", []
    for n, kind in enumerate(["timestamp", "timestamp(3)", "timestamp(6)", "timestamptz"]):
        calls += [
            ("update", f"create table t{n} (at {kind})"),
            ("instant", f"insert into t{n} values (?)", instant),
            ("instant", f"select at from t{n} where at = ?", instant),
        ]
    assert jdbc(*calls, zone=zone)[2::3] == [[[instant]]] * 4
    assert [broker.sql(f"select at from t{n}") for n in range(4)] == [[{"at": instant}]] * 4


def test_a_time_is_stored_as_it_was_set(jdbc, broker):
    jdbc(("update", "create table t (at time)"), ("time", "insert into t values (?)", "1970-01-01T13:14:15Z"))
    assert broker.sql("select at from t") == [{"at": "13:14:15"}]


def test_every_question_about_the_database_has_an_answer(jdbc):
    _, _, answers, keys, tables = jdbc(
        ("update", "create table items (id bigint)"),
        ("update", "create view cheap as select * from items"),
        ("metadata",),
        ("keys", "public", "items"),
        ("tables", "public"),
    )
    assert len(answers) > 170
    # Ten calls about changing a result set are missing in the driver itself.
    assert [error for _, *errors in answers for error in errors if "todo: implement" not in error] == []
    assert keys == []
    assert sorted(tables) == [["cheap"], ["items"]]


def test_the_types_are_listed_for_a_driver_that_asks(broker):
    """JDBC's does not: its getTypeInfo is always empty."""
    name = b"type.googleapis.com/arrow.flight.protocol.sql.CommandGetXdbcTypeInfo"
    with flight.connect(f"grpc://{broker.http_address}") as client:
        command = flight.FlightDescriptor.for_command(bytes([10, len(name)]) + name)
        types = client.do_get(client.get_flight_info(command).endpoints[0].ticket).read_all()
    assert {"BIGINT", "VARCHAR", "TIMESTAMP", "DECIMAL"} <= set(types["type_name"].to_pylist())
