"""How long the worst request of each kind keeps its shard from other clients.

Another process asks the same shard for its API versions, again and again. Its longest wait is how
long the thread was held.
"""

import multiprocessing
import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from harness import raw
from harness.broker import Stoa
from harness.largest import MIB, Largest
from harness.widest import wide_requests

ELEMENTS = 499_000


def watch(port: int, longest_s: "Synchronized[float]") -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        while True:
            began = time.perf_counter()
            connection.sendall(raw.request(18, 0))
            raw.receive(connection)
            longest_s.value = max(longest_s.value, time.perf_counter() - began)
            time.sleep(0.001)


def cases(broker: Stoa) -> Iterator[tuple[str, Callable[[], object]]]:
    largest = Largest(broker, 1024 * MIB)
    plain, narrow = largest.topic(), largest.topic("n INT, s VARCHAR")
    wide = largest.topic(", ".join(f"c{number} INT" for number in range(1500)))
    yield "One event of 64 MiB", partial(largest.send, plain, [os.urandom(largest.event_bytes)])
    yield "A gzip batch that expands to 250 MiB", partial(largest.send, plain, [bytes(MIB)] * 250, "gzip")
    yield "A million events, expanded", partial(largest.send, narrow, [b'{"n":1}'] * 1_000_000, "lz4")
    yield "50,000 events into 1,500 columns", partial(largest.send, wide, [b'{"c7":1}'] * 50_000)
    yield "Reading all that", lambda: [largest.read(topic) for topic in [plain, narrow, wide]]
    for topic in plain, narrow, wide:
        largest.maintain(topic)
    broker.cli("topic", "create", "wide", "--partitions", "20000")
    for label, api, version, body in wide_requests(ELEMENTS):
        yield f"{label} with {ELEMENTS:,} elements", partial(raw.call, broker.port, api, version, body)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        broker = Stoa(Path(directory), shards=1)
        broker.flags = ["--memory", "1GiB"]
        broker.start()
        longest_s = multiprocessing.Value("d", 0.0)
        watcher = multiprocessing.Process(target=watch, args=(broker.port, longest_s), daemon=True)
        watcher.start()
        try:
            print("| Request | It takes, ms | Others wait, ms |\n| --- | --- | --- |")
            for label, run in cases(broker):
                longest_s.value, began = 0, time.perf_counter()
                run()
                took_s = time.perf_counter() - began
                time.sleep(0.3)
                print(f"| {label} | {1000 * took_s:.0f} | {1000 * longest_s.value:.0f} |", flush=True)
        finally:
            watcher.kill()
            broker.kill()


if __name__ == "__main__":
    main()
