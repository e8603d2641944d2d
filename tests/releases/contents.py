"""Fills a server with a little of everything that Stoa stores."""

import json
import time
from collections.abc import Callable

from confluent_kafka import Consumer, Producer, TopicPartition

from harness.broker import Stoa
from harness.cluster import Cluster
from harness.waiting import PATIENCE_S, wait_for
from releases.answers import PASSWORD

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
# A repair is given the segment that holds this to mend.
MARK = "this event is damaged later"
# Each column's type, with a value for it.
COLUMNS = {
    "flag": ("BOOLEAN", True),
    "i8": ("TINYINT", -128),
    "i16": ("SMALLINT", -32768),
    "i32": ("INT", -(2**31)),
    "i64": ("BIGINT", -(2**63)),
    "u8": ("TINYINT UNSIGNED", 255),
    "u16": ("SMALLINT UNSIGNED", 65535),
    "u32": ("INT UNSIGNED", 2**32 - 1),
    "u64": ("BIGINT UNSIGNED", 2**64 - 1),
    "f32": ("REAL", 1.5),
    "f64": ("DOUBLE", -2.25e300),
    "price": ("DECIMAL(12, 2)", "59.97"),
    "huge": ("DECIMAL(38, 10)", "1234567890123456789012345678.0123456789"),
    "words": ("VARCHAR", "naïve ☃"),
    "raw": ("BYTEA", "bytes"),
    "born": ("DATE", "2026-12-05"),
    "alarm": ("TIME", "23:59:58.123456789"),
    "ms": ("TIMESTAMP(3)", "2026-12-05T10:00:00.123Z"),
    "us": ("TIMESTAMP(6)", "2026-12-05T10:00:00.123456Z"),
    "ns": ("TIMESTAMP", "2026-12-05T10:00:00.123456789Z"),
    "tags": ("VARCHAR[]", ["a", None]),
    "counts": ("MAP(VARCHAR, INT)", {"x": 1}),
    "nested": ("STRUCT<a INT, b STRUCT<c DATE>[]>", {"a": 1, "b": [{"c": "2026-01-01"}]}),
}
# Nothing may expire, however late the files are opened.
FLAGS = ["--set", f"offsets.retention.minutes={2**31 - 1}"]
_FOR_EVER = ["--set", "retention.ms=-1"]
_DAY_MS = 86_400_000


class Contents:
    """Each `write` adds the same kinds of thing, so that they end up in every kind of file."""

    def __init__(self, server: Stoa) -> None:
        self._server, self._cluster = server, Cluster(server.bootstrap)
        self._rounds = 0
        # They stay open, and stay members, until the server is killed.
        self._clients: list[Producer | Consumer] = []

    def moved_to(self, server: Stoa) -> "Contents":
        self._server, self._cluster = server, Cluster(server.bootstrap)
        return self

    def define(self) -> None:
        cli = self._server.cli
        cli("view", "create", "team", "--listen", "127.0.0.1:0")
        for topic in "plain", "typed", "flat", "paid", "pending":
            cli("topic", "create", topic, "--partitions", "2", *_FOR_EVER)
        cli("topic", "set", "flat", "message.timestamp.type=LogAppendTime", "compression.type=lz4")
        compacted = ["--set", "cleanup.policy=compact", "--set", f"delete.retention.ms={100_000 * _DAY_MS}"]
        cli("topic", "create", "latest", "--partitions", "2", *compacted)
        cli("--view", "team", "topic", "create", "own", "--partitions", "1", *_FOR_EVER)
        declared = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
        cli("expansion", "create", "typed", "--into", "shop.typed", "--columns", f"{declared}, gone INT")
        cli("sql", f"CREATE TABLE shop.inserted ({declared})")
        cli("user", "create", "ana", "--admin", stdin=PASSWORD)
        cli("user", "create", "bo", stdin=PASSWORD)
        cli("user", "key", "create", "bo")
        cli("acl", "add", "bo", "read", "--table", "shop.", "--prefixed")
        cli("acl", "add", "bo", "write", "--topic", "paid", "--host", "127.0.0.2", "--deny")

    def write(self) -> None:
        cli, number = self._server.cli, self._rounds
        self._rounds += 1
        for partition, codec in enumerate(CODECS):
            producer = self._producer(codec)
            headers: list[tuple[str, str | bytes | None]] = [("h", b"\xff"), ("h", None)]
            producer.produce("plain", f"{codec} " * 30, f"{number}", partition % 2, headers=headers)
            producer.produce("plain", None, None, partition % 2, timestamp=1_700_000_000_000)
            producer.flush()
        full = json.dumps({name: value for name, (_, value) in COLUMNS.items()})
        producer = self._producer("none")
        for partition in 0, 1:
            for value in full, '{"i8": 300, "other": 1, "gone": 2}', "not JSON":
                producer.produce("typed", value, partition=partition)
            producer.produce("flat", json.dumps({"who": {"id": number}}), partition=partition)
            for key, latest in ("kept", f"{number}"), (f"erased {number}", "x"), (f"erased {number}", None):
                producer.produce("latest", latest, key, partition)
        producer.flush()
        cli("sql", f"INSERT INTO shop.inserted SELECT {', '.join(COLUMNS)} FROM shop.typed LIMIT 2")
        cli("--view", "team", "produce", "own", stdin=f"{number}\n")
        cli("topic", "create", "dropped", "--partitions", "2")
        cli("produce", "dropped", stdin="x\n")
        cli("topic", "delete", "dropped")
        self._transact("ended", "paid", Producer.abort_transaction)
        self._transact("ended", "paid", Producer.commit_transaction)

    def seal(self) -> None:
        self._server.maintain("latest")

    def open_transaction(self) -> None:
        """Keeps its segment from being sealed."""
        self._transact(f"open {self._rounds}", "pending", lambda _: None)

    def finish(self) -> None:
        """Leaves every kind of change in the newest segments."""
        cli = self._server.cli
        self.write()
        cli("expansion", "drop-columns", "typed", "gone")
        cli("expansion", "add-columns", "typed", "other INT")
        columns = ["--columns", "who STRUCT<id INT>", "--flatten", "--copy-source", "--backfill"]
        cli("expansion", "create", "flat", "--into", "shop.flat", *columns)
        self._cluster.delete_records("plain", 1)
        for group in "outsider", "deleted":
            cli("group", "reset", group, "--topic", "plain", "--to", "latest")
        cli("group", "delete", "deleted")
        for group, protocol in ("classic", "classic"), ("modern", "consumer"):
            settings = {"group.id": group, "group.protocol": protocol, "auto.offset.reset": "earliest"}
            consumer = Consumer({**self._cluster.settings, **settings, "enable.auto.commit": False})
            consumer.subscribe(["plain"])
            assert consumer.poll(PATIENCE_S) is not None
            consumer.commit(asynchronous=False)
            self._clients.append(consumer)
        self.open_transaction()
        producer = self._producer("none")
        for value in MARK, "the last event":
            producer.produce("plain", value, partition=0)
            producer.flush()
        # An empty commit follows the last.
        time.sleep(1)

    def _producer(self, codec: str) -> Producer:
        settings = {"enable.idempotence": True, "compression.type": codec, "linger.ms": 50}
        producer = Producer({**self._cluster.settings, **settings})
        wait_for("the topics", lambda: producer.list_topics(timeout=PATIENCE_S).topics)
        return producer

    def _transact(self, name: str, topic: str, end: Callable[[Producer], None]) -> None:
        producer = self._cluster.transactional_producer(name, _DAY_MS)
        producer.begin_transaction()
        for partition in 0, 1:
            producer.produce(topic, f"{end.__name__} {self._rounds}", partition=partition)
        reader = Consumer({**self._cluster.settings, "group.id": "in_transaction"})
        offsets = [TopicPartition("plain", 0, self._rounds + (100 if topic == "pending" else 0))]
        producer.send_offsets_to_transaction(offsets, reader.consumer_group_metadata())
        producer.flush()
        reader.close()
        end(producer)
        self._clients.append(producer)
