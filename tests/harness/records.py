"""Records as tests write them and expect them back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Record:
    partition: int
    key: str | None
    value: str | None
    headers: tuple[tuple[str, str], ...] = ()

    @classmethod
    def from_event(cls, event: dict[str, Any]) -> "Record":
        headers = tuple((key, value) for key, value in event["headers"])
        return cls(event["partition"], event["key"], event["value"], headers)


def numbered(label: str, partitions: int = 1, each: int = 3) -> list[Record]:
    """Records that differ from each other, and from those with another label."""
    return [
        Record(partition, f"{label}-{number}", f"{label}-{partition}-{number}")
        for partition in range(partitions)
        for number in range(each)
    ]


def by_partition(records: Iterable[Record]) -> list[Record]:
    """Keeps the order within each partition, the only one that Kafka promises."""
    return sorted(records, key=lambda record: record.partition)
