"""Writes events through a fault, and holds the broker to each acknowledgement."""

import json
import os
import uuid
from collections.abc import Mapping

from confluent_kafka import KafkaError, Message, Producer

from harness.broker import Stoa
from harness.cluster import Cluster
from harness.waiting import PATIENCE_S


class Ledger:
    """A topic with a partition on each shard, which is expanded into the table of the same name."""

    def __init__(self, broker: Stoa, config: Mapping[str, str] | None = None) -> None:
        self._broker, self._cluster = broker, Cluster(broker.bootstrap)
        self.topic = self._cluster.create_topic(broker.shards, config)
        broker.cli("expansion", "create", self.topic, "--into", self.topic, "--columns", "id VARCHAR")
        # Each ID's offset, where the acknowledgement gave one.
        self.acknowledged: dict[str, int | None] = {}
        self._producers: dict[float, Producer] = {}

    def move_to(self, broker: Stoa) -> None:
        """Goes on with another server of the same data."""
        self._broker, self._cluster, self._producers = broker, Cluster(broker.bootstrap), {}

    def write(self, count: int = 20, size: int = 100, timeout_s: float = PATIENCE_S) -> int:
        """Returns how many were acknowledged in time."""
        before = len(self.acknowledged)
        if timeout_s not in self._producers:
            settings = {"message.timeout.ms": int(timeout_s * 1000), "reconnect.backoff.max.ms": 100}
            quiet = {"enable.idempotence": timeout_s == PATIENCE_S, "log_level": 0}
            self._producers[timeout_s] = Producer({**self._cluster.settings, **settings, **quiet})
        producer = self._producers[timeout_s]
        for number in range(count):
            name = uuid.uuid4().hex
            value = json.dumps({"id": name, "padding": os.urandom(size // 2).hex()})
            producer.produce(self.topic, value, name, number % self._broker.shards, on_delivery=self._note)
        producer.flush()
        return len(self.acknowledged) - before

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            offset = message.offset()
            self.acknowledged[(message.key() or b"").decode()] = offset if offset and offset > 0 else None

    def check(self) -> None:
        """A consumer and the expansion have each acknowledged event, at the offset that it was given."""
        log = {((each.key() or b"").decode(), each.offset()) for each in self._cluster.read(self.topic)}
        rows = self._broker.sql(f"SELECT id, _offset FROM {self.topic}")
        assert sorted((row["id"], row["_offset"]) for row in rows) == sorted(log)
        assert set(self.acknowledged) <= {name for name, _ in log}
        assert {each for each in self.acknowledged.items() if each[1] is not None} <= log
