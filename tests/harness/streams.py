"""A Kafka Streams application with a state store and exactly_once_v2."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from harness.broker import Broker
from harness.cache import java
from harness.cluster import Cluster, unique
from harness.process import Processes
from harness.records import Record
from harness.waiting import wait_for

WORDS = [f"word{number}" for number in range(20)]
PARTITIONS = 2


class WordCount:
    def __init__(self, broker: Broker, cluster: Cluster, processes: Processes, state: Path) -> None:
        self.processes, self.name, self.state = processes, unique("app"), state
        self.input, self.output = cluster.create_topic(PARTITIONS), cluster.create_topic(PARTITIONS)
        self.move_to(broker, cluster)
        self.written: Counter[str] = Counter()
        self.start()

    def move_to(self, broker: Broker, cluster: Cluster) -> None:
        """From its next start on."""
        self.cluster = cluster
        self.command = java(
            "WordCount", broker.bootstrap, self.name, self.input, self.output, str(self.state)
        )

    def start(self) -> None:
        self.process = self.processes.start("streams", self.command)

    def write(self, words: Sequence[str]) -> None:
        self.cluster.produce(self.input, [Record(random.randrange(PARTITIONS), None, word) for word in words])
        self.written.update(words)

    def keep_busy(self) -> None:
        """Returns with the application in the middle of its work."""
        before = len(self.cluster.read(self.output))

        def progress() -> bool:
            self.process.check()
            self.write(random.choices(WORDS, k=100))
            time.sleep(0.2)
            return len(self.cluster.read(self.output)) > before

        wait_for("new counts", progress, timeout_s=90)
        self.write(random.choices(WORDS, k=3000))
        time.sleep(random.uniform(0, 0.3))

    def expect_exact_counts(self) -> None:
        def caught_up() -> bool:
            self.process.check()
            time.sleep(0.5)
            return len(self.cluster.read(self.output)) >= self.written.total()

        wait_for("every count", caught_up, timeout_s=90)
        counts = defaultdict(list)
        for record in self.cluster.records(self.output):
            counts[record.key].append(int(str(record.value)))
        assert counts == {word: list(range(1, total + 1)) for word, total in self.written.items()}
