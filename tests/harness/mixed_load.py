"""Plain, compacted, expanded and transactional writes, a group, queries and maintenance, all at once."""

import os
import random
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import KafkaError, Message, Producer

from harness.broker import Stoa
from harness.cache import SOURCE
from harness.cluster import Cluster
from harness.ledger import Ledger
from harness.process import Processes
from history.checker import anomalies
from history.model import Entry, History

FLAGS = ["--memory", "256MiB", "--set", "maintenance.interval.ms=200", "--set", "min.retention.ms=0"]


class MixedLoad:
    """It runs from its creation until `finish`. Start the broker with `FLAGS`."""

    def __init__(self, broker: Stoa, processes: Processes) -> None:
        self._broker, self._cluster = broker, Cluster(broker.bootstrap)
        self.ledger = Ledger(broker)
        self._compacted = self._cluster.create_topic(
            2, {"cleanup.policy": "compact", "max.compaction.lag.ms": "500"}
        )
        self._expiring = self._cluster.create_topic(2, {"retention.ms": "3000"})
        self._transactional = self._cluster.create_topic(4)
        worker = [sys.executable, f"{SOURCE}/history/worker.py"]
        self._workers = [
            processes.start(role, [*worker, role, broker.bootstrap, self._transactional, role])
            for role in ["write", "read"]
        ]
        self._versions: dict[bytes, int] = {}
        self._version = 0
        settings = {"enable.idempotence": True, "reconnect.backoff.max.ms": 100, "log_level": 0}
        self._producer = Producer({**self._cluster.settings, **settings})
        self._stop, self._threads = threading.Event(), ThreadPoolExecutor()
        turns: list[Callable[[], object]] = [lambda: self.ledger.write(10), self._overwrite, self._administer]
        self._running = [self._threads.submit(self._repeat, turn) for turn in turns]

    def _repeat(self, turn: Callable[[], object]) -> None:
        while not self._stop.wait(0.05):
            turn()

    def _overwrite(self) -> None:
        for _ in range(20):
            self._version += 1
            key, value = str(random.randrange(500)), str(self._version)
            self._producer.produce(self._compacted, value, key, on_delivery=self._note)
            self._producer.produce(self._expiring, os.urandom(5000))
        self._producer.flush()

    def _note(self, error: KafkaError | None, message: Message) -> None:
        assert error is None, error
        self._versions[message.key() or b""] = int(message.value() or 0)

    def _administer(self) -> None:
        """Either may meet a broker that is down."""
        topic = random.choice([self.ledger.topic, self._compacted, self._transactional])
        for command in ["topic", "maintain", topic], ["sql", f"SELECT max(value) FROM kafka_topics.{topic}"]:
            subprocess.run([self._broker.binary, *command, "--url", self._broker.url], capture_output=True)
        self._stop.wait(0.5)

    def stop(self) -> None:
        self._stop.set()

    def finish(self) -> None:
        """Stops the load, and checks all that was acknowledged."""
        self.stop()
        for thread in self._running:
            thread.result()
        self._workers[0].finish()
        self._cluster.transactional_producer("write")
        self.ledger.check()
        newest = {each.key(): int(each.value() or 0) for each in self._cluster.read(self._compacted)}
        assert newest == self._versions
        messages = self._cluster.read(self._transactional)
        history = History(
            log=[Entry(m.partition() or 0, m.offset() or 0, (m.value() or b"").decode()) for m in messages]
        )
        history.add(self._workers[0].events())
        # The group may still be behind, so the log stands for what it read.
        history.reads.append(history.log)
        assert history.log
        assert anomalies(history) == {}
