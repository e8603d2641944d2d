"""Transactional producers, a group and queries on three nodes, under kills, pauses and a failing bucket."""

import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness.cluster import Cluster
from harness.store import Fault
from history.checker import anomalies
from history.model import Entry, Outcome
from history.workers import READERS, WRITERS, Workers

pytestmark = [pytest.mark.stoa_only, pytest.mark.long, pytest.mark.timeout(900)]

# Longer than a lease, and shorter.
LONG_S, SHORT_S = 10, 3


def kill(node, _):
    node.kill()
    time.sleep(random.choice([0, LONG_S]))
    node.start()


def stop(node, _):
    node.stop()
    node.start()


def pause(seconds):
    def fault(node, _):
        os.kill(node.pid, signal.SIGSTOP)
        time.sleep(seconds)
        os.kill(node.pid, signal.SIGCONT)

    return fault


def fail_bucket(kind, everywhere):
    def fault(node, members):
        for each in members if everywhere else [node]:
            each.gateway.fault = kind
        time.sleep(LONG_S)
        for each in members:
            each.gateway.fault = Fault.NONE

    return fault


FAULTS = [
    kill,
    kill,
    stop,
    pause(LONG_S),
    pause(SHORT_S),
    fail_bucket(Fault.HANGING, everywhere=False),
    fail_bucket(Fault.DOWN, everywhere=False),
    fail_bucket(Fault.DOWN, everywhere=True),
    fail_bucket(Fault.FLAKY, everywhere=True),
]


def table(node, topic):
    rows = node.sql(f"select _partition, _offset, text(value) as value from kafka_topics.{topic}")
    return [Entry(row["_partition"], row["_offset"], row["value"]) for row in rows]


def keep_querying(node, topic, workers, done):
    """Returns, for each query that was answered, what had been committed before it and what it saw."""
    sightings = []
    while not done.wait(0.5):
        committed = workers.history().values(Outcome.COMMITTED)
        with suppress(AssertionError):
            sightings.append((committed, {entry.value for entry in table(node, topic)}))
    return sightings


def test_no_anomaly_on_three_nodes(nodes, processes):
    members = [
        nodes.add(["--set", "maintenance.interval.ms=2000", "--query-timeout", "20s"]) for _ in range(3)
    ]
    cluster, done = Cluster(nodes.bootstrap), threading.Event()
    topic = cluster.create_topic(8)
    workers = Workers(processes, nodes.bootstrap, topic)
    with ThreadPoolExecutor() as threads:
        queries = [threads.submit(keep_querying, node, topic, workers, done) for node in members]
        try:
            for fault in random.sample(FAULTS, len(FAULTS)):
                workers.await_commits()
                workers.kill_and_replace(random.choice(WRITERS + READERS))
                random.choice(members).maintain(topic)
                fault(random.choice(members), members)
                nodes.await_balance(*members)
        finally:
            done.set()
    history = workers.finish(cluster)
    for node in members:
        history.table = table(node, topic)
        assert anomalies(history) == {}

    sightings, log = (
        [each for query in queries for each in query.result()],
        {entry.value for entry in history.log},
    )
    for committed, seen in sightings:
        assert committed <= seen <= log
        assert all(len({value in seen for value in each.values}) == 1 for each in history.transactions)
    counts = {outcome.value: len(history.values(outcome)) for outcome in Outcome}
    print(f"{len(sightings)} queries; values: {counts}")
    assert len(sightings) > 50
    assert counts["committed"] > 100
    assert counts["aborted"] > 10
