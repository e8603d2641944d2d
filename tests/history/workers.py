"""The clients of the workload, and the history that they leave."""

import sys
import time
from dataclasses import replace

from harness.cache import SOURCE
from harness.cluster import Cluster
from harness.process import Process, Processes
from harness.waiting import PATIENCE_S, wait_for
from history.model import Entry, History

WRITERS, READERS = ["writer-1", "writer-2", "writer-3"], ["reader-1", "reader-2"]


class Workers:
    def __init__(self, processes: Processes, bootstrap: str, topic: str) -> None:
        self._processes, self._bootstrap, self._topic = processes, bootstrap, topic
        self._current: dict[str, Process] = {}
        self._killed: list[Process] = []
        for name in WRITERS + READERS:
            self._start(name)

    def _start(self, name: str) -> None:
        arguments = ["write" if name in WRITERS else "read", self._bootstrap, self._topic]
        command = [sys.executable, f"{SOURCE}/history/worker.py", *arguments, f"{self._topic}-{name}"]
        self._current[name] = self._processes.start(name, command)

    def kill_and_replace(self, name: str) -> None:
        self._current[name].check()
        self._current[name].kill()
        self._killed.append(self._current[name])
        self._start(name)

    def await_commits(self) -> None:
        """Every writer must get going again after every fault."""
        goals = {name: self._commits(name) + 10 for name in WRITERS}
        wait_for("commits", lambda: all(self._commits(name) >= goal for name, goal in goals.items()))

    def _commits(self, name: str) -> int:
        self._current[name].check()
        return sum('"committed"' in line for line in self._current[name].lines)

    def history(self) -> History:
        history = History()
        for worker in [*self._killed, *self._current.values()]:
            history.add(worker.events())
        return history

    def finish(self, cluster: Cluster) -> History:
        """Stops the writers, and lets the readers catch up. Returns the history, with the log."""
        self.await_commits()
        for name in WRITERS:
            self._current[name].finish()
            # Starting again under the same ID settles whatever was left open.
            cluster.transactional_producer(f"{self._topic}-{name}")
        messages = cluster.read(self._topic)
        log = [Entry(m.partition() or 0, m.offset() or 0, (m.value() or b"").decode()) for m in messages]
        deadline = time.monotonic() + PATIENCE_S
        while set(log) - set(self.history().all_reads()) and time.monotonic() < deadline:
            time.sleep(0.5)
        return replace(self.history(), log=log)
