"""A Kafka Streams application with a state store and exactly_once_v2."""

import random
import shutil
import time
from collections import Counter, defaultdict

import pytest

from harness.broker import Stoa
from harness.cache import java
from harness.cluster import unique
from harness.records import Record
from harness.waiting import wait_for

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

WORDS = [f"word{number}" for number in range(20)]
PARTITIONS = 2


class WordCount:
    def __init__(self, broker, cluster, processes, state):
        self.cluster, self.processes, self.name = cluster, processes, unique("app")
        self.input, self.output = cluster.create_topic(PARTITIONS), cluster.create_topic(PARTITIONS)
        self.command = java("WordCount", broker.bootstrap, self.name, self.input, self.output, str(state))
        self.written = Counter()
        self.start()

    def start(self):
        self.process = self.processes.start("streams", self.command)

    def write(self, words):
        self.cluster.produce(self.input, [Record(random.randrange(PARTITIONS), None, word) for word in words])
        self.written.update(words)

    def keep_busy(self):
        """Returns with the application in the middle of its work."""
        before = len(self.cluster.read(self.output))

        def progress():
            self.process.check()
            self.write(random.choices(WORDS, k=100))
            time.sleep(0.2)
            return len(self.cluster.read(self.output)) > before

        wait_for("new counts", progress, timeout_s=90)
        self.write(random.choices(WORDS, k=3000))
        time.sleep(random.uniform(0, 0.3))

    def expect_exact_counts(self):
        def caught_up():
            self.process.check()
            time.sleep(0.5)
            return len(self.cluster.read(self.output)) >= self.written.total()

        wait_for("every count", caught_up, timeout_s=90)
        counts = defaultdict(list)
        for record in self.cluster.records(self.output):
            counts[record.key].append(int(record.value))
        assert counts == {word: list(range(1, total + 1)) for word, total in self.written.items()}


def test_counts_are_exact_through_crashes_and_a_restore(broker, cluster, processes, tmp_path):
    state = tmp_path / "state"
    app = WordCount(broker, cluster, processes, state)
    # Kafka takes too long to start for more rounds.
    for _ in range(3 if isinstance(broker, Stoa) else 2):
        app.keep_busy()
        app.process.kill()
        app.start()
        app.keep_busy()
        broker.crash_and_restart()
    app.expect_exact_counts()

    app.process.finish()
    shutil.rmtree(state)
    changelog = f"{app.name}-counts-changelog"
    if isinstance(broker, Stoa):
        broker.maintain(changelog)
        assert sorted(message.key().decode() for message in cluster.read(changelog)) == sorted(WORDS)
    survivors = len(cluster.read(changelog))

    app.start()
    app.write(WORDS)
    app.expect_exact_counts()
    assert sum(event["count"] for event in app.process.events("restored")) == survivors
