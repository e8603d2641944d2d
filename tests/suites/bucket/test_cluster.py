"""`--cluster`, against a real store."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import polars as pl
import pytest
from adbc_driver_flightsql import dbapi
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.schema_registry.avro import AvroSerializer

from harness.broker import Stoa, http
from harness.cluster import Cluster
from harness.driver import DRIVERS, Client
from harness.erasure import files_of, holding, objects_of, secret
from harness.ledger import Ledger
from harness.process import run
from harness.records import Record, by_partition, numbered
from harness.registry import Registry, record
from harness.secured import SecuredStoa
from harness.store import Fault, environment
from harness.waiting import settles, wait_for

pytestmark = [pytest.mark.stoa_only, pytest.mark.long]


def count(node, topic):
    return node.sql(f"SELECT count(*) AS n, count(value) AS filled FROM kafka_topics.{topic}")[0]["n"]


def test_any_node_answers_for_the_whole_cluster(nodes):
    one, two, three = members = [nodes.add() for _ in range(3)]
    nodes.await_balance(*members)
    ledger = Ledger(one)
    for node in members:
        ledger.write(40)
        assert count(node, ledger.topic) == len(ledger.acknowledged)
        ledger.move_to(node)
        ledger.check()
        node.maintain(ledger.topic)

    two.cli("topic", "create", "lines", "--partitions", "4")
    for node in members:
        node.cli("produce", "lines", stdin=f'{{"port": {node.port}}}\n' * 5)
    assert [len(node.cli("consume", "lines").splitlines()) for node in members] == [15] * 3
    three.cli("expansion", "create", "lines", "--into", "ports", "--infer", "--backfill")
    settles(
        lambda: one.sql("SELECT count(DISTINCT port) AS n, count(*) AS m FROM ports"), [{"n": 3, "m": 15}]
    )
    one.cli("sql", "CREATE TABLE notes (note VARCHAR, tags INT[])")
    for node in members:
        node.cli("sql", "INSERT INTO notes VALUES ('a', [1, 2])")
        node.cli("group", "reset", f"g{node.port}", "--topic", "lines", "--to", "earliest")
    assert two.sql("SELECT * FROM notes") == [{"note": "a", "tags": [1, 2]}] * 3
    assert [group["lag"] for group in json.loads(three.cli("group", "list", "--json"))] == [15] * 3
    for node in members:
        one.cli("group", "delete", f"g{node.port}")

    producer = Cluster(three.bootstrap).transactional_producer("across")
    for ending in producer.abort_transaction, producer.commit_transaction:
        producer.begin_transaction()
        for partition in range(4):
            producer.produce("lines", "{}", partition=partition)
        producer.flush()
        assert count(two, "lines") == 15
        ending()
    assert [count(node, "lines") for node in members] == [19] * 3

    request = urllib.request.Request(f"{one.url}/node/v1", b"x" * 100, {"stoa-pass": "guess"})
    with pytest.raises(urllib.error.HTTPError, match="403"):
        http.open(request)


def test_flight_and_the_s3_face_show_every_nodes_rows(nodes, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    one, _ = members = [nodes.add(), nodes.add()]
    nodes.await_balance(*members)
    cluster = Cluster(one.bootstrap)
    topic, records = cluster.create_topic(4), numbered("row", partitions=4)
    cluster.produce(topic, records)
    values = sorted(record.value.encode() for record in records)
    for node in members:
        with (
            dbapi.connect(f"grpc://{node.http_address}", autocommit=True) as flight,
            flight.cursor() as cursor,
        ):
            cursor.execute(f"SELECT value FROM kafka_topics.{topic}")
            assert sorted(value for (value,) in cursor.fetchall()) == values
    one.maintain(topic)
    made_up = dict.fromkeys(["aws_access_key_id", "aws_secret_access_key", "aws_region"], "any")
    for node in members:
        options = made_up | {"aws_endpoint_url": f"http://{node.s3_address}"}
        rows = pl.scan_parquet(f"s3://default/kafka_topics/{topic}/", storage_options=options).select("value")
        assert sorted(rows.collect()["value"]) == values


def test_every_node_opens_a_new_views_listener(nodes):
    one, two = nodes.add(), nodes.add()
    nodes.await_balance(one, two)
    # With port 0, the nodes of one machine do not collide.
    one.cli("view", "create", "team", "--listen", "127.0.0.1:0")

    def addresses():
        return next(view for view in json.loads(two.cli("view", "list", "--json")) if view["name"] == "team")[
            "addresses"
        ]

    cluster = Cluster(wait_for("the ports", addresses)[0].split(",")[0])
    topic, records = cluster.create_topic(4), numbered("team", partitions=4)
    cluster.produce(topic, records)
    assert cluster.records(topic) == by_partition(records)
    assert topic not in one.cli("topic", "list")


def test_shards_move_to_a_new_node_and_from_a_stopped_one_without_copying(nodes, store):
    first = nodes.add()
    ledger = Ledger(first)
    ledger.write(100, size=5000)
    first.maintain(ledger.topic)
    sealed = {name: size for name, size in store.objects(nodes.url).items() if name.endswith(".parquet")}
    second = nodes.add()
    assert ledger.write(40) == 40
    nodes.await_balance(first, second)
    assert ledger.write(40) == 40
    first.stop()
    assert ledger.write(40) == 40
    nodes.await_balance(second)
    assert "fallen silent" not in second.log.read_text()
    ledger.move_to(second)
    ledger.check()
    assert sealed.items() <= store.objects(nodes.url).items()
    with pytest.raises(AssertionError, match="give --cluster"):
        run([first.binary, "serve", "--data-dir", str(first.data)])


def test_a_write_that_commits_during_a_handover_is_answered_as_done(nodes):
    # Each write waits for its commit, so some are waiting whenever a shard moves.
    first = nodes.add(["--linger", "500ms"])
    first.cli("topic", "create", "t", "--partitions", "4")
    moved = threading.Event()

    def write(partition):
        command = [first.binary, "produce", "t", "--partition", str(partition), "--url", first.url]
        done = 0
        while not moved.is_set():
            done += subprocess.run(command, input=b"x\n", capture_output=True).returncode == 0
        return done

    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(write, range(4))
        try:
            wait_for("the first writes", lambda: count(first, "t") >= 4)
            nodes.await_balance(first, nodes.add())
        finally:
            moved.set()
    assert count(first, "t") == sum(counts)


def test_a_node_whose_disk_fails_gives_its_shards_up_until_it_works_again(nodes):
    ailing, other = nodes.add(), nodes.add()
    nodes.await_balance(ailing, other)
    ledger = Ledger(other)
    ledger.write(40)
    shutil.rmtree(ailing.data / "cache")
    # The next segment needs a new file.
    with suppress(AssertionError):
        other.maintain(ledger.topic)
    nodes.await_balance(other)
    assert "until its disk works again" in ailing.log.read_text()
    assert ledger.write(40) == 40
    (ailing.data / "cache").mkdir()
    nodes.await_balance(ailing, other)
    ledger.move_to(ailing)
    ledger.check()


def test_a_node_whose_disk_is_nearly_full_serves_only_if_no_other_does(nodes, tmp_path):
    crowded, disk = nodes.add(), tmp_path / "disk"
    crowded.stop()
    run(["mount", "--mkdir", "-t", "tmpfs", "-o", "size=200m", "tmpfs", str(disk)])
    try:
        crowded.data = disk / "data"
        crowded.start()
        ledger = Ledger(crowded)
        ledger.write(40)
        (disk / "ballast").write_bytes(bytes(175 << 20))
        wait_for("the node to notice", lambda: "nearly full" in crowded.log.read_text())
        ledger.check()
        other = nodes.add()
        nodes.await_balance(other)
        ledger.move_to(other)
        assert ledger.write(40) == 40
        (disk / "ballast").unlink()
        nodes.await_balance(crowded, other)
        ledger.check()
    finally:
        run(["umount", "--lazy", str(disk)])


def test_a_directory_becomes_a_cluster(nodes, store, tmp_path):
    local = Stoa(tmp_path, nodes.shards)
    try:
        local.start()
        ledger = Ledger(local)
        ledger.write(40)
        local.maintain(ledger.topic)
        ledger.write(40)
        local.cli("group", "reset", "readers", "--topic", ledger.topic, "--to", "3")
    finally:
        local.kill()
    run([*environment(store.port), local.binary, "upload", nodes.url, "--data-dir", str(local.data)])
    node = nodes.add()
    ledger.move_to(node)
    assert ledger.write(8) == 8
    ledger.check()
    assert Cluster(node.bootstrap).committed("readers") == dict.fromkeys(range(4), 3)


def test_a_killed_nodes_shards_serve_again_with_everything_acknowledged(nodes):
    one, two, three = members = [nodes.add() for _ in range(3)]
    nodes.await_balance(*members)
    ledger = Ledger(two)
    ledger.write(100)
    one.kill()
    killed = time.monotonic()
    assert count(three, ledger.topic) == 100
    print(f"a query was answered {time.monotonic() - killed:.1f} s after the kill")
    assert ledger.write(40) == 40
    print(f"every shard took a write {time.monotonic() - killed:.1f} s after the kill")
    nodes.await_balance(two, three)
    ledger.check()

    two.kill()
    three.kill()
    ledger.move_to(nodes.add())
    ledger.check()


@pytest.mark.parametrize("fault", ["paused", "cut off"])
def test_a_node_that_comes_back_gives_no_stale_answer(nodes, fault):
    old, other = nodes.add(), nodes.add()
    nodes.await_balance(old, other)
    ledger = Ledger(other)
    ledger.write(40)
    old.gateway.fault = Fault.HANGING
    if fault == "paused":
        os.kill(old.pid, signal.SIGSTOP)
    nodes.await_balance(other)
    ledger.move_to(other)
    assert ledger.write(40) == 40
    os.kill(old.pid, signal.SIGCONT)

    # It cannot learn that it has been replaced, and must still not answer.
    query = [old.binary, "sql", "--url", old.url, f"SELECT count(*) FROM kafka_topics.{ledger.topic}"]
    assert "not in touch" in subprocess.run(query, capture_output=True, text=True).stderr
    asking = ["kcat", "-b", old.bootstrap, "-m", "2", "-Q", "-t", f"{ledger.topic}:0:-1"]
    assert subprocess.run(asking, capture_output=True, timeout=60).returncode != 0
    assert old.metric("cluster_lease") == 0

    old.gateway.fault = Fault.NONE
    nodes.await_balance(old, other)
    assert count(old, ledger.topic) == 80
    assert ledger.write(40) == 40
    ledger.move_to(old)
    ledger.check()


@pytest.mark.timeout(400)
def test_every_library_follows_its_shards_from_node_to_node(nodes, processes):
    first, second = nodes.add(), nodes.add()
    nodes.await_balance(first, second)
    cluster = Cluster(second.bootstrap)
    # franz-go compresses with Snappy, which kafkajs cannot read.
    topic, written = cluster.create_topic(4, {"compression.type": "uncompressed"}), []
    # Not every driver takes a list, so they all begin with the node that stays.
    clients = [Client(name, second.bootstrap, processes) for name in DRIVERS]
    # By default sarama's producer gives up sooner than a dead node is noticed, so Java's gets the kill.
    clients.sort(key=lambda client: ["sarama", "confluent", "franz", "java", "kafkajs"].index(client.name))
    members = [client.join(topic, client.name, read_committed=True) for client in clients]
    moves = [lambda: None, nodes.add, first.stop, lambda: nodes.all[2].kill(), first.start]
    for client, move in zip(clients, moves, strict=True):
        move()
        records = numbered(client.name, partitions=4)
        client.transact(topic, (records, True))
        written += records
        # A member that joins again reads from its last commit, and so may read a record twice.
        for member in members:
            settles(lambda member=member: list(dict.fromkeys(member.records())), by_partition(written))
        for each in clients:
            ends = dict.fromkeys(range(4), len(written) // 4)
            wait_for(
                "commits",
                lambda name=each.name, ends=ends: all(
                    cluster.committed(name).get(at, 0) >= end for at, end in ends.items()
                ),
            )


def test_replaced_files_leave_the_bucket(nodes, store):
    node = nodes.add(["--query-timeout", "1s"])
    ledger = Ledger(node)
    ledger.write(200, size=10_000)
    node.maintain(ledger.topic)
    ledger.write(200, size=10_000)
    node.cli("topic", "delete", ledger.topic)
    node.cli("sql", f"DROP TABLE {ledger.topic}")
    settles(lambda: sum(store.objects(nodes.url).values()) < 500_000, True)


def test_nodes_with_certificates_of_their_own_share_their_users(nodes, store, tmp_path):
    members = []
    for name in "one", "two":
        (tmp_path / name).mkdir()
        node = SecuredStoa(tmp_path / name)
        node.log, node.launcher, node.flags = (
            tmp_path / f"{name}.log",
            environment(store.port),
            ["--cluster", nodes.url],
        )
        members.append(node)
    one, two = members
    try:
        one.start()
        wait_for("a lease", lambda: "recovered" in one.log.read_text())
        one.create_first_admin()
        two.start()
        wait_for("a shard", lambda: "recovered" in two.log.read_text())
        two.cli("topic", "create", "t", "--partitions", "2")
        for node in members:
            node.cli("produce", "t", "--key-separator", ":", stdin="a:1\nb:2\nc:3\nd:4\n")
        assert [count(node, "t") for node in members] == [8, 8]
    finally:
        for node in members:
            node.kill()


def test_schemas_and_rebuilds_work_through_any_node_and_outlive_them(nodes):
    first, second = nodes.add(), nodes.add()
    nodes.await_balance(first, second)
    first.cli("topic", "create", "orders", "--partitions", "4")
    second.cli("expansion", "create", "orders", "--into", "orders", "--registry", "--evolve")
    for node, kind, number in [(first, "int", 1), (second, "long", 2**40)]:
        serializer = AvroSerializer(Registry(node).client(), record({"name": "id", "type": kind}))
        Registry(node).produce("orders", serializer, [{"id": number}])
    lines = "".join(f'{key}:{{"id": 0, "f{key}": 1}}\n' for key in range(8))
    first.cli("produce", "orders", "--key-separator", ":", stdin=lines)
    admin = AdminClient({"bootstrap.servers": nodes.bootstrap})
    for deletion in admin.delete_records([TopicPartition("orders", 0, 2)]).values():
        deletion.result()
    second.cli("expansion", "rebuild", "orders")
    first.kill()
    second.kill()
    third = nodes.add()
    nodes.await_balance(third)
    assert Registry(third).call("GET", "/subjects/orders-value/versions") == [1, 2]
    query = "SELECT count(*) AS n, sum(id) AS ids, count(f7) AS f7, count(_excess) AS excess FROM orders"
    assert third.sql(query) == [{"n": 10, "ids": 2**40 + 1, "f7": 1, "excess": 0}]


def test_any_node_deletes_and_the_bytes_leave_the_bucket_when_maintenance_says(nodes, store):
    first, second = (nodes.add(["--query-timeout", "10s"]) for _ in range(2))
    nodes.await_balance(first, second)
    cluster, erased = Cluster(nodes.bootstrap), secret()
    topic = cluster.create_topic(4)
    first.cli("expansion", "create", topic, "--into", "t", "--columns", "who VARCHAR, n INT", "--upsert")
    first.sql("CREATE TABLE counter AS SELECT 0 AS n")
    for n in range(2):
        cluster.produce(
            topic,
            [Record(at, who, json.dumps({"who": who, "n": n})) for at in range(4) for who in ("a", erased)],
        )
        assert second.sql("SELECT count(*) AS rows, min(n) AS n FROM t") == [{"rows": 8, "n": n}]
        if n == 0:
            first.maintain(topic)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda node: node.sql("UPDATE counter SET n = n + 1"), [first, second] * 3))
    assert first.sql(f"DELETE FROM kafka_topics.{topic} WHERE key = '{erased}'")[0]["count"] == 8
    assert second.sql(f"DELETE FROM t WHERE who = '{erased}'") == [{"count": 4}]
    assert {record.key for record in cluster.records(topic)} == {"a"}

    assert holding(erased, objects_of(store, nodes.url))
    delay_s = int(re.search(r"leave the bucket in (\d+) seconds", second.cli("topic", "maintain", topic))[1])
    assert holding(erased, [*files_of(first), *files_of(second)]) == []
    time.sleep(delay_s)
    assert holding(erased, objects_of(store, nodes.url)) == []
    first.kill()
    nodes.await_balance(second)
    assert second.sql("SELECT count(*) AS rows, (SELECT n FROM counter) AS n FROM t") == [{"rows": 4, "n": 6}]


def test_a_backfill_is_done_only_once_a_query_has_its_rows(nodes):
    node = nodes.add()
    nodes.await_balance(node)
    node.cli("topic", "create", "t", "--partitions", "1")
    node.cli("produce", "t", stdin='{"n": 1}\n' * 3)
    node.gateway.delay_s = 0.7
    node.cli("expansion", "create", "t", "--into", "t", "--columns", "n INT", "--backfill")
    assert node.sql("SELECT count(*) AS n FROM t") == [{"n": 3}]
