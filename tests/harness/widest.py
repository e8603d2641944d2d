"""A request of each kind with very many elements. They name the topic `wide`, of 20,000 partitions."""

import struct
from collections.abc import Callable, Iterator

from harness import raw
from harness.largest import MIB
from protocol.batch import Event, batch


def name(number: int) -> bytes:
    return raw.text(f"n{number}")


def wide_requests(elements: int) -> Iterator[tuple[str, int, int, bytes]]:
    """Each has a name, an API key, a version and a body."""

    def array(element: Callable[[int], bytes], count: int = elements) -> bytes:
        return struct.pack(">i", count) + b"".join(map(element, range(count)))

    def partitions(rest: bytes) -> bytes:
        """The topic `wide`, with every partition many times over."""
        return array(lambda _: raw.text("wide"), 1) + array(
            lambda number: struct.pack(">i", number % 20_000) + rest
        )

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
