"""The history checker passes a sound history, and catches each fault that is planted in it."""

import pytest

from history.checker import anomalies
from history.model import Entry, History, Outcome, Transaction

A, B, C, D = Entry(0, 0, "a"), Entry(1, 0, "b"), Entry(0, 4, "c"), Entry(0, 5, "d")
ABORTED, LAST = Entry(0, 2, "aborted"), Entry(1, 2, "last")


def history(**changes):
    log = changes.get("log", [A, C, D, B, LAST])
    sound = {
        "transactions": [
            Transaction(["a", "b"], Outcome.COMMITTED),
            Transaction(["aborted"], Outcome.ABORTED),
            Transaction(["c", "d"], Outcome.UNKNOWN),
            Transaction(["never", "arrived"], Outcome.UNKNOWN),
            Transaction(["last"], Outcome.COMMITTED),
        ],
        "acknowledged": [A, B, ABORTED, C],
        # The second assignment starts from an earlier commit, which is allowed.
        "reads": [log, [A]],
        "log": log,
        "table": log,
    }
    return History(**sound | changes)


FAULTS = {
    "a commit is gone": (history(log=[A, C, D, B]), {"lost_write"}),
    "what was read is gone": (history(log=[A, B, LAST], reads=[[A, B, C, D, LAST]]), {"lost_write"}),
    "a retry is stored twice": (
        history(log=[A, C, D, B, LAST, Entry(1, 3, "last")]),
        {"duplicate", "changed_offset"},
    ),
    "an abort is in the log": (history(log=[A, ABORTED, C, D, B, LAST]), {"aborted_read"}),
    "an abort was read once": (history(reads=[[A, ABORTED, C, D, B, LAST]]), {"aborted_read"}),
    "a value from nowhere": (history(log=[A, C, D, B, LAST, Entry(1, 9, "?")]), {"unwritten_value"}),
    "half a transaction": (history(log=[A, C, B, LAST]), {"torn_transaction"}),
    "a record moved": (history(acknowledged=[Entry(0, 1, "a")]), {"changed_offset"}),
    "an offset is given out again": (history(acknowledged=[Entry(0, 4, "aborted")]), {"changed_offset"}),
    "a consumer skips": (history(reads=[[A, D, B, LAST], [C]]), {"skipped_offset"}),
    "a group resumes too far on": (history(reads=[[A, B], [D, LAST]]), {"skipped_offset"}),
    "a consumer goes back": (history(reads=[[A, C, C, D, B, LAST]]), {"rewind"}),
    "SQL lacks a row": (history(table=[A, B, C, D]), {"sql_disagrees"}),
    "SQL has a row twice": (history(table=[A, A, B, C, D, LAST]), {"sql_disagrees"}),
    "SQL shows an abort": (history(table=[A, B, ABORTED, C, D, LAST]), {"sql_disagrees"}),
}


def test_a_sound_history_has_no_anomaly():
    assert anomalies(history()) == {}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault):
    faulty, expected = FAULTS[fault]
    assert set(anomalies(faulty)) == expected


def test_a_killed_producers_outcome_is_unknown_only_once_it_asked_to_commit():
    seen = History()
    seen.add([{"event": "begin", "values": ["early"]}])
    seen.add([{"event": "begin", "values": ["late"]}, {"event": "outcome", "outcome": "unknown"}])
    assert (seen.values(Outcome.ABORTED), seen.values(Outcome.UNKNOWN)) == ({"early"}, {"late"})
