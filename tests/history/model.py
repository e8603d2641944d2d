"""What the workload's clients saw. Every value is written at most once, so a value identifies its write."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple


class Entry(NamedTuple):
    partition: int
    offset: int
    value: str


class Outcome(Enum):
    COMMITTED = "committed"
    # Also of a transaction whose producer died before it asked to commit.
    ABORTED = "aborted"
    UNKNOWN = "unknown"


@dataclass
class Transaction:
    values: list[str]
    outcome: Outcome = Outcome.ABORTED


@dataclass
class History:
    transactions: list[Transaction] = field(default_factory=list)
    acknowledged: list[Entry] = field(default_factory=list)
    # What a member of the group read, from one assignment to the next.
    reads: list[list[Entry]] = field(default_factory=list)
    # What a read_committed consumer, and a query, found once everything had stopped.
    log: list[Entry] = field(default_factory=list)
    table: list[Entry] | None = None

    def add(self, events: Iterable[dict[str, Any]]) -> None:
        """Takes in all the output of one worker process."""
        for event in events:
            match event["event"]:
                case "begin":
                    self.transactions.append(Transaction(event["values"]))
                case "outcome":
                    self.transactions[-1].outcome = Outcome(event["outcome"])
                case "acknowledged":
                    self.acknowledged.append(Entry(*event["entry"]))
                case "assigned":
                    self.reads.append([])
                case "read":
                    self.reads[-1].append(Entry(*event["entry"]))
                case _:
                    raise ValueError(f"unknown event {event}")

    def values(self, outcome: Outcome) -> set[str]:
        return {value for each in self.transactions if each.outcome is outcome for value in each.values}

    def all_reads(self) -> list[Entry]:
        return [entry for read in self.reads for entry in read]
