"""Finds what no correct broker could have produced. Each check yields the evidence of one anomaly."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from history.model import Entry, History, Outcome


def lost_write(history: History) -> Iterator[object]:
    """A value that was committed, or that somebody read, is not in the log."""
    promised = history.values(Outcome.COMMITTED) | {entry.value for entry in history.all_reads()}
    yield from promised - history.values(Outcome.ABORTED) - {entry.value for entry in history.log}


def duplicate(history: History) -> Iterator[object]:
    yield from (value for value, count in Counter(entry.value for entry in history.log).items() if count > 1)


def aborted_read(history: History) -> Iterator[object]:
    aborted = history.values(Outcome.ABORTED)
    yield from (entry for entry in history.log + history.all_reads() if entry.value in aborted)


def unwritten_value(history: History) -> Iterator[object]:
    written = {value for transaction in history.transactions for value in transaction.values}
    yield from (entry for entry in history.log + history.all_reads() if entry.value not in written)


def torn_transaction(history: History) -> Iterator[object]:
    """Whatever its producer was told, a transaction is in the log whole or not at all."""
    present = {entry.value for entry in history.log}
    yield from (each for each in history.transactions if len({value in present for value in each.values}) > 1)


def changed_offset(history: History) -> Iterator[object]:
    """One value was seen in two places, or two values in one. Aborted writes keep their places too."""
    sightings: defaultdict[object, set[Entry]] = defaultdict(set)
    for entry in history.acknowledged + history.all_reads() + history.log:
        sightings[entry.value].add(entry)
        sightings[entry.partition, entry.offset].add(entry)
    yield from (entries for entries in sightings.values() if len(entries) > 1)


def skipped_offset(history: History) -> Iterator[object]:
    """A consumer passed over a record of the log, or the group as a whole never read one."""
    rank = {entry: position for position, entry in enumerate(sorted(history.log))}
    for earlier, later in _steps(history):
        if earlier in rank and later in rank and rank[later] > rank[earlier] + 1:
            yield earlier, later
    yield from set(history.log) - set(history.all_reads())


def rewind(history: History) -> Iterator[object]:
    yield from ((earlier, later) for earlier, later in _steps(history) if later.offset <= earlier.offset)


def sql_disagrees(history: History) -> Iterator[object]:
    if history.table is not None:
        log, table = Counter(history.log), Counter(history.table)
        yield from (log - table) + (table - log)


def _steps(history: History) -> Iterator[tuple[Entry, Entry]]:
    """Each pair of records that a consumer read one after the other from a partition."""
    for read in history.reads:
        for partition in {entry.partition for entry in read}:
            yield from pairwise(entry for entry in read if entry.partition == partition)


_CHECKS = (
    lost_write,
    duplicate,
    aborted_read,
    unwritten_value,
    torn_transaction,
    changed_offset,
    skipped_offset,
    rewind,
    sql_disagrees,
)


def anomalies(history: History) -> dict[str, list[object]]:
    """The first few examples of each kind that occurs."""
    return {check.__name__: found[:5] for check in _CHECKS if (found := list(check(history)))}
