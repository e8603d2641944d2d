"""What every library must do with its default settings."""

import pytest

from harness.broker import Stoa
from harness.cluster import unique
from harness.driver import DRIVERS, expect_even_shares
from harness.records import Record, numbered
from harness.waiting import settles

pytestmark = pytest.mark.parametrize("client", DRIVERS, indirect=True)


def test_a_group_reads_what_was_produced_and_resumes_from_its_commit(client, cluster, group):
    topic = cluster.create_topic(3)
    records = [
        *numbered("first", partitions=3, each=100),
        Record(0, None, "no key"),
        Record(0, "no value", None),
        Record(1, "", ""),
        Record(2, "ключ", "値" * 20_000, (("trace", "1"), ("origin", "été"))),
    ]
    client.produce(topic, records)

    member = client.join(topic, group)
    member.expect(records)
    offsets = [event["offset"] for event in member.process.events("record") if event["partition"] == 0]
    assert offsets == list(range(102))
    member.leave()
    assert cluster.committed(group) == {0: 102, 1: 101, 2: 101}

    later = numbered("later", partitions=3)
    cluster.produce(topic, later)
    client.join(topic, group).expect(later)


def test_partitions_move_when_a_member_joins_and_leaves(client, cluster, group):
    topic = cluster.create_topic(4)
    first = client.join(topic, group)
    expect_even_shares([first], 4)
    second = client.join(topic, group)
    expect_even_shares([first, second], 4)

    shared = numbered("shared", partitions=4)
    cluster.produce(topic, shared)
    for member in first, second:
        member.expect([record for record in shared if record.partition in member.partitions()])

    already_read = first.records()
    second.leave()
    expect_even_shares([first], 4)
    alone = numbered("alone", partitions=4)
    cluster.produce(topic, alone)
    first.expect(already_read + alone)


def test_the_admin_client_manages_a_topic_and_a_group(client, cluster, group):
    admin, topic = client.admin(), unique("t")
    admin("create_topic", topic, partitions=3)
    settles(lambda: topic in admin("list_topics"), True)
    assert admin("count_partitions", topic) == 3
    assert admin("get_config", topic, key="retention.ms") == "604800000"
    admin("set_config", topic, key="retention.ms", value="86400000")
    settles(lambda: admin("get_config", topic, key="retention.ms"), "86400000")

    records = numbered("r", partitions=3, each=2)
    cluster.produce(topic, records)
    member = client.join(topic, group)
    member.expect(records)
    assert group in admin("list_groups")
    assert admin("count_members", group) == 1
    member.leave()
    assert admin("count_members", group) == 0
    assert admin("group_offsets", group, topic=topic) == {"0": 2, "1": 2, "2": 2}

    admin("delete_group", group)
    assert group not in admin("list_groups")
    admin("delete_topic", topic)
    settles(lambda: topic in admin("list_topics"), False)


def test_read_committed_skips_aborted_records_and_passes_the_last_marker(client, broker, cluster, group):
    topic = cluster.create_topic(2)
    first, aborted, last = (numbered(label, partitions=2) for label in ("first", "aborted", "last"))
    # Partition 0 ends in an abort marker, and partition 1 in a commit marker.
    client.transact(topic, (first, True), (aborted, False), (last, True), (numbered("aborted too"), False))
    if isinstance(broker, Stoa):
        # Sealed segments hold no markers, which makes the end harder to reach.
        broker.maintain(topic)

    member = client.join(topic, group, read_committed=True, report_end=True)
    member.expect(first + last)
    if client.name in ("java", "confluent"):
        settles(member.ends, {0: 16, 1: 12})

    # The other libraries do not tell where they are. One that stalled or rewound would fail here.
    after = numbered("after", partitions=2)
    cluster.produce(topic, after)
    member.expect(first + last + after)
