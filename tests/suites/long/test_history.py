"""Transactional producers and a group of consumers, while they and the broker are killed."""

import random
import time
from dataclasses import replace

import pytest

from harness.broker import Stoa
from history.checker import anomalies
from history.model import Entry, Outcome
from history.workers import READERS, WRITERS, Workers

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

DURATION_S, FEWEST_CRASHES = 50, 3


def test_no_anomaly_under_kill_9(broker, cluster, processes):
    topic = cluster.create_topic(4)
    workers = Workers(processes, broker.bootstrap, topic)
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
    history = workers.finish(cluster)
    if isinstance(broker, Stoa):
        rows = broker.sql(f"select _partition, _offset, text(value) as value from kafka_topics.{topic}")
        history.table = [Entry(row["_partition"], row["_offset"], row["value"]) for row in rows]

    counts = {outcome.value: len(history.values(outcome)) for outcome in Outcome}
    print(f"{crashes} crashes; values: {counts}")
    assert anomalies(history) == {}
    assert counts["committed"] > 100
    assert counts["aborted"] > 10
    # The checker is awake on this very history, not only on made-up ones.
    assert "lost_write" in anomalies(replace(history, log=history.log[1:]))
