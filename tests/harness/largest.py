"""The largest inputs that a server's limits allow, sent by a real client."""

import base64
import json
import os
import urllib.request
from collections.abc import Iterable
from typing import Any

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from harness.broker import Stoa, http
from harness.cluster import Cluster

MIB = 1 << 20
_PATIENCE_S = 600
Settings = dict[str, Any] | None


class Largest:
    """Each of its loads makes a topic, fills it, has it maintained and reads it back."""

    def __init__(self, broker: Stoa, memory_bytes: int) -> None:
        self._broker, self._cluster = broker, Cluster(broker.bootstrap)
        self.event_bytes = min(memory_bytes // 16, memory_bytes // broker.shards // 8, 64 * MIB) - 1000
        self.batch_bytes = memory_bytes // broker.shards // 4

    def topic(self, columns: str = "", partitions: int = 1, policy: str = "delete") -> str:
        topic = self._cluster.create_topic(
            partitions, {"max.message.bytes": "64MiB", "cleanup.policy": policy}
        )
        if columns:
            self._broker.cli("expansion", "create", topic, "--into", topic, "--columns", columns)
        return topic

    def send(
        self, topic: str, values: Iterable[bytes], codec: str = "none", settings: Settings = None
    ) -> set[str]:
        """In as few batches as can be, unless the settings say otherwise. Returns the errors."""
        sizes = ["message.max.bytes", "batch.size", "queue.buffering.max.messages"]
        whole = dict.fromkeys(sizes, 1_000_000_000) | {"batch.num.messages": 1_000_000, "linger.ms": 5000}
        patient = {"request.timeout.ms": _PATIENCE_S * 1000, "socket.timeout.ms": 300_000}
        quiet = {"delivery.report.only.error": True, "compression.type": codec, "enable.idempotence": True}
        producer, errors = (
            Producer({**self._cluster.settings, **whole, **patient, **quiet, **(settings or {})}),
            set(),
        )
        producer.list_topics(topic)
        for number, value in enumerate(values):
            key = bytes([number % 2])
            producer.produce(topic, value, key, on_delivery=lambda error, _: errors.add(error))
        producer.flush()
        return {error.name() for error in errors if error}

    def read(self, topic: str, partitions: int = 1) -> tuple[int, int]:
        """The number of events, and the bytes of their values."""
        settings = {"group.id": "g", "enable.partition.eof": True, "receive.message.max.bytes": 600 * MIB}
        consumer = Consumer({**self._cluster.settings, **settings, "socket.timeout.ms": 300_000})
        consumer.assign([TopicPartition(topic, partition, 0) for partition in range(partitions)])
        count = size = 0
        while partitions:
            message = consumer.poll(_PATIENCE_S)
            assert message is not None
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                partitions -= 1
            else:
                count, size = count + 1, size + len(message)
        consumer.close()
        return count, size

    def rest(self, route: str, body: object) -> Any:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{self._broker.url}/api/v1/{route}", json.dumps(body).encode(), headers
        )
        return json.load(http.open(request))

    def maintain(self, topic: str) -> None:
        self.rest(f"topics/{topic}/maintain", {})

    def _survives(self, topic: str, expected: tuple[int, int], partitions: int = 1) -> None:
        assert self.read(topic, partitions) == expected
        self.maintain(topic)
        assert self.read(topic, partitions) == expected

    def _count(self, table: str) -> int:
        return int(self._broker.sql(f"SELECT count(*) AS n FROM {table}")[0]["n"])

    def largest_events_compacted(self) -> None:
        topic = self.topic(policy="compact")
        for _ in range(2):
            assert not self.send(
                topic, [os.urandom(self.event_bytes)] * 2, settings={"batch.num.messages": 1}
            )
            self.maintain(topic)
        self._survives(topic, (2, 2 * self.event_bytes))
        assert len(self.rest(f"topics/{topic}/read", {"encoding": "base64"})["events"]) >= 1

    def largest_events_expanded(self) -> None:
        """Each is in its row twice, because it has an error."""
        topic, noise = self.topic("s VARCHAR, a INT"), base64.b64encode(os.urandom(self.event_bytes))
        values = [b'{"a":"no","s":"%s"}' % text[: self.event_bytes] for text in [noise, b"x" * len(noise)]]
        assert not self.send(topic, values, "lz4", {"batch.num.messages": 1})
        self._survives(topic, (2, sum(map(len, values))))
        self._broker.cli("expansion", "drop", topic)
        again = ["--into", f"{topic}_again", "--columns", "s VARCHAR", "--copy-source", "--backfill"]
        self._broker.cli("expansion", "create", topic, *again)
        assert [self._count(topic), self._count(f"{topic}_again")] == [2, 2]

    def too_large_an_event(self) -> None:
        topic, value = (
            self.topic("s VARCHAR, a INT"),
            b'{"a":"no","s":"%s"}' % (b"x" * (self.batch_bytes - 999)),
        )
        assert self.send(topic, [value], "lz4", {"enable.idempotence": False}) <= {
            "MSG_SIZE_TOO_LARGE",
            "INVALID_RECORD",
        }
        self._survives(topic, (0, 0))

    def largest_batches(self) -> None:
        topic, count = self.topic(), min(self.batch_bytes // 80, 1_000_000)
        value = b"x" * (self.batch_bytes // count - 16)
        for codec in "lz4", "zstd", "gzip", "snappy":
            assert not self.send(topic, [value] * count, codec)
        self._survives(topic, (4 * count, 4 * count * len(value)))

    def tiny_events(self) -> None:
        topic, count = self.topic("n INT"), min(self.event_bytes // 20, 1_000_000)
        assert not self.send(topic, [b'{"n":1}'] * count)
        self._survives(topic, (count, 7 * count))
        assert self._count(topic) == count

    def widest_table(self) -> None:
        names = [f"c{number}" for number in range(1990)]
        topic = self.topic(", ".join(f"{name} {'INT' if len(name) % 2 else 'VARCHAR'}" for name in names))
        dense = [json.dumps(dict.fromkeys(names, number)).encode() for number in range(1000)]
        values = [b'{"c7":1}'] * 20_000
        # Each of their rows lists 256 missing names.
        assert not self.send(topic, values, settings={"batch.num.messages": self.batch_bytes // 4096})
        assert not self.send(topic, dense, "lz4", {"batch.size": MIB})
        self._survives(topic, (21_000, sum(map(len, values + dense))))
        assert self._count(topic) == 21_000

    def largest_rest_bodies(self) -> None:
        topic, value = self.topic(), "x" * (self.event_bytes - 1000)
        for _ in range(2):
            self.rest(f"topics/{topic}/events", {"events": [{"value": value}]})
        self._survives(topic, (2, 2 * len(value)))

    def replay(self) -> None:
        """Twice a whole GiB, as small events in many partitions."""
        topic, noise, count = self.topic(partitions=64), os.urandom(2 * MIB), 1 << 20
        for _ in range(4):
            values = (noise[number : number + 1024] for number in range(count // 4))
            assert not self.send(
                topic, values, settings={"batch.size": 100_000, "linger.ms": 5, "partitioner": "random"}
            )
        self._survives(topic, (count, 1024 * count), 64)


LOADS = [
    Largest.largest_events_compacted,
    Largest.largest_events_expanded,
    Largest.too_large_an_event,
    Largest.largest_batches,
    Largest.tiny_events,
    Largest.widest_table,
    Largest.largest_rest_bodies,
    Largest.replay,
]
