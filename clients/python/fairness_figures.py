"""How long the worst request of each kind keeps its shard from other clients.

Another process asks the same shard for its API versions, again and again. Its longest wait is how
long the thread was held.
"""

import multiprocessing
import os
import socket
import struct
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from harness import raw
from harness.broker import Stoa
from harness.largest import MIB, Largest
from protocol.batch import Event, batch

ELEMENTS = 499_000


def watch(port: int, longest_s: "Synchronized[float]") -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        while True:
            began = time.perf_counter()
            connection.sendall(raw.request(18, 0))
            raw.receive(connection)
            longest_s.value = max(longest_s.value, time.perf_counter() - began)
            time.sleep(0.001)


def array(element: Callable[[int], bytes], count: int = ELEMENTS) -> bytes:
    return struct.pack(">i", count) + b"".join(map(element, range(count)))


def name(number: int) -> bytes:
    return raw.text(f"n{number}")


def partitions(rest: bytes) -> bytes:
    """The topic `wide`, with every partition many times over."""
    return array(lambda _: raw.text("wide"), 1) + array(
        lambda number: struct.pack(">i", number % 20_000) + rest
    )


def wide_requests() -> Iterator[tuple[str, int, int, bytes]]:
    group, event, none = raw.text("g"), batch([Event()]), struct.pack(">h", -1)
    yield "Produce", 0, 3, none + struct.pack(">hi", 1, 0) + partitions(struct.pack(">i", len(event)) + event)
    fetched = array(lambda _: raw.text("wide"), 1) + array(lambda number: struct.pack(">iqi", number, 0, 999))
    yield "Fetch", 1, 4, struct.pack(">iiiib", -1, 0, 0, MIB, 0) + fetched
    yield "ListOffsets", 2, 1, bytes(4) + partitions(struct.pack(">q", -1))
    yield "Metadata", 3, 1, array(name)
    yield "OffsetCommit", 8, 2, group + b"\xff" * 4 + raw.text("") + bytes(8) + partitions(bytes(8) + none)
    yield "OffsetFetch", 9, 1, group + partitions(b"")
    join = raw.text("j") + struct.pack(">i", 6000) + raw.text("") + raw.text("consumer")
    yield "JoinGroup", 11, 0, join + array(lambda number: name(number) + bytes(4))
    yield "LeaveGroup", 13, 3, group + array(lambda number: name(number) + none)
    yield "SyncGroup", 14, 0, group + bytes(4) + raw.text("m") + array(lambda number: name(number) + bytes(4))
    yield "DescribeGroups", 15, 0, array(name)
    yield "CreateTopics", 19, 2, array(lambda number: name(number) + bytes(14)) + bytes(5)
    yield "DeleteTopics", 20, 1, array(name) + bytes(4)
    yield "DeleteRecords", 21, 0, partitions(bytes(8)) + bytes(4)
    yield "OffsetForLeaderEpoch", 23, 2, partitions(bytes(8))
    yield "AddPartitionsToTxn", 24, 0, raw.text("id") + bytes(10) + partitions(b"")
    yield "DescribeConfigs", 32, 1, array(lambda number: b"\2" + name(number) + b"\xff" * 4) + b"\0"
    yield "AlterConfigs", 33, 0, array(lambda number: b"\2" + name(number) + bytes(4)) + b"\0"
    yield "DescribeLogDirs", 35, 1, partitions(b"")
    yield "CreatePartitions", 37, 0, array(lambda number: name(number) + bytes(8)) + bytes(5)
    yield "DeleteGroups", 42, 0, array(name)
    yield "OffsetDelete", 47, 0, group + partitions(b"")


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
    for label, api, version, body in wide_requests():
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
