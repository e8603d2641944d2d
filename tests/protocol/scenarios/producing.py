"""Produce, with good batches, bad ones and repeated ones."""

from protocol.batch import CONTROL, GZIP, Event, Producer, batch
from protocol.requests import create_topic, fetch, init_producer, produce, produce_request, producer_of
from protocol.session import Session

_TWO = [Event(), Event()]


def good_batches(s: Session) -> None:
    create_topic(s)
    nulls = [Event(None, None), Event(b"", b""), Event(b"\xff\0", b"\0\xff")]
    headers = [(b"a", b"1"), (b"a", b"2"), (b"b", None), (b"", b"")]
    s.note("null and empty", produce(s, batch(nulls)))
    s.note("headers", produce(s, batch([Event(headers=headers)])))
    s.note("no timestamp", produce(s, batch([Event(timestamp=-1)])))
    s.note("gzip", produce(s, batch(_TWO, attributes=GZIP)))
    s.note("acks=1", produce(s, batch(), acks=1))
    for version in 3, 7, 11:
        s.note(f"version {version}", produce(s, batch(), version=version))
    s.note("the log", fetch(s))


def bad_batches(s: Session) -> None:
    create_topic(s, 2, {"max.message.bytes": "500"})
    cases = {
        "a wrong checksum": batch()[:-2] + b"!\0",
        "two batches": batch() + batch(),
        "no records": batch([]),
        "no bytes": b"",
        "a control batch": batch([Event(bytes(4), bytes(6))], attributes=CONTROL),
        "a base offset": batch(base_offset=5),
        "gaps in offsets": batch(_TWO, offset_step=2),
        "too large": batch([Event(value=bytes(500))]),
    }
    for label, records in cases.items():
        s.note(label, produce(s, records))
    s.note("acks=2", produce(s, batch(), acks=2))
    s.note("a missing topic", produce(s, batch(), topic="missing"))
    s.note("a missing partition", produce(s, batch(), partition=2))
    s.note("a negative partition", produce(s, batch(), partition=-1))

    data = [{"index": 0, "records": cases["too large"]}, {"index": 1, "records": batch()}]
    response = s.call(
        "Produce", 3, acks=-1, timeoutMs=10_000, topicData=[{"name": s.name, "partitionData": data}]
    )
    s.note("one good and one bad", response)
    s.note("they left no trace", fetch(s))


def compacted_topics(s: Session) -> None:
    create_topic(s, 1, {"cleanup.policy": "compact"})
    s.note("no key", produce(s, batch([Event(), Event(key=None)])))
    s.note("an empty key, and a tombstone", produce(s, batch([Event(key=b""), Event(value=None)])))


def timestamp_limits(s: Session) -> None:
    create_topic(
        s, 1, {"message.timestamp.before.max.ms": "60000", "message.timestamp.after.max.ms": "60000"}
    )
    s.note("too old", produce(s, batch()))
    s.note("too new", produce(s, batch([Event(timestamp=1 << 50)])))


def log_append_time(s: Session) -> None:
    create_topic(s, 1, {"message.timestamp.type": "LogAppendTime"})
    s.note("produce", produce(s, batch(_TWO)))
    s.note("fetch", fetch(s))


def idempotence(s: Session) -> None:
    create_topic(s)
    producer = producer_of(s.note("a producer", init_producer(s, None)))
    s.note("another producer", init_producer(s, None))

    def send(label: str, sequence: int, epoch: int = 0) -> None:
        answer = produce(s, batch(_TWO, producer=Producer(producer.id, epoch), sequence=sequence))
        # For a duplicate, Kafka puts the producer's own timestamp in logAppendTimeMs.
        s.note(label, {key: answer[key] for key in ("errorCode", "baseOffset")})

    for sequence in range(0, 12, 2):
        send(f"sequence {sequence}", sequence)
    send("the last again", 10)
    send("the fifth last again", 2)
    send("the sixth last again", 0)
    send("a gap", 13)
    send("a new epoch that does not start at 0", 12, epoch=1)
    send("a new epoch", 0, epoch=1)
    send("the old epoch", 12)
    stranger = producer_of(init_producer(s, None))
    s.note("an unknown producer in mid-sequence", produce(s, batch(producer=stranger, sequence=7)))
    s.note("the log", fetch(s))


def naming_the_bad_records(s: Session) -> None:
    create_topic(s, 1, {"cleanup.policy": "compact", "message.timestamp.after.max.ms": "1000"})
    for label, bad in ("no key", Event(key=None)), ("too late", Event(timestamp=2**45)):
        request = produce_request(s.name, batch([Event(), bad, Event(), bad]))
        [answer] = s.call("Produce", 8, **request)["responses"][0]["partitionResponses"]
        indexes = [each["batchIndex"] for each in answer["recordErrors"]]
        s.note(label, {"errorCode": answer["errorCode"], "indexes": indexes})
