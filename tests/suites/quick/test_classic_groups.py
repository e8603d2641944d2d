"""Cooperative rebalancing and static membership in the classic group protocol."""

import pytest

from harness.driver import expect_even_shares
from harness.records import numbered
from harness.waiting import settles

pytestmark = pytest.mark.parametrize("client", ["java", "confluent"], indirect=True)

COOPERATIVE = {
    "java": "org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
    "confluent": "cooperative-sticky",
}


def test_a_cooperative_member_gives_up_only_what_moves(client, cluster, group):
    topic = cluster.create_topic(4)
    settings = {"partition.assignment.strategy": COOPERATIVE[client.name]}
    first = client.join(topic, group, settings)
    expect_even_shares([first], 4)
    second = client.join(topic, group, settings)
    expect_even_shares([first, second], 4)

    assert first.revoked() == second.partitions()
    assert cluster.describe_group(group).partition_assignor == "cooperative-sticky"


def test_a_static_member_returns_without_a_rebalance(client, cluster, group):
    topic = cluster.create_topic(4)
    leader = client.join(topic, group, {"group.instance.id": "leader"})
    expect_even_shares([leader], 4)
    follower = client.join(topic, group, {"group.instance.id": "follower"})
    expect_even_shares([leader, follower], 4)
    held, rebalances = leader.partitions(), follower.process.events("assigned")

    leader.process.kill()
    returned = client.join(topic, group, {"group.instance.id": "leader"})
    settles(returned.partitions, held)

    records = numbered("r", partitions=4)
    cluster.produce(topic, records)
    returned.expect([record for record in records if record.partition in held])
    follower.expect([record for record in records if record.partition not in held])
    assert follower.process.events("assigned") == rebalances
    members = cluster.describe_group(group).members
    assert sorted(member.group_instance_id for member in members) == ["follower", "leader"]
