"""Transactions, at the request versions where the client adds partitions itself."""

from harness.waiting import wait_for
from protocol.batch import TRANSACTIONAL, Event, Producer, batch
from protocol.codec import Message
from protocol.requests import (
    LATEST,
    READ_COMMITTED,
    commit,
    committed,
    create_topic,
    fetch,
    find_coordinator,
    init_producer,
    list_offset,
    offsets,
    produce,
    producer_of,
)
from protocol.session import Session


def _start(s: Session) -> Producer:
    # Markers are far younger than our events. Kafka would start a segment for them, and a fetch stops there.
    create_topic(s, 1, {"segment.ms": str(1 << 60)})
    find_coordinator(s, key_type=1)
    return producer_of(s.note("init", init_producer(s, s.name)))


def _sender(s: Session, producer: Producer) -> Message:
    return {"transactionalId": s.name, "producerId": producer.id, "producerEpoch": producer.epoch}


def _add(s: Session, producer: Producer, *partitions: int, version: int = 3) -> Message:
    return s.call(
        "AddPartitionsToTxn",
        version,
        v3AndBelowTransactionalId=s.name,
        v3AndBelowProducerId=producer.id,
        v3AndBelowProducerEpoch=producer.epoch,
        v3AndBelowTopics=[{"name": s.name, "partitions": partitions or [0]}],
    )


def _write(s: Session, producer: Producer, sequence: int) -> Message:
    events = [Event(value=b"%d" % sequence)]
    records = batch(events, producer=producer, sequence=sequence, attributes=TRANSACTIONAL)
    return produce(s, records, transactionalId=s.name)


def _end(s: Session, producer: Producer, *, keep: bool) -> Message:
    answer = s.call("EndTxn", 3, committed=keep, **_sender(s, producer))
    if answer["errorCode"] == "NONE":
        # Kafka answers before it has written the markers.
        wait_for("the markers", lambda: _describe(s)["transactionState"].startswith("Complete"), timeout_s=5)
    return answer


def _describe(s: Session) -> Message:
    state: Message = s.call("DescribeTransactions", 0, transactionalIds=[s.name])["transactionStates"][0]
    return state


def committed_transactions(s: Session) -> None:
    producer = _start(s)
    produce(s, batch())
    s.note("end before it begins", _end(s, producer, keep=True))
    s.note("write before adding", _write(s, producer, 0))
    s.note("add a missing partition too", _add(s, producer, 0, 1))
    s.note("add", _add(s, producer))
    s.note("write", _write(s, producer, 0))
    produce(s, batch())

    s.note("open: described", _describe(s))
    s.note("open: listed", s.call("ListTransactions", 0, producerIdFilters=[producer.id]))
    s.note(
        "open: producers",
        s.call("DescribeProducers", 0, topics=[{"name": s.name, "partitionIndexes": [0, 1]}]),
    )
    s.note("open: read_committed", fetch(s, isolationLevel=READ_COMMITTED))
    s.note("open: read_uncommitted", fetch(s))
    s.note("open: the stable end", list_offset(s, LATEST, isolationLevel=READ_COMMITTED))
    s.note("open: the end", list_offset(s, LATEST))

    s.note("commit", _end(s, producer, keep=True))
    s.note("commit again", _end(s, producer, keep=True))
    s.note("abort after that", _end(s, producer, keep=False))
    s.note("write after that", _write(s, producer, 1))
    s.note("read_committed", fetch(s, isolationLevel=READ_COMMITTED))


def aborted_transactions(s: Session) -> None:
    producer = _start(s)
    _add(s, producer)
    for sequence in 0, 1:
        _write(s, producer, sequence)
    s.note("abort", _end(s, producer, keep=False))
    s.note("read_uncommitted", fetch(s))
    _add(s, producer)
    s.note("the next transaction", _write(s, producer, 2))
    s.note("it commits", _end(s, producer, keep=True))
    for offset in 0, 1:
        s.note(f"read_committed from {offset}", fetch(s, offset, isolationLevel=READ_COMMITTED))


def fencing(s: Session) -> None:
    old = _start(s)
    _add(s, old)
    _write(s, old, 0)
    new = producer_of(init_producer(s, s.name))
    s.note("a successor", {"producerId": new.id, "later": new.epoch > old.epoch})
    s.note("it aborted the open transaction", fetch(s, isolationLevel=READ_COMMITTED))
    s.note("the old one writes", _write(s, old, 1))
    s.note("the old one adds", _add(s, old))
    s.note("the old one adds at version 1", _add(s, old, version=1))
    s.note("the old one commits", _end(s, old, keep=True))
    s.note("another producer ID adds", _add(s, Producer(new.id + 1000, new.epoch)))


def transactional_ids(s: Session) -> None:
    find_coordinator(s, key_type=1)
    s.note("describe an unknown one", {"errorCode": _describe(s)["errorCode"]})
    s.note("end an unknown one", _end(s, Producer(1, 0), keep=True))
    s.note("an empty one", init_producer(s, ""))
    s.note("no timeout", init_producer(s, s.name, timeout_ms=0))
    s.note(
        "a timeout of one hour", {"errorCode": init_producer(s, "hour", timeout_ms=3_600_000)["errorCode"]}
    )
    first = producer_of(s.note("first", init_producer(s, s.name)))
    s.note("second", init_producer(s, s.name))
    s.note("the first resumes", init_producer(s, s.name, producerId=first.id, producerEpoch=first.epoch))


def transactional_offsets(s: Session) -> None:
    producer = _start(s)
    find_coordinator(s)
    commit(s, offsets(s.name, 1))
    sender = _sender(s, producer) | {"groupId": s.name}
    for label, offset, keep in ("aborted", 2, False), ("committed", 3, True):
        s.note(f"{label}: add", s.call("AddOffsetsToTxn", 3, **sender))
        s.note(f"{label}: send", s.call("TxnOffsetCommit", 3, topics=offsets(s.name, offset), **sender))
        s.note(f"{label}: pending", committed(s, 0))
        s.note(f"{label}: pending and stable", committed(s, 0, stable=True))
        s.note(f"{label}: end", _end(s, producer, keep=keep))
        s.note(f"{label}: ended", committed(s, 0, stable=True))
