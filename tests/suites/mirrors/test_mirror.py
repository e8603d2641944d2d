"""`stoa mirror`, from another Stoa and, in the long tier, from Apache Kafka."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from harness.broker import Stoa
from harness.cluster import Cluster, send
from harness.driver import Client
from harness.mirror import Mirror, everything
from harness.process import refusal
from harness.records import Record, numbered
from harness.registry import Registry, record
from harness.secured import SecuredStoa, password
from harness.waiting import settles, wait_for

pytestmark = pytest.mark.stoa_only

HOUR_MS = 3_600_000


def test_a_copy_has_the_same_offsets_and_bytes_and_goes_on_from_the_end(broker, cluster, origin):
    topic = origin.create_topic(2, {"retention.ms": "-1"})
    origin.produce(topic, [*numbered("gone", 2), Record(0, None, None, (("h", "1"), ("h", "")))])
    origin.delete_records(topic, 2)
    producer = origin.transactional_producer("writer")
    for label in "committed", "aborted", "last":
        producer.begin_transaction()
        send(producer, topic, numbered(label, 2))
        producer.abort_transaction() if label == "aborted" else producer.commit_transaction()
    for codec in "gzip", "snappy", "lz4", "zstd":
        send(Producer(origin.settings | {"compression.type": codec}), topic, numbered(codec * 50, 2, 40))
    mirror = Mirror(broker, origin.settings["bootstrap.servers"])
    mirror.await_copy(topic)
    expected = everything(origin, topic)
    assert everything(cluster, topic) == expected
    assert "100%" in broker.cli("mirror", "show", "m")
    assert broker.metric("mirror_lag") == 0
    assert "mirror" in refusal(broker.cli, "produce", topic, stdin="early\n")
    with pytest.raises(KafkaException, match="POLICY_VIOLATION"):
        cluster.delete_records(topic, 3)

    broker.maintain(topic)
    broker.crash_and_restart()
    assert everything(cluster, topic) == expected
    offsets = broker.sql(
        f"SELECT external_offset AS o FROM kafka_topics.{topic} ORDER BY _partition, _offset"
    )
    assert [row["o"] for row in offsets] == [event[1] for event in expected]

    producer.begin_transaction()
    send(producer, topic, numbered("aborted at the end"))
    producer.abort_transaction()
    mirror.promote()
    for each in origin, cluster:
        each.produce(topic, numbered("new", 2))
    assert [event[:2] for event in everything(cluster, topic)] == [e[:2] for e in everything(origin, topic)]
    assert cluster.setting(topic, "retention.ms") == "-1"


def test_a_compacted_topic_keeps_its_gaps_and_expires_only_what_the_source_has(broker, cluster, start_source):
    source = start_source(Stoa)
    origin = Cluster(source.bootstrap)
    topic = origin.create_topic(1, {"cleanup.policy": "compact"})
    origin.produce(topic, [Record(0, f"k{n % 7 if n % 3 else n}", str(n)) for n in range(100)])
    source.maintain(topic)
    origin.produce(topic, [Record(0, "k1", "again"), Record(0, "k1", None)])
    mirror = Mirror(broker, source.bootstrap)
    mirror.await_copy(topic)
    broker.maintain(topic)
    assert 30 < len(expected := everything(origin, topic)) < 50
    assert everything(cluster, topic) == expected
    mirror.promote()
    for each in source, broker:
        each.maintain(topic)
    assert everything(cluster, topic) == everything(origin, topic) != expected


def test_broker_times_follow_the_sources_and_guard_promotion(broker, origin):
    topic = origin.create_topic(
        1, {"retention.ms": str(24 * HOUR_MS), "message.timestamp.after.max.ms": "9" * 18}
    )
    now = int(time.time()) * 1000
    old, recent = now - 48 * HOUR_MS, now - HOUR_MS
    producer = Producer(origin.settings)
    for timestamp in old, 5, recent, old, now + 9000 * HOUR_MS, now + HOUR_MS:
        producer.produce(topic, "v", timestamp=timestamp)
    producer.flush()
    mirror = Mirror(broker, origin.settings["bootstrap.servers"])
    mirror.await_copy(topic)
    query = f"SELECT extract(epoch FROM timestamp_broker) AS s FROM kafka_topics.{topic} ORDER BY _offset"
    for _ in "in the log", "sealed":
        *times, last = [round(row["s"] * 1000) for row in broker.sql(query)]
        assert times == [old, old, recent, recent, recent]
        assert now <= last <= time.time() * 1000
        broker.maintain(topic)
    assert "retention.ms" in refusal(mirror.promote)
    broker.cli("topic", "set", topic, "retention.ms=-1")
    mirror.promote()


def test_new_topics_partitions_settings_and_deletions_follow(broker, cluster, source, origin):
    if isinstance(source, Stoa):
        source.cli("view", "set", "default", "create.partitions.enable=true")
    mirror = Mirror(broker, source.bootstrap, "--topics", "in_.*")
    origin.create_topic(1, prefix="not_in")
    topic = origin.create_topic(1, prefix="in")
    origin.produce(topic, numbered('{"a": 1}'))
    mirror.await_copy(topic)
    broker.cli("expansion", "create", topic, "--into", "s.t", "--columns", "id INT", "--backfill")

    origin.grow(topic, 3)
    origin.produce(topic, [Record(partition, None, '{"id": 7}') for partition in range(3)])
    origin.delete_records(topic, 2)
    origin.change_setting(topic, "retention.ms", "864000000")
    settles(lambda: everything(cluster, topic), everything(origin, topic))
    settles(lambda: cluster.setting(topic, "retention.ms"), "864000000")
    assert broker.sql("SELECT sum(id) AS s FROM s.t") == [{"s": 21}]
    assert [each["name"] for each in mirror.status()["topics"]] == [topic]


def test_groups_follow_unless_they_are_in_use_here(broker, cluster, origin, processes):
    topic = origin.create_topic(1)
    origin.produce(topic, records := numbered("r", each=6))
    for group in "moved", "left":
        origin.commit(group, topic, 2)
    mirror = Mirror(broker, origin.settings["bootstrap.servers"])
    settles(lambda: [cluster.committed(group) for group in ("moved", "left")], [{0: 2}] * 2)
    member = Client("confluent", broker.bootstrap, processes).join(topic, "moved")
    member.expect(records[2:])
    member.leave()
    for group in "moved", "left":
        origin.commit(group, topic, 3)
    mirror.promote()
    assert (cluster.committed("moved"), cluster.committed("left")) == ({0: 6}, {0: 3})


def test_a_deleted_mirror_leaves_no_group_beyond_the_end(broker, cluster, origin):
    topic = origin.create_topic(1)
    origin.produce(topic, numbered("r"))
    origin.commit("ahead", topic, 1000)
    Mirror(broker, origin.settings["bootstrap.servers"]).await_copy(topic)
    settles(lambda: cluster.committed("ahead"), {0: 1000})
    broker.cli("mirror", "delete", "m")
    assert cluster.committed("ahead") == {0: 3}
    cluster.produce(topic, numbered("new"))


def test_what_would_be_refused_is_reported_before_anything_is_copied(broker, source, origin):
    if isinstance(source, Stoa):
        source.cli("view", "set", "default", "min.retention.ms=0")
    brief, taken = origin.create_topic(1, {"retention.ms": "60000"}), origin.create_topic(1)
    origin.create_topic(1)
    broker.cli("topic", "create", taken, "--partitions", "1")
    message = refusal(Mirror, broker, source.bootstrap)
    assert all(part in message for part in (brief, "min.retention.ms", taken)), message
    broker.cli("topic", "delete", taken)
    broker.cli("view", "set", "default", "min.retention.ms=0")
    assert "topics: 3" in broker.cli("mirror", "create", "m", "--from", source.bootstrap, "--check")
    assert (
        broker.cli("topic", "list", "--json").strip()
        == broker.cli("mirror", "list", "--json").strip()
        == "[]"
    )
    assert "itself" in refusal(Mirror, broker, broker.bootstrap)
    assert "regular expression" in refusal(Mirror, broker, source.bootstrap, "--topics", "a)(b")
    assert "No topic matches" in refusal(Mirror(broker, source.bootstrap, "--topics", "a,b").promote)


def test_promotion_is_refused_while_the_source_takes_events(broker, origin):
    topic, is_over = origin.create_topic(1), Event()
    mirror = Mirror(broker, origin.settings["bootstrap.servers"])

    def produce():
        while not is_over.wait(0.1):
            origin.produce(topic, numbered("r"))

    with ThreadPoolExecutor() as pool:
        producing = pool.submit(produce)
        try:
            assert "still takes events" in refusal(mirror.promote)
            assert "Promoted" in mirror.promote("--force")
        finally:
            is_over.set()
        producing.result()
    broker.cli("produce", topic, stdin="taken\n")


@pytest.mark.parametrize("change", ["made again", "truncated"])
def test_another_history_stops_its_topic_alone(broker, cluster, source, origin, tmp_path, change):
    topic, other = origin.create_topic(1), origin.create_topic(1)
    origin.produce(topic, numbered("first"))
    source.kill()
    shutil.copytree(source.data, earlier := tmp_path / "earlier", ignore=shutil.ignore_patterns("reserve"))
    source.start()
    origin.produce(topic, numbered("second"))
    mirror = Mirror(broker, source.bootstrap)
    mirror.await_copy(topic)
    copied = everything(cluster, topic)

    # The source grows past the copy's end while the mirror does not look.
    broker.kill()
    if change == "truncated":
        source.kill()
        shutil.rmtree(source.data)
        earlier.rename(source.data)
        source.start()
    else:
        admin = AdminClient(origin.settings)
        admin.delete_topics([topic])[topic].result()
        admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
        wait_for("the topic", lambda: topic in admin.list_topics().topics)
    origin.produce(topic, numbered("third", each=20))
    origin.produce(other, numbered("other"))
    broker.start()
    assert change in mirror.await_stop(topic)
    settles(lambda: cluster.records(other), numbered("other"))
    assert everything(cluster, topic) == copied
    assert broker.metric("mirror_stopped") == 1
    assert topic in refusal(mirror.promote)

    broker.cli("topic", "delete", topic)
    mirror.await_copy(topic)
    assert everything(cluster, topic) == everything(origin, topic)


def test_schemas_keep_their_ids(broker, start_source):
    source = start_source(Stoa)
    there, here = Registry(source), Registry(broker)
    field = {"name": "id", "type": "int"}
    first = there.call("POST", "/subjects/unused/versions", {"schema": '"string"'})["id"]
    second = there.call("POST", "/subjects/t-value/versions", {"schema": record(field)})["id"]
    source.cli("topic", "create", "t", "--partitions", "1")
    mirror = Mirror(broker, source.bootstrap, "--registry", there.url)
    broker.cli("expansion", "create", "t", "--into", "s.t", "--registry")
    wider = record(field, {"name": "n", "type": "int", "default": 0})
    third = there.call("POST", "/subjects/t-value/versions", {"schema": wider})["id"]
    there.produce("t", lambda value, _: value, [b"\0" + third.to_bytes(4) + b"\x02\x04"])
    settles(lambda: broker.sql("SELECT count(*) AS n FROM s.t"), [{"n": 1}])
    assert broker.sql("SELECT id, n, _error FROM s.t") == [{"id": 1, "n": 2, "_error": None}]
    mirror.promote()
    for path in (f"/schemas/ids/{number}" for number in (first, second, third)):
        assert here.call("GET", path) == there.call("GET", path)
    assert here.call("POST", "/subjects/new/versions", {"schema": '"int"'})["id"] > third


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_secured_source_gives_its_acls_and_its_secrets_are_not_shown(
    broker, start_source, tmp_path, mechanism
):
    source = start_source(SecuredStoa)
    source.create_first_admin()
    source.cli("topic", "create", "t", "--partitions", "2")
    source.cli("produce", "t", stdin="one\ntwo\n")
    source.create_user("copier", "describe,describe-configs --topic *")
    library = "java" if mechanism == "SCRAM-SHA-512" else "confluent"
    settings = source.kafka_settings(library, "copier", mechanism) | {"acks": "all"}
    (file := tmp_path / "client.properties").write_text("".join(f"{k}={v}\r\n" for k, v in settings.items()))
    wrong = refusal(Mirror, broker, source.bootstrap, "-F", str(file), "-X", "sasl.password=hunter2")
    assert "password" in wrong
    assert "may not read" in refusal(Mirror, broker, source.bootstrap, "-F", str(file))
    source.cli("acl", "add", "copier", "read", "--topic", "*")
    checked = broker.cli("mirror", "create", "m", "--from", source.bootstrap, "-F", str(file), "--check")
    assert "ACLs are not copied" in checked
    assert "No group's offsets" in checked
    source.cli("acl", "add", "copier", "describe", "--group", "*", "--cluster")
    mirror = Mirror(broker, source.bootstrap, "-F", str(file))
    mirror.await_copy("t")
    assert broker.sql("SELECT count(*) AS n FROM kafka_topics.t") == [{"n": 2}]
    settles(lambda: broker.cli("acl", "list"), source.cli("acl", "list"))
    shown = str(mirror.status()) + broker.cli("mirror", "list", "--json") + broker.log.read_text() + wrong
    assert password("copier") not in shown
    assert "hunter2" not in shown


def test_a_mirror_goes_on_after_a_repair(broker, cluster, start_source):
    source = start_source(Stoa, 1)
    origin = Cluster(source.bootstrap)
    topic = origin.create_topic(1)
    origin.produce(topic, numbered("copied", 1))
    mirror = Mirror(broker, source.bootstrap)
    mirror.await_copy(topic)
    own = cluster.create_topic(2)
    for value in "to be damaged", "later":
        cluster.produce(own, [Record(partition, None, value) for partition in range(2)])
    broker.kill()
    for segment in broker.data.glob("shard-*/*.segment"):
        segment.write_bytes(segment.read_bytes().replace(b"to be damaged", b"now it is bad"))
    broker.tools("repair", "--apply")
    broker.start()
    origin.produce(topic, numbered("after the repair", 1))
    settles(lambda: everything(cluster, topic), everything(origin, topic))
