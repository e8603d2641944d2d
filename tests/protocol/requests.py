"""Requests that several scenarios make. Most return only the part of the answer about their subject."""

import base64
from collections.abc import Mapping
from typing import Any

from harness.waiting import wait_for
from protocol.batch import Producer, visible_records
from protocol.codec import Message
from protocol.session import CLOSED, Session

LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
READ_COMMITTED = 1


def new_topic(name: str, partitions: int = 1, configs: Mapping[str, str] | None = None) -> Message:
    settings = [{"name": key, "value": value} for key, value in (configs or {}).items()]
    return {"name": name, "numPartitions": partitions, "replicationFactor": 1, "configs": settings}


def create_topic(s: Session, partitions: int = 1, configs: Mapping[str, str] | None = None) -> str:
    """Creates the scenario's topic, waits until it serves, and returns its ID."""
    topics = [new_topic(s.name, partitions, configs)]
    [created] = s.call("CreateTopics", 7, topics=topics, timeoutMs=10_000)["topics"]
    assert created["errorCode"] == "NONE", created
    wait_for("the topic", lambda: list_offset(s, LATEST, partition=partitions - 1)["errorCode"] == "NONE")
    return str(created["topicId"])


def delete_topic(s: Session) -> Message:
    answer = s.call("DeleteTopics", 6, topics=[{"name": s.name}], timeoutMs=10_000)
    wait_for("the topic to go", lambda: metadata(s, s.name)["topics"][0]["errorCode"] != "NONE")
    return answer


def metadata(s: Session, *topics: str, version: int = 12) -> Message:
    return s.call("Metadata", version, topics=[{"name": name} for name in topics])


def produce_request(topic: str, records: bytes | None, partition: int = 0, **fields: Any) -> Message:
    data = [{"name": topic, "partitionData": [{"index": partition, "records": records}]}]
    return {"acks": -1, "timeoutMs": 10_000, "topicData": data, **fields}


def produce(
    s: Session, records: bytes | None, *, topic: str = "", version: int = 9, **fields: Any
) -> Message:
    response = s.call("Produce", version, **produce_request(topic or s.name, records, **fields))
    if response is CLOSED:
        return response
    answer: Message = response["responses"][0]["partitionResponses"][0]
    if answer["errorCode"] != "NONE":
        # Kafka fills these in for some refusals and not for others, and no client depends on them.
        del answer["logStartOffset"], answer["recordErrors"]
    return answer


def fetch_request(topic: str, offset: int, asked: Message | None = None, **fields: Any) -> Message:
    partition = {"partition": 0, "fetchOffset": offset, "partitionMaxBytes": 1 << 20, **(asked or {})}
    return {"topics": [{"topic": topic, "partitions": [partition]}], **fields}


def fetched(response: Message, offset: int) -> Message:
    """Replaces each partition's batches by the records that a consumer gets from them."""
    partitions = [each for topic in response.pop("responses") for each in topic["partitions"]]
    for partition in partitions:
        data, aborted = base64.b64decode(partition["records"]), partition.pop("abortedTransactions")
        partition["records"] = list(visible_records(data, offset, aborted or ()))
    return response | {"fetched": partitions}


def fetch(
    s: Session,
    offset: int = 0,
    asked: Message | None = None,
    *,
    topic: str = "",
    version: int = 12,
    **fields: Any,
) -> Message:
    return fetched(
        s.call("Fetch", version, **fetch_request(topic or s.name, offset, asked, **fields)), offset
    )


def list_offset(
    s: Session, timestamp: int, *, partition: int = 0, epoch: int = -1, version: int = 7, **fields: Any
) -> Message:
    asked = {"partitionIndex": partition, "timestamp": timestamp, "currentLeaderEpoch": epoch}
    topics = [{"name": s.name, "partitions": [asked]}]
    response = s.call("ListOffsets", version, replicaId=-1, topics=topics, **fields)
    answer: Message = response["topics"][0]["partitions"][0]
    return answer


def find_coordinator(s: Session, key_type: int = 0) -> Message:
    """Kafka sets up a coordinator only when it is first asked for one."""
    return s.call("FindCoordinator", 4, keyType=key_type, coordinatorKeys=[s.name])


def offsets(topic: str, offset: int, partition: int = 0, metadata: str | None = "") -> list[Message]:
    committed = {"partitionIndex": partition, "committedOffset": offset, "committedMetadata": metadata}
    return [{"name": topic, "partitions": [committed]}]


def commit(
    s: Session, topics: list[Message], member: str = "", generation: int = -1, version: int = 8
) -> Message:
    sender = {"groupId": s.name, "memberId": member, "generationIdOrMemberEpoch": generation}
    return s.call("OffsetCommit", version, topics=topics, **sender)


def committed(s: Session, *partitions: int, stable: bool = False) -> Message:
    """With no partitions, asks for all that the group has."""
    topics = [{"name": s.name, "partitionIndexes": partitions}] if partitions else None
    return s.call("OffsetFetch", 8, groups=[{"groupId": s.name, "topics": topics}], requireStable=stable)


def init_producer(
    s: Session, transactional_id: str | None, timeout_ms: int = 60_000, **fields: Any
) -> Message:
    return s.call(
        "InitProducerId", 4, transactionalId=transactional_id, transactionTimeoutMs=timeout_ms, **fields
    )


def producer_of(answer: Message) -> Producer:
    return Producer(answer["producerId"], answer["producerEpoch"])


def list_groups(s: Session, **filters: list[str]) -> Message:
    response = s.call("ListGroups", 5, **filters)
    return response | {"groups": [group for group in response["groups"] if group["groupId"] == s.name]}
