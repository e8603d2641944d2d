"""Kafka Connect in distributed mode, which keeps all its state in compacted topics."""

import pytest

from harness.broker import Stoa
from harness.connect import Worker
from harness.waiting import settles

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

SETTINGS = {
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    "exactly.once.source.support": "enabled",
}


def test_a_connector_and_its_offsets_outlive_the_worker_and_the_broker(broker, cluster, processes, tmp_path):
    topic = cluster.create_topic(1)
    config = {"name": "counter", "connector.class": "CounterSource", "topic": topic, "limit": "100"}
    worker = Worker(broker, processes, tmp_path, SETTINGS)

    def expect_numbers(limit):
        numbers = list(range(1, limit + 1))
        settles(lambda: [int(record.value) for record in cluster.records(topic)], numbers)
        stored = [{"partition": {"source": "counter"}, "offset": {"count": limit}}]
        settles(lambda: worker.call("GET", "/connectors/counter/offsets")["offsets"], stored)

    def task_states():
        return [task["state"] for task in worker.call("GET", "/connectors/counter/status")["tasks"]]

    worker.start()
    worker.call("PUT", "/connectors/counter/config", config)
    expect_numbers(100)
    worker.call("PUT", "/connectors/counter/pause")
    settles(task_states, ["PAUSED"])

    worker.process.kill()
    if isinstance(broker, Stoa):
        for state_topic in worker.topics.values():
            broker.maintain(state_topic)
    broker.crash_and_restart()
    worker.start()

    assert worker.call("GET", "/connectors/counter/config") == config
    settles(task_states, ["PAUSED"])
    worker.call("PUT", "/connectors/counter/config", config | {"limit": "200"})
    worker.call("PUT", "/connectors/counter/resume")
    expect_numbers(200)
    settles(task_states, ["RUNNING"])
