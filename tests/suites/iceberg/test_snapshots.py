"""What a snapshot holds, how fresh it is, and how long it lasts."""

import json
import time

import pyarrow.parquet as pq
import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness import iceberg
from harness.cluster import send
from harness.erasure import files_of, holding, secret
from harness.iceberg import assert_same, column
from harness.records import Record, numbered
from harness.registry import Registry, record
from harness.waiting import settles

pytestmark = pytest.mark.stoa_only


def offsets(table):
    return json.loads(table.current_snapshot().summary["stoa.offsets"])


def test_stoas_own_answers_do_not_change_with_the_types_of_its_files(broker, cluster):
    cases = iceberg.fill(broker)
    topic = cases[0][0].split(".")[1]
    producer = Producer(cluster.settings)
    for timestamp in 1, 2**63 - 1, 1_700_000_000_123_456_789:
        producer.produce(topic, "{}", partition=0, timestamp=timestamp)
    assert producer.flush(30) == 0
    edges = [
        "ns = '2026-01-05T01:02:03.123456789Z'",
        "clock > '23:59:58.123456788'",
        "u64 > 18446744073709551613",
    ]
    cases += [("public.plain", where) for where in edges]
    cases.append((cases[0][0], "CAST(timestamp_producer AS BIGINT) > 9000000000000000000"))

    def answers():
        for each in json.loads(broker.cli("topic", "list", "--json")):
            broker.maintain(each["name"])
        for name in "copied", "flat":
            broker.cli("table", "maintain", name)
        tables = [iceberg.own_table(broker, f"SELECT * FROM {name} WHERE {where}") for name, where in cases]
        order = [("_partition", "ascending"), ("_offset", "ascending")]
        events = [
            (each.timestamp(), each.key(), each.value(), each.headers()) for each in cluster.read(topic)
        ]
        return [table.sort_by(order) for table in tables], events

    before = answers()
    assert all(table.num_rows for table in before[0])
    for is_enabled in True, False:
        broker.cli("view", "set", "default", f"iceberg.enable={is_enabled}")
        assert answers() == before
        last_columns = {pq.read_schema(path).names[-1] for path in broker.data.rglob("*.parquet")}
        assert {name.startswith("_stoa_rest_") for name in last_columns} == {is_enabled}


def test_a_snapshot_is_a_prefix_of_committed_rows_and_says_which(broker, cluster, catalog):
    topic = cluster.create_topic(2)
    name = f"kafka_topics.{topic}"
    assert column(catalog.load_table(name), "_offset") == []
    cluster.produce(topic, numbered("first", 2))
    broker.maintain(topic)
    cluster.delete_records(topic, 1)
    producer = cluster.transactional_producer("writer")
    producer.begin_transaction()
    send(producer, topic, numbered("aborted", 2))
    table = catalog.load_table(name)
    assert offsets(table) == {"0": [1, 3], "1": [0, 3]}
    assert column(table, "_offset") == [0, 1, 1, 2, 2]

    producer.abort_transaction()
    cluster.produce(topic, numbered("last", 2))
    broker.maintain(topic)
    table = catalog.load_table(name)
    assert offsets(table) == {"0": [1, 10], "1": [0, 10]}
    assert_same(table.scan().to_arrow(), broker, name)
    assert catalog.load_table(name).current_snapshot() == table.current_snapshot()


def test_a_load_lags_the_log_by_no_more_than_the_setting(broker, cluster, catalog):
    topic, other = cluster.create_topic(1, {"iceberg.max.lag.ms": "10000"}), cluster.create_topic(1)
    for count in 3, 6:
        for each in topic, other:
            cluster.produce(each, numbered("a"))
        time.sleep(10 if count == 6 else 0)
        assert len(column(catalog.load_table(f"kafka_topics.{topic}"), "_offset")) == count
    assert json.loads(broker.cli("topic", "describe", other, "--json"))["sealed_files"] == 0


def test_no_row_is_hidden_without_its_successor(broker, cluster, catalog):
    broker.cli("view", "set", "default", "maintenance.interval.ms=50")
    topic, producer = cluster.create_topic(2), Producer(cluster.settings)
    broker.cli("expansion", "create", topic, "--into", "keyed", "--columns", "id INT, turn INT", "--upsert")
    broker.sql("CREATE TABLE plain AS SELECT value AS id, 0 AS turn FROM generate_series(0, 39)")

    def upsert(turn):
        ids = range(40) if turn == 0 else range(turn % 4, 40, 4)
        send(producer, topic, [Record(id % 2, str(id), json.dumps({"id": id, "turn": turn})) for id in ids])

    def update(turn):
        broker.sql(f"UPDATE plain SET turn = {turn} WHERE id % 4 = {turn % 4}")

    upsert(0)
    seen = {"public.keyed": set(), "public.plain": set()}
    with iceberg.repeating(upsert, update, lambda _: broker.maintain(topic)):
        while min(map(len, seen.values())) < 8:
            for name, turns in seen.items():
                rows = catalog.load_table(name).scan().to_arrow()
                assert sorted(rows["id"].to_pylist()) == list(range(40))
                turns.add(max(rows["turn"].to_pylist()))


def test_a_served_snapshot_outlasts_rewrites_and_a_crash(broker, cluster, catalog):
    topic = cluster.create_topic(2, {"cleanup.policy": "compact"})
    name = f"kafka_topics.{topic}"
    cluster.produce(topic, numbered("a", 2))
    broker.sql(f"DELETE FROM {name} WHERE _offset = 0")
    table, expected = catalog.load_table(name), iceberg.own_table(broker, f"SELECT * FROM {name}")
    for _ in range(5):
        cluster.produce(topic, numbered("a", 2))
        broker.maintain(topic)
    broker.crash_and_restart()
    broker.maintain(topic)
    assert column(table, "_offset") == sorted(expected["_offset"].to_pylist()) == [1, 1, 2, 2]
    assert column(catalog.load_table(name), "_offset") == [15, 15, 16, 16, 17, 17]
    broker.stop()
    broker.tools("verify")
    broker.start()


def test_deleted_rows_leave_the_disk_when_the_last_snapshot_ends(broker, catalog):
    erased = secret()
    broker.sql(f"CREATE TABLE t AS SELECT * FROM (VALUES ('{erased}'), ('kept')) AS v (name)")
    broker.cli("table", "set", "t", "iceberg.max.lag.ms=10s", "iceberg.snapshot.retention.ms=1s")
    assert json.loads(broker.cli("table", "describe", "t", "--json"))["settings"]["retention.ms"] == "-1"
    table = catalog.load_table("public.t")
    broker.sql("DELETE FROM t WHERE name <> 'kept'")
    assert column(catalog.load_table("public.t"), "name") == ["kept"]
    assert "An Iceberg snapshot still has replaced files. They go in" in broker.cli("table", "maintain", "t")
    assert column(table, "name") == ["kept", erased]
    settles(lambda: holding(erased, files_of(broker)) + list(broker.data.rglob("*.export")), [])
    with pytest.raises(FileNotFoundError):
        column(table, "name")


def test_filters_skip_files(broker, catalog):
    broker.sql("CREATE TABLE t (n INT, label VARCHAR, at TIMESTAMP, share DOUBLE, price DECIMAL(20, 2))")
    for n in 1, 2, 3:
        broker.sql(f"INSERT INTO t VALUES ({n}, 'label {n}', '2026-01-0{n}', {n}.5, -{n}.25)")
        broker.cli("table", "maintain", "t")
    table = catalog.load_table("public.t")
    assert len(table.scan().plan_files()) == 3
    for where in (
        "n = 2",
        "label > 'label 2'",
        "at < '2026-01-02T00:00:00+00:00'",
        "share > 3",
        "price = -1.25",
    ):
        assert len(table.scan(where).plan_files()) == 1, where
    assert not table.scan("n IS NULL").plan_files()


def test_columns_keep_their_ids_and_a_widened_one_is_never_read_as_null(broker, cluster, catalog):
    def ids(name):
        broker.cli("table", "maintain", name)
        table = catalog.load_table(name)
        assert_same(table.scan().to_arrow(), broker, name)
        return {field.name: field.field_id for field in table.schema().fields}

    broker.sql("CREATE TABLE t AS SELECT 1 AS a, 2 AS b")
    before = ids("public.t")
    for change in "RENAME COLUMN a TO c", "DROP COLUMN b", "ADD COLUMN b INT[]", "ADD COLUMN a VARCHAR":
        broker.sql(f"ALTER TABLE t {change}")
    after = ids("public.t")
    assert after["c"] == before["a"]
    assert min(after["a"], after["b"]) > max(before.values())

    topic, registry = cluster.create_topic(1), Registry(broker).client()

    def produce(kind, value):
        serialize = AvroSerializer(registry, record({"name": "n", "type": kind}))
        event = serialize({"n": value}, SerializationContext(topic, MessageField.VALUE))
        cluster.produce(topic, [Record(0, None, event)])

    produce("int", 1)
    broker.cli("expansion", "create", topic, "--into", "e", "--registry", "--backfill")
    settles(lambda: len(broker.sql("SELECT * FROM e")), 1)
    ids("public.e")
    produce("double", 2.5)
    assert column(catalog.load_table("public.e"), "n") == [1, 2.5]


def test_names_that_readers_would_confuse_get_their_ids(broker, catalog):
    broker.sql('CREATE TABLE t AS SELECT 1 AS "A", 2 AS a')
    rows = catalog.load_table("public.t").scan().to_arrow().to_pylist()
    assert rows == [{"A": 1, "a_101": 2}]
