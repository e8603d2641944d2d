"""Versions, ordering on a connection, and the cluster's description."""

import struct

from protocol.batch import batch
from protocol.requests import LATEST, create_topic, fetch_request, fetched, list_offset, produce_request
from protocol.session import Session


def versions(s: Session) -> None:
    connection = s.connect()
    connection.send_frame(struct.pack(">hhih", 18, 99, 7, -1) + b"\0\1\1\0")
    refusal = connection.receive("ApiVersions", 0, 7)
    own_range = [api["minVersion"] for api in refusal["apiKeys"] if api["apiKey"] == 18]
    s.note("version 99", {"errorCode": refusal["errorCode"], "oldest": own_range})

    answer = connection.send("ApiVersions", 3, clientSoftwareName="test", clientSoftwareVersion="1")()
    # Produce, Fetch, ListOffsets, Metadata, the classic group APIs and InitProducerId.
    probed = {0, 1, 2, 3, *range(8, 17), 22}
    oldest = {
        f"api {api['apiKey']}": api["minVersion"] for api in answer["apiKeys"] if api["apiKey"] in probed
    }
    s.note("the oldest versions, which librdkafka looks for", oldest)

    for label, key, version in ("an unknown API", 999, 0), ("Produce 2", 0, 2), ("Metadata 99", 3, 99):
        connection = s.connect()
        connection.send_frame(struct.pack(">hhih", key, version, 0, -1) + bytes(10))
        s.note(label, connection.receive("ApiVersions", 0, 0))


def ordering(s: Session) -> None:
    create_topic(s)
    connection = s.connect()
    waiting = connection.send("Fetch", 12, **fetch_request(s.name, 0, maxWaitMs=300, minBytes=1))
    behind = connection.send("Metadata", 12, topics=[])
    s.note("a waiting fetch", fetched(waiting(), 0))
    s.note("the request behind it", behind())

    pipelined = [connection.send("Produce", 9, **produce_request(s.name, batch())) for _ in range(3)]
    for number, answer in enumerate(pipelined):
        s.note(f"pipelined produce {number}", answer())

    waiting = s.connect().send("Fetch", 12, **fetch_request(s.name, 3, maxWaitMs=60_000, minBytes=1))
    connection.send("Produce", 9, **produce_request(s.name, batch(), acks=0))
    s.note("acks=0 has no answer", connection.send("Metadata", 12, topics=[])())
    s.note("a produce wakes a fetch", fetched(waiting(), 3))
    s.note("the end", list_offset(s, LATEST))
    s.note(
        "acks=0 that fails", connection.send("Produce", 9, **produce_request("missing", batch(), acks=0))()
    )


def the_cluster(s: Session) -> None:
    s.note("DescribeCluster", s.call("DescribeCluster", 1))
    for version in 0, 3:
        s.note(f"FindCoordinator {version}", s.call("FindCoordinator", version, key="a"))
    s.note("several groups", s.call("FindCoordinator", 4, coordinatorKeys=["a", "b"]))
    s.note("a transactional ID", s.call("FindCoordinator", 4, keyType=1, coordinatorKeys=["a"]))
