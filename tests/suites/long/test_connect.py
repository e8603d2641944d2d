"""Kafka Connect in distributed mode, which keeps all its state in compacted topics."""

import json
import urllib.request

import pytest

from harness.broker import Stoa, http
from harness.cache import java
from harness.cluster import unique
from harness.ports import free_ports
from harness.waiting import settles, wait_for

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]


class Worker:
    def __init__(self, broker, processes, directory):
        name = unique("connect")
        self.processes = processes
        self.url = f"http://127.0.0.1:{free_ports()}"
        self.topics = {kind: f"{name}_{kind}" for kind in ("config", "offset", "status")}
        settings = {
            "bootstrap.servers": broker.bootstrap,
            "group.id": name,
            "listeners": self.url,
            "key.converter": "org.apache.kafka.connect.storage.StringConverter",
            "value.converter": "org.apache.kafka.connect.storage.StringConverter",
            "exactly.once.source.support": "enabled",
            "plugin.discovery": "service_load",
            "scheduled.rebalance.max.delay.ms": 0,
        }
        for kind, topic in self.topics.items():
            settings |= {f"{kind}.storage.topic": topic, f"{kind}.storage.replication.factor": 1}
        self.settings = directory / "worker.properties"
        self.settings.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    def start(self):
        command = java("org.apache.kafka.connect.cli.ConnectDistributed", str(self.settings))
        self.process = self.processes.start("connect", command)
        self.call("GET", "/health")

    def call(self, method, path, body=None):
        """Tries until it succeeds: Connect refuses requests while it starts or rebalances."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}, method=method
        )

        def attempt():
            self.process.check()
            try:
                with http.open(request, timeout=30) as response:
                    return [json.loads(response.read() or "null")]
            except OSError:
                return None

        return wait_for(f"{method} {path}", attempt, timeout_s=90)[0]


def test_a_connector_and_its_offsets_outlive_the_worker_and_the_broker(broker, cluster, processes, tmp_path):
    topic = cluster.create_topic(1)
    config = {"name": "counter", "connector.class": "CounterSource", "topic": topic, "limit": "100"}
    worker = Worker(broker, processes, tmp_path)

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
