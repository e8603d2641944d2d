"""Measures a replica and a cluster on SeaweedFS. It needs release builds of the whole workspace."""

import json
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.broker import Stoa
from harness.nodes import Node, Nodes
from harness.process import run
from harness.store import Gateway, Store
from harness.waiting import wait_for

SHARDS, SECONDS, MODERATE_RATE = 3, 10, 10_000
DELAYS_S = [0, 0.03]


@contextmanager
def new_store() -> Iterator[tuple[Path, Store]]:
    """Each measurement has its own, because the store is slow to free what is deleted."""
    directory = Path(tempfile.mkdtemp())
    store = Store(directory)
    try:
        yield directory, store
    finally:
        store.kill()
        shutil.rmtree(directory)


def produce(server: Stoa, *arguments: str, seconds: int = SECONDS) -> Any:
    loadgen = str(Path(os.environ["STOA_BIN"]).with_name("loadgen"))
    common = f"--bootstrap {server.bootstrap} --connections 6 --partitions 96 --seconds {seconds} --json"
    return json.loads(run([loadgen, "produce", *common.split(), *arguments], timeout_s=120).stdout)


def latency(report: Any) -> str:
    return " / ".join(f"{report['latency_us'][name] / 1000:.0f}" for name in ["p50", "p99"]) + " ms"


def measure_load(members: list[Node], *arguments: str) -> str:
    """Counts the requests until all is sealed."""

    def requests() -> Counter[str]:
        return sum((node.gateway.requests for node in members), Counter[str]())

    before, report = requests(), produce(members[0], *arguments)
    run([members[0].binary, "topic", "maintain", "loadgen", "--url", members[0].url], timeout_s=600)
    made, gigabytes = requests() - before, report["bytes"] / 1e9
    reads = made["GET"] + made["HEAD"]
    each = f"{(made.total() - reads) / gigabytes:.0f} writes and lists, {reads / gigabytes:.0f} reads"
    return f"{report['megabytes_per_second']:.0f} MB/s, p50 / p99 {latency(report)}; for each GB {each}"


def measure_cluster(count: int, delay_s: float) -> None:
    with new_store() as (directory, store):
        nodes = Nodes(directory, store, SHARDS)
        try:
            members = [nodes.add() for _ in range(count)]
            nodes.await_balance(*members)
            for node in members:
                node.gateway.delay_s = delay_s
            print(f"{count} nodes, {delay_s * 1000:.0f} ms added")
            print("  moderate:", measure_load(members, "--rate", str(MODERATE_RATE), "--in-flight", "100"))
            print("  full:", measure_load(members), flush=True)
            if count > 1:
                # The new owner has a segment full of commits to read.
                produce(members[0], "--rate", str(MODERATE_RATE), "--in-flight", "100")
                members[0].kill()
                killed = time.monotonic()
                members[1].sql("SELECT count(*) FROM kafka_topics.loadgen")
                print(f"  every shard answers {time.monotonic() - killed:.1f} s after a kill")
        finally:
            nodes.close()


def measure_replica(delay_s: float) -> None:
    with new_store() as (directory, store), ThreadPoolExecutor() as threads:
        server, gateway = Stoa(directory, SHARDS), Gateway(store, delay_s)
        server.launcher, server.flags = gateway.environment, ["--replicate-to", store.new_url()]
        server.start()
        try:
            wait_for("the first copy", lambda: server.metric("replica_lag_seconds") == 0)
            load, lags = threads.submit(produce, server, "--rate", str(MODERATE_RATE), seconds=60), []
            while not load.done():
                lags.append(server.metric("replica_lag_seconds"))
                time.sleep(0.05)
            rate = gateway.requests.total() / load.result()["seconds"]
            lag = f"lag {sorted(lags)[len(lags) // 2]:.2f} s at the median and {max(lags):.2f} s at most"
            print(f"replica, {delay_s * 1000:.0f} ms added: {lag}; {rate:.1f} requests a second", flush=True)
        finally:
            server.kill()
            gateway.close()


if __name__ == "__main__":
    for delay in DELAYS_S:
        measure_replica(delay)
        for nodes in 1, 3:
            measure_cluster(nodes, delay)
