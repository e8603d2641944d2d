"""Committed offsets of a group that has no members."""

from harness.waiting import wait_for
from protocol.requests import (
    commit,
    committed,
    create_topic,
    delete_topic,
    find_coordinator,
    list_groups,
    offsets,
)
from protocol.session import Session


def commits(s: Session) -> None:
    create_topic(s, 2)
    find_coordinator(s)
    s.note("before any commit", committed(s, 0))
    s.note("a generation of a missing group", commit(s, offsets(s.name, 1), "nobody", 1))
    s.note("commit", commit(s, offsets(s.name, 5, metadata="note")))
    s.note("one committed and one not", committed(s, 0, 1))
    s.note(
        "version 1",
        s.call("OffsetFetch", 1, groupId=s.name, topics=[{"name": s.name, "partitionIndexes": [0]}]),
    )
    s.note("null metadata at version 2", commit(s, offsets(s.name, 7, 1, None), version=2))
    s.note("backwards", commit(s, offsets(s.name, 2)))
    s.note("a missing topic", commit(s, offsets("missing", 1)))
    s.note("a missing partition", commit(s, offsets(s.name, 1, 2)))
    s.note("too much metadata", commit(s, offsets(s.name, 1, metadata="m" * 5000)))
    s.note("an unknown member", commit(s, offsets(s.name, 1), "nobody", 1))
    s.note("all", committed(s))
    s.note("listed", list_groups(s))
    s.note("described", s.call("DescribeGroups", 5, groups=[s.name]))


def deleting_offsets(s: Session) -> None:
    create_topic(s, 2)
    find_coordinator(s)
    first = [{"name": s.name, "partitions": [{"partitionIndex": 0}]}]
    s.note("offsets of a missing group", s.call("OffsetDelete", 0, groupId=s.name, topics=first))
    s.note("a missing group", s.call("DeleteGroups", 2, groupsNames=[s.name]))
    for partition in 0, 1:
        commit(s, offsets(s.name, 5, partition))
    s.note("one offset", s.call("OffsetDelete", 0, groupId=s.name, topics=first))
    s.note("what is left", committed(s))
    s.note("the group", s.call("DeleteGroups", 2, groupsNames=[s.name]))
    s.note("nothing is left", committed(s))
    s.note("it is not listed", list_groups(s))

    commit(s, offsets(s.name, 5))
    delete_topic(s)
    wait_for("the offsets to go", lambda: not committed(s)["groups"][0]["topics"], timeout_s=5)
    create_topic(s)
    s.note("they went with their topic", committed(s, 0))
