"""The server-side group protocol (KIP-848)."""

import pytest
from confluent_kafka import ConsumerGroupType

from harness.cluster import unique
from harness.driver import expect_even_shares
from harness.records import numbered

CONSUMER = {"group.protocol": "consumer"}
both_libraries = pytest.mark.parametrize("client", ["java", "confluent"], indirect=True)


@pytest.mark.parametrize(
    ("client", "assignor"), [("java", "uniform"), ("confluent", "range")], indirect=["client"]
)
def test_the_broker_shares_out_partitions(client, assignor, cluster, group):
    topic = cluster.create_topic(4)
    settings = CONSUMER | {"group.remote.assignor": assignor}
    first = client.join(topic, group, settings)
    expect_even_shares([first], 4)
    second = client.join(topic, group, settings)
    expect_even_shares([first, second], 4)
    assert first.revoked() == second.partitions()

    described = cluster.describe_group(group)
    assert (described.type, described.partition_assignor) == (ConsumerGroupType.CONSUMER, assignor)
    shares = [{each.partition for each in member.assignment.topic_partitions} for member in described.members]
    assert sorted(shares, key=min) == sorted([first.partitions(), second.partitions()], key=min)
    if assignor == "range":
        assert sorted(shares, key=min) == [{0, 1}, {2, 3}]

    shared, alone = numbered("shared", partitions=4), numbered("alone", partitions=4)
    cluster.produce(topic, shared)
    for member in first, second:
        member.expect([record for record in shared if record.partition in member.partitions()])
    already_read = first.records()
    second.leave()
    cluster.produce(topic, alone)
    first.expect(already_read + alone)


@both_libraries
def test_a_regular_expression_finds_old_and_new_topics(client, cluster, group):
    prefix = unique("wanted")
    old, new = numbered("old"), numbered("new")
    cluster.produce(cluster.create_topic(1, prefix=prefix), old)
    cluster.produce(cluster.create_topic(1, prefix=f"un{prefix}"), numbered("unwanted"))
    member = client.join(f"^{prefix}_.*", group, CONSUMER)
    member.expect(old)

    cluster.produce(cluster.create_topic(1, prefix=prefix), new)
    member.expect(old + new)


@both_libraries
def test_a_group_keeps_its_offsets_when_it_changes_protocol(client, cluster, group):
    topic = cluster.create_topic(2)
    for turn, protocol in enumerate(["classic", "consumer", "classic"]):
        records = numbered(f"turn {turn}", partitions=2)
        cluster.produce(topic, records)
        member = client.join(topic, group, {"group.protocol": protocol})
        member.expect(records)
        assert cluster.describe_group(group).type == ConsumerGroupType[protocol.upper()]
        member.leave()
    assert cluster.committed(group) == {0: 9, 1: 9}
