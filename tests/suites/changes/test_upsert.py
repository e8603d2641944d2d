"""`--upsert`."""

import io
import json

import boto3
import pyarrow.parquet as pq
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from confluent_kafka import Producer

from harness.cluster import send
from harness.records import Record

pytestmark = pytest.mark.stoa_only


def event(key, number, partition=0):
    return Record(partition, key, None if number is None else json.dumps({"n": number, "more": number}))


@pytest.fixture
def topic(broker, cluster):
    """It is expanded into `t`."""
    topic = cluster.create_topic(2)
    broker.cli("expansion", "create", topic, "--into", "t", "--columns", "n INT", "--upsert")
    return topic


@pytest.fixture
def rows(column):
    return lambda where="true": column(f"SELECT text(_key) || n FROM t WHERE {where} ORDER BY 1")


def test_a_query_sees_the_latest_event_of_each_key_wherever_the_others_are(
    broker, cluster, topic, rows, column
):
    cluster.produce(topic, [event(key, 1) for key in "abcd"] + [event("a", 1, partition=1)])
    broker.maintain(topic)
    cluster.produce(topic, [event("a", 2), event("b", None), event("c", 2)])
    broker.crash_and_restart()
    cluster.produce(topic, [event("a", 3), event("c", None), event("c", 4), event("e", None)])
    for _ in range(2):
        assert rows() == ["a1", "a3", "c4", "d1"]
        assert (rows("n = 1"), rows("n = 2")) == (["a1", "d1"], [])
        assert (rows("_key = 'a'"), rows("_key IN ('b', 'c')")) == (["a1", "a3"], ["c4"])
        assert column("SELECT count(*) FROM t") == [4]
        broker.maintain(topic)


def test_an_event_that_cannot_be_read_or_has_no_key_replaces_nothing(broker, cluster, topic):
    broken = [Record(0, "a", "not JSON"), Record(0, "a", '{"n": 5, "mo'), event(None, 7), event(None, None)]
    broken.append(Record(0, "a", '{"n": 6, "more": "cut'))
    cluster.produce(topic, [event("a", 1), event("b", 1), *broken, Record(0, "b", '{"n": "two"}')])
    for _ in range(2):
        found = broker.sql("SELECT text(_key), n, _error IS NOT NULL FROM t ORDER BY _offset")
        assert [list(row.values()) for row in found] == [
            ["a", 1, False],
            ["a", None, True],
            ["a", 5, True],
            [None, 7, True],
            [None, None, True],
            ["a", 6, True],
            ["b", None, True],
        ]
        broker.maintain(topic)


def test_only_a_committed_transaction_replaces_rows(broker, cluster, topic, rows):
    cluster.produce(topic, [event("a", 1), event("b", 1, partition=1), event("c", 1)])
    producer = cluster.transactional_producer("writer")
    for end, expected in (
        (producer.abort_transaction, ["a1", "b1", "c3"]),
        (producer.commit_transaction, ["a2", "c3"]),
    ):
        producer.begin_transaction()
        send(producer, topic, [event("a", 2), event("b", None, partition=1), event("c", 2)])
        cluster.produce(topic, [event("c", 3)])
        broker.maintain(topic)
        assert rows() == ["a1", "b1", "c3"]
        end()
        assert rows() == expected


def test_the_table_outlives_its_events_a_rebuild_and_resharding(broker, cluster, topic, rows, column):
    cluster.produce(topic, [event("old", 1), event("gone", 1), event("a", 1), event("far", 1, partition=1)])
    cluster.delete_records(topic, 3)
    cluster.produce(topic, [event("a", 2), event("gone", None), event("erased", 1), event("erased", 2)])
    assert column("DELETE FROM t WHERE _key = 'erased'") == [1]
    broker.stop()
    broker.tools("reshard", "--shards", "1")
    broker.shards = 1
    broker.start()
    cluster.produce(topic, [event("far", 2, partition=1)])
    broker.cli("expansion", "rebuild", topic, "--columns", "n BIGINT, more INT")
    assert (rows(), rows("more = n")) == (["a2", "far2", "old1"], ["a2", "far2"])
    broker.cli("expansion", "drop", topic)
    broker.cli("topic", "delete", topic)
    assert rows() == ["a2", "far2", "old1"]


def test_a_backfill_of_a_compacted_topic_gives_its_current_rows(broker, cluster, rows):
    topic = cluster.create_topic(1, {"cleanup.policy": "compact"})
    cluster.produce(topic, [event("a", 1), event("b", 1), event("a", 2)])
    broker.maintain(topic)
    cluster.produce(topic, [event("b", None), event("c", 1)])
    broker.cli("expansion", "create", topic, "--into", "t", "--infer", "--upsert", "--backfill")
    assert rows() == ["a2", "c1"]


def test_what_would_break_the_keys_is_refused(broker, cluster, topic, refusal):
    other = ["expansion", "create", cluster.create_topic(1), "--columns", "n INT"]
    assert "only from its topic" in refusal("sql", "INSERT INTO t (n) VALUES (1)")
    assert "keyed" in refusal("sql", "UPDATE t SET n = 1")
    assert "exploded" in refusal(*other, "--into", "u", "--upsert", "--explode")
    assert "keyed" in refusal("expansion", "rebuild", topic, "--debezium")
    broker.cli("expansion", "drop", topic)
    assert "keyed" in refusal(*other, "--into", "t")
    assert "keyed" in refusal("sql", "ALTER TABLE t DROP COLUMN _key")


def test_no_plain_parquet_reader_is_misled(broker, cluster, topic, tmp_path):
    keys = {"aws_access_key_id": "any", "aws_secret_access_key": "any", "region_name": "any"}
    s3 = boto3.client("s3", endpoint_url=f"http://{broker.s3_address}", config=Config(proxies={}), **keys)

    def through_s3():
        listed = s3.list_objects_v2(Bucket="default", Prefix="public/t/")["Contents"]
        files = [s3.get_object(Bucket="default", Key=each["Key"])["Body"].read() for each in listed]
        return sorted(n for file in files for n in pq.read_table(io.BytesIO(file))["n"].to_pylist())

    cluster.produce(topic, [event("a", 1), event("b", 2), event("c", 3), event("d", 4)])
    changes = [
        (lambda: cluster.produce(topic, [event("a", 5), event("b", None)]), [3, 4, 5]),
        (lambda: broker.sql("DELETE FROM t WHERE n = 3"), [4, 5]),
    ]
    broker.maintain(topic)
    for change, expected in changes:
        change()
        with pytest.raises(ClientError, match="Iceberg"):
            through_s3()
        broker.cli("table", "maintain", "t")
        assert through_s3() == expected

    cluster.produce(topic, [event("a", 6), event("d", None)])
    broker.kill()
    broker.tools("export", "--table", "public.t", "--output", str(tmp_path / "t.parquet"))
    assert pq.read_table(tmp_path / "t.parquet")["n"].to_pylist() == [6]
    broker.start()


def test_a_key_is_found_among_hundreds_of_small_commits(broker, cluster, column):
    topic = cluster.create_topic(1)
    broker.cli("expansion", "create", topic, "--into", "t", "--columns", "n INT, word VARCHAR", "--upsert")
    producer = Producer(cluster.settings | {"linger.ms": 0})
    for n in range(300):
        send(producer, topic, [Record(0, f"k{n % 130}", json.dumps({"n": n, "word": f"word number {n}"}))])
    for _ in range(2):
        assert column("SELECT word FROM t WHERE _key IN ('k5', 'k50') ORDER BY n") == [
            "word number 180",
            "word number 265",
        ]
        assert broker.sql("SELECT count(*) AS n, min(word) AS first FROM t") == [
            {"n": 130, "first": "word number 170"}
        ]
