"""Fetch, fetch sessions, and looking offsets up."""

from protocol.batch import Event, batch
from protocol.requests import (
    EARLIEST,
    LATEST,
    MAX_TIMESTAMP,
    create_topic,
    fetch,
    fetched,
    list_offset,
    metadata,
    produce,
)
from protocol.session import Session


def _leader_epoch(s: Session) -> int:
    return int(metadata(s, s.name)["topics"][0]["partitions"][0]["leaderEpoch"])


def fetches(s: Session) -> None:
    topic_id = create_topic(s, 2)
    produce(s, batch([Event(value=b"%d" % number) for number in range(3)]))
    for version in 4, 7, 11, 12:
        s.note(f"version {version}", fetch(s, version=version))
    for offset in 1, 3, 4, -1:
        s.note(f"offset {offset}", fetch(s, offset))
    s.note("a limit of one byte", fetch(s, 2, {"partitionMaxBytes": 1}, maxBytes=1))
    s.note("an idle partition", fetch(s, 0, {"partition": 1}))
    s.note("a missing partition", fetch(s, 0, {"partition": 2}))
    s.note("a missing topic", fetch(s, topic="missing"))
    s.note("the current epoch", fetch(s, 0, {"currentLeaderEpoch": _leader_epoch(s)}))
    s.note("a future epoch", fetch(s, 0, {"currentLeaderEpoch": _leader_epoch(s) + 1}))

    partitions = [{"partition": index, "partitionMaxBytes": 1 << 20} for index in (1, 0)]
    for label, each in ("by ID", topic_id), ("by an unknown ID", "AAAAAAAAAAAAAAAAAAAwOQ"):
        s.note(label, fetched(s.call("Fetch", 13, topics=[{"topicId": each, "partitions": partitions}]), 0))


def fetch_sessions(s: Session) -> None:
    create_topic(s, 2)
    partitions = [{"partition": index, "partitionMaxBytes": 1 << 20} for index in (0, 1)]
    opened = s.call("Fetch", 12, sessionEpoch=0, topics=[{"topic": s.name, "partitions": partitions}])
    session = s.note("open", fetched(opened, 0))["sessionId"]

    def again(label: str, epoch: int, session: int = session, **fields: object) -> None:
        s.note(label, fetched(s.call("Fetch", 12, sessionId=session, sessionEpoch=epoch, **fields), 0))

    again("nothing changed", 1)
    produce(s, batch(), partition=1)
    again("one partition changed", 2)
    again("it is forgotten", 3, forgottenTopicsData=[{"topic": s.name, "partitions": [1]}])
    again("a wrong epoch", 9)
    again("an unknown session", 1, session ^ 0x5555)
    again("close", -1)
    again("after closing", 4)


def offset_lookups(s: Session) -> None:
    create_topic(s)
    special = {"latest": LATEST, "earliest": EARLIEST, "the largest timestamp": MAX_TIMESTAMP}
    for label, timestamp in (special | {"time 0": 0}).items():
        s.note(f"empty: {label}", list_offset(s, timestamp))

    start = Event.timestamp
    produce(s, batch([Event(timestamp=start + time) for time in (2, 4)]))
    produce(s, batch([Event(timestamp=start + time) for time in (8, 6)]))
    for label, timestamp in (special | {f"time {time}": start + time for time in (0, 3, 4, 5, 9)}).items():
        s.note(label, list_offset(s, timestamp))
    s.note("version 1", list_offset(s, LATEST, version=1))
    s.note("a missing partition", list_offset(s, LATEST, partition=1))
    epoch = _leader_epoch(s)
    s.note("a future epoch", list_offset(s, LATEST, epoch=epoch + 1))

    for label, asked in {
        "the end of this epoch": {"leaderEpoch": epoch, "currentLeaderEpoch": epoch},
        "asked from a future epoch": {"leaderEpoch": epoch, "currentLeaderEpoch": epoch + 1},
        "the end of a missing partition": {"leaderEpoch": epoch, "partition": 1},
    }.items():
        topics = [{"topic": s.name, "partitions": [asked]}]
        s.note(label, s.call("OffsetForLeaderEpoch", 4, replicaId=-1, topics=topics))
