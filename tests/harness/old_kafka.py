"""Apache Kafka 2.0, the oldest source that a mirror takes, with its ZooKeeper."""

import socket
from pathlib import Path

from harness.broker import ONE_SMALL_KAFKA, Broker
from harness.cache import fetched, java, properties
from harness.process import Processes


class OldKafka(Broker):
    def __init__(self, directory: Path, processes: Processes) -> None:
        super().__init__(directory)
        keeper = {"dataDir": directory / "keeper", "clientPortAddress": "127.0.0.1"}
        keeper |= {"clientPort": str(self.port + 1), "admin.enableServer": "false"}
        settings = {
            "log.dirs": self.data,
            "listeners": f"PLAINTEXT://{self.bootstrap}",
            "zookeeper.connect": f"127.0.0.1:{self.port + 1}",
            "zookeeper.connection.timeout.ms": 60_000,
            **ONE_SMALL_KAFKA,
            "log.retention.hours": 1000,
        }
        self._settings = properties(directory / "server.properties", settings)
        path = properties(directory / "keeper.properties", keeper)
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        processes.start("keeper", java(main, str(path), jars=fetched("old-kafka")))

    def _command(self) -> list[str]:
        return java("kafka.Kafka", str(self._settings), jars="old-kafka")

    def _probe(self) -> None:
        socket.create_connection(("127.0.0.1", self.port), timeout=5).close()
