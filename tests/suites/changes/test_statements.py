"""`DELETE` and `UPDATE`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from adbc_driver_flightsql import dbapi
from confluent_kafka import Producer

from harness.cluster import send
from harness.driver import DRIVERS
from harness.erasure import files_of, holding, secret
from harness.records import Record, numbered

pytestmark = pytest.mark.stoa_only


@pytest.fixture
def people(broker):
    broker.sql("CREATE TABLE people (id INT, name VARCHAR, score DOUBLE, tags VARCHAR[], at TIMESTAMP)")
    broker.sql("INSERT INTO people (id, name) SELECT value, 'n' || value FROM generate_series(1, 6)")


@pytest.mark.usefixtures("people")
def test_each_form_changes_the_rows_that_postgresql_would(broker, column):
    steps = [
        ("DELETE FROM people WHERE score > 1 OR id = 6", 1),
        ("UPDATE people SET id = id * 10, name = id WHERE id >= 4", 2),
        ("UPDATE public.people SET (score, tags) = (1.5, ['a']) WHERE public.people.id = 1", 1),
        ("UPDATE people p SET at = '2026-01-02 03:04:05', name = DEFAULT WHERE p.score IS NOT NULL", 1),
        (
            "UPDATE people SET score = v.s FROM (VALUES (2, 7), (2, 7), (9, 9)) v(k, s) WHERE k = id",
            1,
        ),
        ("DELETE FROM people USING people other WHERE people.id = other.id + 10", 1),
        ("DELETE FROM people WHERE id IN (SELECT min(id) + 2 FROM people)", 1),
        ("DELETE FROM people WHERE id = 3", 0),
    ]
    for number, (statement, count) in enumerate(steps):
        assert column(statement) == [count], statement
        if number % 3 == 1:
            broker.cli("table", "maintain", "people")
    broker.crash_and_restart()
    rows = broker.sql("SELECT id, name, score, tags, CAST(at AS DATE) AS day FROM people ORDER BY id")
    assert [list(row.values()) for row in rows] == [
        [1, None, 1.5, ["a"], "2026-01-02"],
        [2, "n2", 7.0, None, None],
        [40, "4", None, None, None],
    ]
    assert (column("TRUNCATE people"), column("SELECT count(*) FROM people")) == ([3], [0])


@pytest.mark.usefixtures("people")
def test_a_statement_that_is_refused_or_fails_changes_nothing(broker, cluster, column, refusal):
    topic = cluster.create_topic(1)
    broker.cli("expansion", "create", topic, "--into", "expanded", "--columns", "n INT")
    broker.sql("CREATE VIEW few AS SELECT * FROM people")
    refusals = {
        "UPDATE people SET id = 1 / (id - 5)": "zero",
        "UPDATE people SET id = name": "n1",
        "UPDATE people SET nothing = 1": "no column nothing",
        "UPDATE people SET id = 1, id = 2": "twice",
        "DELETE FROM people RETURNING id": "RETURNING",
        "DELETE FROM people LIMIT 1": "LIMIT",
        "WITH one AS (SELECT 1) DELETE FROM people": "WITH",
        "DELETE FROM nobody": "not found",
        "DELETE FROM kafka_topics.shop.public.things": 'kafka_topics."shop.public.things"',
        "DELETE FROM few": "SQL view",
        "UPDATE expanded SET n = 1": "expansion",
        f"UPDATE kafka_topics.{topic} SET key = NULL": "is a topic",
    }
    for statement, cause in refusals.items():
        assert cause in refusal("sql", statement), statement
    assert column("SELECT sum(id) FROM people") == [21]


@pytest.mark.usefixtures("people")
def test_a_table_of_the_same_name_in_another_schema_is_another_table(broker, column, refusal):
    broker.sql("CREATE SCHEMA old")
    broker.sql("CREATE TABLE old.people AS SELECT id, 'old' AS name FROM people WHERE id <= 3")
    same = "old.people.id = public.people.id"
    update = f"UPDATE people SET name = old.people.name FROM old.people WHERE {same} AND old.people.id = 3"
    assert column(update) == [1]
    assert column(f"DELETE FROM people USING old.people WHERE {same} AND old.people.id = 1") == [1]
    assert column(f"DELETE FROM old.people WHERE NOT EXISTS (SELECT 1 FROM public.people WHERE {same})") == [
        1
    ]
    for other in "people", "public.people AS people", "(SELECT 1 AS id) people":
        unclear = (
            f"DELETE FROM old.people WHERE EXISTS (SELECT 1 FROM {other} WHERE people.id = old.people.id)"
        )
        assert "alias" in refusal("sql", unclear)
    assert column("SELECT name FROM people ORDER BY id") == ["n2", "old", "n4", "n5", "n6"]


def test_statements_on_one_table_follow_one_another(broker, column):
    broker.sql("CREATE TABLE counter AS SELECT 0 AS n")
    with ThreadPoolExecutor(6) as threads:
        updates = [threads.submit(column, "UPDATE counter SET n = n + 1") for _ in range(24)]
        while not all(update.done() for update in updates):
            assert column("SELECT count(*) FROM counter") == [1]
            broker.cli("table", "maintain", "counter")
    assert [update.result() for update in updates] == [[1]] * 24
    assert column("SELECT n FROM counter") == [24]


def test_a_query_sees_all_of_a_delete_or_none_of_it(broker, cluster, column):
    topic = cluster.create_topic(4)
    cluster.produce(topic, numbered("r", partitions=4, each=12))
    with ThreadPoolExecutor(1) as thread:
        deletes = [f"DELETE FROM kafka_topics.{topic} WHERE _offset = {offset}" for offset in range(12)]
        deleting = thread.submit(lambda: [column(statement) for statement in deletes])
        while not deleting.done():
            assert column(f"SELECT count(*) % 4 FROM kafka_topics.{topic}") == [0]
    assert deleting.result() == [[4]] * 12


@pytest.mark.usefixtures("people")
def test_a_driver_binds_parameters(broker, column):
    with dbapi.connect(f"grpc://{broker.http_address}", autocommit=True) as link, link.cursor() as cursor:
        cursor.executemany("DELETE FROM people WHERE id = $1", [(1,), (2,), (2,)])
        assert cursor.rowcount == 2
        cursor.execute("UPDATE people SET name = $1, score = $2 WHERE id = $3", ("x", 2, 3))
        assert cursor.fetchall() == [(1,)]
    assert column("SELECT name || score FROM people WHERE id <= 3") == ["x2.0"]


@pytest.mark.parametrize("client", DRIVERS, indirect=True)
def test_every_client_reads_past_the_gaps(broker, client, cluster, group):
    topic = cluster.create_topic(3)
    sealed, fresh = numbered("sealed", partitions=3, each=30), numbered("fresh", partitions=3, each=30)
    producer = Producer(cluster.settings | {"compression.type": "gzip"})
    send(producer, topic, sealed)
    broker.maintain(topic)
    send(producer, topic, fresh)
    # The start and the end of one partition, every other event of the next, and all of the last.
    chosen = (
        "CASE _partition WHEN 0 THEN _offset NOT BETWEEN 10 AND 49 WHEN 1 THEN _offset % 2 = 0 ELSE true END"
    )
    assert broker.sql(f"DELETE FROM kafka_topics.{topic} WHERE {chosen}") == [{"count": 110}]

    left = [*sealed[10:30], *fresh[:20], *sealed[31:60:2], *fresh[31:60:2]]
    member = client.join(topic, group)
    member.expect(left)
    later = numbered("later", partitions=3)
    cluster.produce(topic, later)
    member.expect(left + later)


def test_deleting_the_current_event_of_a_compacted_topic_uncovers_no_older_one(broker, cluster, column):
    topic = cluster.create_topic(2, {"cleanup.policy": "compact"})
    kept = [Record(0, "b", "1"), Record(1, "a", "1")]
    cluster.produce(topic, [Record(0, "a", "1"), *kept, Record(0, "a", "2")])
    assert column(f"DELETE FROM kafka_topics.{topic} WHERE text(value) = '2'") == [1]
    assert cluster.records(topic) == kept


def test_nor_does_it_uncover_one_whose_transaction_commits_later(cluster, column):
    topic = cluster.create_topic(1, {"cleanup.policy": "compact"})
    producer = cluster.transactional_producer("open")
    producer.begin_transaction()
    send(producer, topic, [Record(0, "a", "1"), Record(0, "b", "1")])
    cluster.produce(topic, [Record(0, "a", "2")])
    assert column(f"DELETE FROM kafka_topics.{topic} WHERE key = 'a'") == [1]
    producer.commit_transaction()
    assert cluster.records(topic) == [Record(0, "b", "1")]


def test_a_deleted_row_stays_deleted_through_rebuilds_and_resharding(broker, cluster, column):
    topic = cluster.create_topic(3)
    broker.cli("expansion", "create", topic, "--into", "t", "--columns", "n INT", "--explode")
    cluster.produce(topic, [Record(n % 3, None, json.dumps([{"n": n}, {"n": -n}])) for n in range(1, 5)])
    assert column("DELETE FROM t WHERE n IN (1, -1, 2)") == [3]
    [answer] = broker.sql(f"DELETE FROM kafka_topics.{topic} WHERE text(value) LIKE '%3%'")
    assert answer["count"] == 1
    assert "public.t, keeps its rows" in answer["notice"]
    for shards in 1, 2:
        broker.stop()
        broker.tools("reshard", "--shards", str(shards))
        broker.shards = shards
        broker.start()
        broker.cli("expansion", "rebuild", topic)
        assert column("SELECT n FROM t ORDER BY n") == [-4, -3, -2, 3, 4]


@pytest.mark.parametrize("options", [[], ["--upsert"]])
def test_maintenance_leaves_no_deleted_byte_in_the_directory(broker, cluster, column, options):
    topic, other, erased = cluster.create_topic(2), cluster.create_topic(2), secret()
    broker.cli("expansion", "create", topic, "--into", "t", "--columns", "who VARCHAR", *options)
    broker.sql(f"CREATE TABLE plain AS SELECT * FROM (VALUES ('{erased}'), ('other')) v(who)")
    for number, codec in enumerate(["lz4", "none", "lz4"]):
        producer = Producer(cluster.settings | {"compression.type": codec})
        events = [
            Record(n % 2, who, json.dumps({"who": who})) for n, who in enumerate(["a", erased, "b", "c"])
        ]
        send(producer, topic, events)
        send(producer, other, numbered("r", partitions=2))
        if number == 0:
            broker.maintain(other)
        elif number == 1:
            broker.crash_and_restart()
    # A file that is still being sealed cannot be decoded.
    whole = [
        (name, content)
        for name, content in files_of(broker)
        if "parquet" not in name or content.endswith(b"PAR1")
    ]
    assert {name.rsplit(".", 1)[1] for name in holding(erased, whole)} == {"segment", "parquet"}

    assert column(f"DELETE FROM kafka_topics.{topic} WHERE key = '{erased}'") == [3]
    assert column(f"DELETE FROM t WHERE who = '{erased}'") == [1 if options else 3]
    assert column("UPDATE plain SET who = 'nobody' WHERE who > 'z'") == [1]
    assert "\n" not in broker.cli("topic", "maintain", topic).strip()
    broker.cli("table", "maintain", "plain")
    assert holding(erased, files_of(broker)) == []
    assert len(cluster.records(topic)) == 9
    broker.stop()
    broker.tools("verify")
    broker.start()


def test_maintenance_says_what_keeps_deleted_rows_on_the_disk(broker, cluster):
    topic = cluster.create_topic(1)
    cluster.produce(topic, numbered("r"))
    producer = cluster.transactional_producer("open")
    producer.begin_transaction()
    send(producer, topic, numbered("open"))
    broker.sql(f"DELETE FROM kafka_topics.{topic}")
    assert "An open transaction" in broker.cli("topic", "maintain", topic)
    producer.commit_transaction()
    assert "An open transaction" not in broker.cli("topic", "maintain", topic)
    assert cluster.records(topic) == numbered("open")
