"""Transactional producers and a group of consumers, while they and the broker are killed."""

import random
import sys
import time
from dataclasses import replace

import pytest

from harness.broker import Stoa
from harness.cache import SOURCE
from harness.waiting import PATIENCE_S, wait_for
from history.checker import anomalies
from history.model import Entry, History, Outcome

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

WRITERS, READERS = ["writer-1", "writer-2", "writer-3"], ["reader-1", "reader-2"]
DURATION_S, FEWEST_CRASHES = 50, 3


class Workers:
    def __init__(self, processes, broker, topic):
        self.processes, self.broker, self.topic = processes, broker, topic
        self.current, self.killed = {}, []
        for name in WRITERS + READERS:
            self.start(name)

    def start(self, name):
        arguments = ["write" if name in WRITERS else "read", self.broker.bootstrap, self.topic]
        command = [sys.executable, f"{SOURCE}/history/worker.py", *arguments, f"{self.topic}-{name}"]
        self.current[name] = self.processes.start(name, command)

    def kill_and_replace(self, name):
        self.current[name].check()
        self.current[name].kill()
        self.killed.append(self.current[name])
        self.start(name)

    def await_commits(self):
        """Every writer must get going again after every fault."""
        goals = {name: self.commits(name) + 10 for name in WRITERS}
        wait_for("commits", lambda: all(self.commits(name) >= goal for name, goal in goals.items()))

    def commits(self, name):
        self.current[name].check()
        return sum('"committed"' in line for line in self.current[name].lines)

    def history(self):
        history = History()
        for worker in [*self.killed, *self.current.values()]:
            history.add(worker.events())
        return history


def test_no_anomaly_under_kill_9(broker, cluster, processes):
    topic = cluster.create_topic(4)
    workers = Workers(processes, broker, topic)
    deadline, crashes = time.monotonic() + DURATION_S, 0
    while crashes < FEWEST_CRASHES or time.monotonic() < deadline:
        workers.await_commits()
        for name in random.choice(WRITERS), random.choice(READERS):
            time.sleep(random.uniform(0, 1))
            workers.kill_and_replace(name)
        if isinstance(broker, Stoa) and crashes % 2:
            broker.maintain(topic)
        time.sleep(random.uniform(0, 1))
        broker.crash_and_restart()
        crashes += 1
    workers.await_commits()
    for name in WRITERS:
        workers.current[name].finish()
        # Starting again under the same ID settles whatever was left open.
        cluster.transactional_producer(f"{topic}-{name}")

    log = [Entry(each.partition(), each.offset(), each.value().decode()) for each in cluster.read(topic)]
    deadline = time.monotonic() + PATIENCE_S
    while set(log) - set(workers.history().all_reads()) and time.monotonic() < deadline:
        time.sleep(0.5)
    history = replace(workers.history(), log=log)
    if isinstance(broker, Stoa):
        rows = broker.sql(f"select _partition, _offset, text(value) as value from kafka_topics.{topic}")
        history.table = [Entry(row["_partition"], row["_offset"], row["value"]) for row in rows]

    counts = {outcome.value: len(history.values(outcome)) for outcome in Outcome}
    print(f"{crashes} crashes; values: {counts}")
    assert anomalies(history) == {}
    assert counts["committed"] > 100
    assert counts["aborted"] > 10
    # The checker is awake on this very history, not only on made-up ones.
    assert "lost_write" in anomalies(replace(history, log=log[1:]))
