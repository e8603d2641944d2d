"""Groups through `kill -9` of the broker."""

from harness.cluster import unique
from harness.driver import Client
from harness.records import by_partition, numbered
from harness.waiting import settles

MEMBERS = [
    ("java", {}),
    ("java", {"group.protocol": "consumer"}),
    ("confluent", {}),
    ("confluent", {"group.protocol": "consumer"}),
    ("franz", {}),
    ("sarama", {}),
    ("kafkajs", {}),
]


def test_offsets_survive_and_members_carry_on(broker, cluster, processes):
    """All libraries share one crash, each in a group of its own."""
    topic = cluster.create_topic(2)
    before, after = numbered("before", partitions=2), numbered("after", partitions=2)
    cluster.produce(topic, before)
    members = {}
    for name, settings in MEMBERS:
        group = unique(name)
        members[group] = Client(name, broker.bootstrap, processes).join(topic, group, settings)

    def offsets():
        return {group: cluster.committed(group) for group in members}

    for member in members.values():
        member.expect(before)
    settles(offsets, {group: {0: 3, 1: 3} for group in members})

    broker.crash_and_restart()

    cluster.produce(topic, after)
    for member in members.values():
        member.expect(before + after)
    settles(offsets, {group: {0: 6, 1: 6} for group in members})


def test_an_empty_groups_last_commit_survives(broker, cluster, processes, group):
    topic = cluster.create_topic(2)
    client = Client("confluent", broker.bootstrap, processes)
    before, after = numbered("before", partitions=2), numbered("after", partitions=2)
    cluster.produce(topic, before)
    member = client.join(topic, group)
    member.expect(before)
    member.leave()

    broker.crash_and_restart()

    cluster.produce(topic, after)
    client.join(topic, group).expect(after)
    assert cluster.records(topic) == by_partition(before + after)
