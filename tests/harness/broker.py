"""The brokers under test: Stoa, and Apache Kafka as the reference."""

import json
import os
import socket
import urllib.error
import urllib.request
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from harness.cache import java, properties
from harness.ports import free_ports
from harness.process import Process, run
from harness.waiting import wait_for

# The servers are on loopback, whatever proxy the environment names.
http = urllib.request.build_opener(urllib.request.ProxyHandler({}))

ONE_SMALL_KAFKA = {
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
}


class Broker(ABC):
    def __init__(self, directory: Path) -> None:
        self.data = directory / "data"
        self.log = directory / "broker.log"
        self.port = free_ports()
        self.bootstrap = f"127.0.0.1:{self.port}"
        self._process: Process | None = None

    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def _probe(self) -> None:
        """Raises OSError until the broker serves."""

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    def start(self, is_ready: bool = True) -> None:
        """Waits until it serves, or unless it `is_ready` only until it says why it does not."""
        process = self._process = Process(self._command(), self.log)

        def ready() -> bool:
            process.check()
            try:
                self._probe()
            except urllib.error.HTTPError:
                return not is_ready
            except OSError:
                return False
            return True

        try:
            wait_for("the broker to start", ready, timeout_s=120)
        except BaseException:
            process.kill()
            raise

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    def stop(self) -> None:
        """Sends SIGTERM, and waits for a clean end."""
        assert self._process
        self._process.terminate()
        self._process.check()

    def status(self, name: str) -> int:
        """A number from the kernel's status of the process, such as VmHWM in KiB."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def crash_and_restart(self) -> None:
        """Sends SIGKILL, and starts it again on the same ports and data."""
        assert self.running, "the broker had already died"
        self.kill()
        self.start()


class Stoa(Broker):
    def __init__(self, directory: Path, shards: int = 2) -> None:
        super().__init__(directory)
        self.shards = shards
        self.http_address = f"127.0.0.1:{self.port + shards}"
        self.s3_address = f"127.0.0.1:{self.port + shards + 1}"
        self.spare_port = self.port + shards + 2
        self.postgres_port: int | None = None
        self.url = f"http://{self.http_address}"
        self.binary = os.environ["STOA_BIN"]
        self.flags: list[str] = []
        # A program that sets the scene, and then becomes the server.
        self.launcher: list[str] = []

    def _command(self) -> list[str]:
        addresses = ["--listen", self.bootstrap, "--http", self.http_address, "--s3", self.s3_address]
        addresses += ["--postgres", f"127.0.0.1:{self.postgres_port}"] if self.postgres_port else []
        storage = ["--data-dir", str(self.data), "--shards", str(self.shards)]
        return [*self.launcher, self.binary, "serve", *storage, *addresses, *self.flags]

    def open_postgres_port(self) -> int:
        """From its next start on."""
        self.postgres_port = free_ports()
        return self.postgres_port

    def _probe(self) -> None:
        http.open(f"{self.url}/ready", timeout=5).close()

    def cli(self, *arguments: str, stdin: str = "") -> str:
        """Runs a `stoa` command, and returns what it printed."""
        return run([self.binary, *arguments, "--url", self.url], stdin).stdout

    def metric(self, name: str) -> float:
        """The sum of its samples."""
        lines = http.open(f"{self.url}/metrics").read().decode().splitlines()
        samples = [line.rsplit(" ", 1) for line in lines]
        found = [float(value) for key, value in samples if key.split("{")[0] == f"stoa_{name}"]
        assert found, name
        return sum(found)

    def tools(self, *arguments: str) -> str:
        """Runs a `stoa-tools` command on the data directory."""
        return run([f"{self.binary}-tools", arguments[0], str(self.data), *arguments[1:]]).stdout

    def maintain(self, topic: str) -> None:
        """Seals, expires and compacts the topic."""
        self.cli("topic", "maintain", topic)

    def sql(self, query: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.cli("sql", "--format", "json", query).splitlines()]


class Kafka(Broker):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        controller = f"127.0.0.1:{self.port + 1}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 0,
            "log.dirs": self.data,
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"0@{controller}",
            **ONE_SMALL_KAFKA,
            "log.cleaner.backoff.ms": 2000,
            "log.index.size.max.bytes": 1 << 20,
            # Quick to come back after a crash, and to notice a transaction's timeout.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            # No retention: it goes by the producer's timestamps, and some tests use old ones.
            "log.initial.task.delay.ms": 86_400_000,
            # Stoa's defaults.
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
        }
        settings |= self._more_settings(str(settings["listeners"]))
        self._settings = properties(directory / "server.properties", settings)
        arguments = ["--cluster-id", "b3V0c2lkZS1jbGllbnRzIQ", "--config", str(self._settings)]
        run(java("kafka.tools.StorageTool", "format", *arguments))

    def _more_settings(self, listeners: str) -> dict[str, object]:
        return {}

    def _command(self) -> list[str]:
        return java("kafka.Kafka", str(self._settings))

    def _probe(self) -> None:
        # Kafka opens this port last, once it has caught up with its controller.
        socket.create_connection(("127.0.0.1", self.port), timeout=5).close()
