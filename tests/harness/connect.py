"""A Kafka Connect worker in distributed mode."""

import json
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.broker import Broker, http
from harness.cache import java, properties
from harness.cluster import unique
from harness.ports import free_ports
from harness.process import Processes
from harness.waiting import wait_for


class Worker:
    def __init__(
        self, broker: Broker, processes: Processes, directory: Path, more: Mapping[str, str]
    ) -> None:
        name = unique("connect")
        self.processes = processes
        self.url = f"http://127.0.0.1:{free_ports()}"
        self.topics = {kind: f"{name}_{kind}" for kind in ("config", "offset", "status")}
        settings = {
            "bootstrap.servers": broker.bootstrap,
            "group.id": name,
            "listeners": self.url,
            **more,
            "plugin.discovery": "service_load",
            "scheduled.rebalance.max.delay.ms": 0,
        }
        for kind, topic in self.topics.items():
            settings |= {f"{kind}.storage.topic": topic, f"{kind}.storage.replication.factor": 1}
        self.settings = properties(directory / "worker.properties", settings)

    def start(self) -> None:
        command = java("org.apache.kafka.connect.cli.ConnectDistributed", str(self.settings))
        self.process = self.processes.start("connect", command)
        self.call("GET", "/health")

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """Tries until it succeeds: Connect refuses requests while it starts or rebalances."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}, method=method
        )

        def attempt() -> list[Any] | None:
            self.process.check()
            try:
                with http.open(request, timeout=30) as response:
                    return [json.loads(response.read() or "null")]
            except OSError:
                return None

        return wait_for(f"{method} {path}", attempt, timeout_s=90)[0]
