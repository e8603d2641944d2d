"""A mirror as its operator sees it, and MirrorMaker 2."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.broker import Broker, Stoa
from harness.cache import fetched, java, properties
from harness.cluster import Cluster
from harness.waiting import PATIENCE_S, wait_for


def everything(cluster: Cluster, topic: str) -> list[tuple[object, ...]]:
    """All that a consumer can tell of each committed event."""
    return [
        (each.partition(), each.offset(), each.timestamp(), each.key(), each.value(), each.headers())
        for each in cluster.read(topic)
    ]


class Mirror:
    def __init__(self, target: Stoa, source: str, *options: str, name: str = "m") -> None:
        self.target, self.name = target, name
        target.cli("mirror", "create", name, "--from", source, *options)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self.target.cli("mirror", "show", self.name, "--json"))
        return status

    def await_copy(self, *topics: str, timeout_s: float = PATIENCE_S) -> None:
        """Waits until it has these topics, and lags in none."""
        seen: list[object] = []

        def is_copied() -> bool:
            seen[:] = [status := self.status()]
            has_all = {topic["name"] for topic in status["topics"]} >= set(topics)
            return has_all and (status["state"], status["lag"]) == ("copying", 0)

        try:
            wait_for("the mirror to catch up", is_copied, timeout_s)
        except AssertionError as failure:
            raise AssertionError(seen) from failure

    def await_stop(self, topic: str) -> str:
        """Returns why the topic has stopped."""

        def cause() -> str | None:
            status = self.status()
            if not any((each["name"], each["state"]) == (topic, "stopped") for each in status["topics"]):
                return None
            return next(str(each["message"]) for each in status["problems"] if each["topic"] == topic)

        return wait_for(f"{topic} to stop", cause)

    def promote(self, *options: str) -> str:
        return self.target.cli("mirror", "promote", self.name, *options)


def mirror_maker(source: Broker, target: Broker, directory: Path, more: Mapping[str, object]) -> list[str]:
    """The command line of a MirrorMaker 2 that keeps topics' names."""
    settings = {
        "clusters": "a, b",
        "a.bootstrap.servers": source.bootstrap,
        "b.bootstrap.servers": target.bootstrap,
        "a->b.enabled": "true",
        "replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
        "emit.heartbeats.enabled": "false",
        "plugin.discovery": "service_load",
        "replication.factor": 1,
        **{f"{kind}.storage.replication.factor": 1 for kind in ("config", "offset", "status")},
        **{f"{kind}.topic.replication.factor": 1 for kind in ("checkpoints", "heartbeats", "offset-syncs")},
        **more,
    }
    path = properties(directory / "mirror-maker.properties", settings)
    return java(
        "org.apache.kafka.connect.mirror.MirrorMaker",
        str(path),
        "--clusters",
        "b",
        jars=fetched("mirror-maker"),
    )
