"""Creating, describing and deleting topics."""

from protocol.batch import batch
from protocol.codec import Message
from protocol.requests import LATEST, create_topic, delete_topic, list_offset, metadata, new_topic, produce
from protocol.session import Session

_UNKNOWN_ID = "AAAAAAAAAAAAAAAAAAAwOQ"


def creating_topics(s: Session) -> None:
    create_topic(s)
    plain = new_topic("never_created")
    cases: dict[str, Message] = {
        "valid": plain,
        "existing": new_topic(s.name),
        "an empty name": new_topic(""),
        "a dot": new_topic("."),
        "a space": new_topic("a b"),
        "249 characters": new_topic("a" * 249),
        "250 characters": new_topic("a" * 250),
        "no partitions": plain | {"numPartitions": 0},
        "-2 partitions": plain | {"numPartitions": -2},
        "no partition count": plain | {"numPartitions": -1},
        "20,001 partitions": plain | {"numPartitions": 20_001},
        "no replicas": plain | {"replicationFactor": 0},
        "default replicas": plain | {"replicationFactor": -1},
        "three replicas": plain | {"replicationFactor": 3},
        "an unknown setting": new_topic("never_created", 1, {"no.such": "1"}),
        "a malformed setting": new_topic("never_created", 1, {"retention.ms": "soon"}),
        "an unknown policy": new_topic("never_created", 1, {"cleanup.policy": "shred"}),
        "a setting with no effect": new_topic("never_created", 1, {"segment.ms": "3600000"}),
        "a retention of one second": new_topic("never_created", 1, {"retention.ms": "1000"}),
    }
    for label, topic in cases.items():
        [answer] = s.call("CreateTopics", 7, topics=[topic], validateOnly=True)["topics"]
        s.note(label, {"errorCode": answer["errorCode"]})
    s.note("validating creates nothing", metadata(s, "never_created"))

    twice = s.call("CreateTopics", 4, topics=[plain, plain])["topics"]
    s.note("one name twice", {"errors": sorted({each["errorCode"] for each in twice})})
    mixed = [new_topic("created_beside_a_refusal"), new_topic("a b")]
    s.note("one good and one bad", s.call("CreateTopics", 4, topics=mixed))


def adding_partitions(s: Session) -> None:
    create_topic(s, 2)
    for label, name, count in ("fewer", s.name, 1), ("missing", "missing", 3), ("more", s.name, 3):
        topics = [{"name": name, "count": count, "assignments": None}]
        s.note(label, s.call("CreatePartitions", 3, topics=topics, timeoutMs=10_000))


def describing_topics(s: Session) -> None:
    topic_id = create_topic(s, 2)
    for version in 0, 1, 5, 9, 12:
        s.note(f"version {version}", metadata(s, s.name, version=version))
    s.note("missing", metadata(s, "missing"))
    s.note("an invalid name", metadata(s, "a b"))
    s.note("by ID", s.call("Metadata", 12, topics=[{"name": None, "topicId": topic_id}]))
    s.note("by an unknown ID", s.call("Metadata", 12, topics=[{"name": None, "topicId": _UNKNOWN_ID}]))
    for label, version, topics in ("empty at 0", 0, []), ("empty at 1", 1, []), ("null", 1, None):
        listed = s.call("Metadata", version, topics=topics)["topics"]
        s.note(label, {"listed": s.name in [topic["name"] for topic in listed]})


def deleting_topics(s: Session) -> None:
    s.note("the first ID", {"topicId": create_topic(s)})
    produce(s, batch())
    s.note("by name", delete_topic(s))
    s.note("missing", s.call("DeleteTopics", 4, topicNames=[s.name], timeoutMs=10_000))
    s.note("produce to it", produce(s, batch()))

    topic_id = s.note("the second ID", {"topicId": create_topic(s)})["topicId"]
    s.note("it starts empty", list_offset(s, LATEST))
    for label, each in ("by ID", topic_id), ("by an unknown ID", _UNKNOWN_ID):
        s.note(label, s.call("DeleteTopics", 6, topics=[{"topicId": each}], timeoutMs=10_000))


def describing_partitions_in_pages(s: Session) -> None:
    create_topic(s, 3)
    topics = [{"name": name} for name in (s.name, "missing")]
    for label, cursor in ("first", None), ("rest", {"topicName": s.name, "partitionIndex": 2}):
        answer = s.call("DescribeTopicPartitions", 0, topics=topics, responsePartitionLimit=2, cursor=cursor)
        s.note(label, answer)
    stray = {"topicName": "other", "partitionIndex": 0}
    s.note("a stray cursor", s.call("DescribeTopicPartitions", 0, topics=topics, cursor=stray))


def moving_leaders(s: Session) -> None:
    create_topic(s)
    wanted = [{"topic": s.name, "partitions": [0, 1]}]
    s.note("elect", s.call("ElectLeaders", 2, electionType=0, topicPartitions=wanted, timeoutMs=10_000))
    for label, replicas in ("stay", [0]), ("move", [7]), ("cancel", None):
        topics = [{"name": s.name, "partitions": [{"partitionIndex": 0, "replicas": replicas}]}]
        s.note(label, s.call("AlterPartitionReassignments", 0, topics=topics, timeoutMs=10_000))
