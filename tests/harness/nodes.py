"""Several Stoas that are one cluster."""

import json
from collections.abc import Sequence
from pathlib import Path

from harness.broker import Stoa
from harness.store import Gateway, Store
from harness.waiting import wait_for


class Node(Stoa):
    """It has a gateway of its own, so that it alone can be cut off from the bucket."""

    def __init__(self, directory: Path, store: Store, url: str, shards: int) -> None:
        directory.mkdir()
        super().__init__(directory, shards)
        self.log = directory.with_suffix(".log")
        self.gateway = Gateway(store)
        self.launcher, self.flags = self.gateway.environment, ["--cluster", url]


class Nodes:
    def __init__(self, directory: Path, store: Store, shards: int = 4) -> None:
        self._directory, self._store, self.shards = directory, store, shards
        self.url = store.new_url()
        self.all: list[Node] = []

    def add(self, flags: Sequence[str] = ()) -> Node:
        """Starts one with an empty disk."""
        node = Node(self._directory / f"node-{len(self.all)}", self._store, self.url, self.shards)
        self.all.append(node)
        node.flags += flags
        node.start()
        return node

    @property
    def bootstrap(self) -> str:
        return ",".join(node.bootstrap for node in self.all)

    def await_balance(self, *members: Node) -> None:
        """Waits until each of them says that they alone serve all the shards, and share them evenly."""

        def is_even(node: Node) -> bool:
            try:
                cluster = json.loads(node.cli("cluster", "--json"))
            except AssertionError:
                return False
            counts = [len(each["shards"]) for each in cluster["nodes"]]
            urls = sorted(each["url"] for each in cluster["nodes"])
            is_whole = not cluster["unserved"] and urls == sorted(each.url for each in members)
            return is_whole and max(counts) - min(counts) <= 1

        wait_for("the shards to be shared", lambda: all(map(is_even, members)))

    def close(self) -> None:
        for node in self.all:
            node.kill()
            node.gateway.close()
        for node in self.all:
            assert "panicked at" not in node.log.read_text(errors="replace")
