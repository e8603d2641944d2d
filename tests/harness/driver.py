"""One way to drive every client library.

Each library has a small program, its driver, that is run as `DRIVER COMMAND JOB`. JOB is a JSON object
with `bootstrap`, and with `settings` in Kafka's property names, of which franz-go and kafkajs take those
of a login. A driver changes no default beyond what the job needs. It prints one JSON event a line, and ends
when its input closes.

produce  JOB has `topic` and perhaps `transactional_id`. Each input line has `records` and `commit`, and is
         one transaction if there is an ID. Event: `produced`, once they are acknowledged.
consume  JOB has `topic`, `group`, `read_committed` and `report_end`. Joins the group, starts from the
         earliest offset, and commits before it leaves. Events: `assigned`, `revoked`, `record`, and `end`
         from the libraries that can tell that they are at the end of a partition.
admin    Each input line has `do`, `name` and that step's arguments. Event: `done`, with a `result`.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from harness.cache import CACHE, SOURCE, java
from harness.process import Process, Processes
from harness.records import Record, by_partition
from harness.waiting import settles, wait_for

DRIVERS = {
    "java": java("Driver"),
    "confluent": [sys.executable, f"{SOURCE}/python/driver.py"],
    "franz": [f"{CACHE}/go/franz"],
    "sarama": [f"{CACHE}/go/sarama"],
    "kafkajs": ["node", f"{CACHE}/node/driver.js"],
}


class Member:
    """A consumer in a group."""

    def __init__(self, process: Process) -> None:
        self.process = process

    def partitions(self) -> set[int]:
        held: set[int] = set()
        for event in self.process.events():
            if event["event"] == "assigned":
                held.update(event["partitions"] or ())
            elif event["event"] == "revoked":
                held.difference_update(event["partitions"] or ())
        return held

    def revoked(self) -> set[int]:
        """Every partition that was ever taken from it."""
        return {each for event in self.process.events("revoked") for each in event["partitions"] or ()}

    def records(self) -> list[Record]:
        return by_partition(map(Record.from_event, self.process.events("record")))

    def ends(self) -> dict[int, int]:
        return {event["partition"]: event["offset"] for event in self.process.events("end")}

    def expect(self, records: Sequence[Record]) -> None:
        """Asserts that it comes to have read these records and no others."""
        wait_for(f"{len(records)} records", lambda: len(self.records()) >= len(records))
        assert self.records() == by_partition(records)

    def leave(self) -> None:
        self.process.finish()


def expect_even_shares(members: Sequence[Member], partitions: int) -> None:
    """Asserts that each partition comes to have one owner, and each member as many as the others."""

    def shares() -> tuple[list[int], set[int]]:
        held = [member.partitions() for member in members]
        return sorted(each for share in held for each in share), {len(share) for share in held}

    settles(shares, (list(range(partitions)), {partitions // len(members)}))


class Admin:
    def __init__(self, process: Process) -> None:
        self._process = process

    def __call__(self, do: str, name: str = "", **arguments: object) -> Any:
        before = len(self._process.events("done"))
        self._process.send({"do": do, "name": name, **arguments})
        return wait_for(do, lambda: self._process.events("done")[before:])[0]["result"]


class Client:
    """One library, pointed at one broker."""

    def __init__(
        self, name: str, bootstrap: str, processes: Processes, settings: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self._settings = dict(settings or {})
        self._bootstrap = bootstrap
        self._processes = processes

    def produce(self, topic: str, records: Sequence[Record]) -> None:
        self._write([(records, True)], topic=topic)

    def transact(self, topic: str, *transactions: tuple[Sequence[Record], bool]) -> None:
        """Writes each list of records in a transaction, and commits it if its flag is true."""
        self._write(transactions, topic=topic, transactional_id=f"{topic}-writer")

    def join(
        self,
        topic: str,
        group: str,
        settings: Mapping[str, str] | None = None,
        *,
        read_committed: bool = False,
        report_end: bool = False,
    ) -> Member:
        job = {"topic": topic, "group": group, "read_committed": read_committed, "report_end": report_end}
        return Member(self._start("consume", settings={**self._settings, **(settings or {})}, **job))

    def admin(self) -> Admin:
        return Admin(self._start("admin"))

    def _write(self, rounds: Sequence[tuple[Sequence[Record], bool]], **job: object) -> None:
        process = self._start("produce", **job)
        for records, commit in rounds:
            process.send({"records": [asdict(record) for record in records], "commit": commit})
        process.finish()
        counts = [event["count"] for event in process.events("produced")]
        assert counts == [len(records) for records, _ in rounds]

    def _start(self, command: str, **job: object) -> Process:
        argument = json.dumps({"bootstrap": self._bootstrap, "settings": self._settings, **job})
        return self._processes.start(f"{self.name}-{command}", [*DRIVERS[self.name], command, argument])
