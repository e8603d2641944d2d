"""The command-line tools that ship with Apache Kafka."""

import json
import re

import pytest

from harness.cluster import unique
from harness.records import numbered


def test_topics(tool):
    topic = unique("t")
    tool("topics", f"--create --topic {topic} --partitions 3 --config cleanup.policy=compact")
    described = tool("topics", f"--describe --topic {topic}")
    assert "PartitionCount: 3" in described
    assert "cleanup.policy=compact" in described
    assert re.findall(r"Partition: (\d)\s+Leader: \d", described) == ["0", "1", "2"]
    tool("topics", f"--delete --topic {topic}")
    assert topic not in tool("topics", "--list").split()


def test_configs(tool, cluster):
    entity = f"--entity-type topics --entity-name {cluster.create_topic(1)}"
    tool("configs", f"{entity} --alter --add-config retention.ms=86400000,max.message.bytes=2000000")
    tool("configs", f"{entity} --alter --delete-config max.message.bytes")
    overrides = re.findall(r"^\s+(\S+=\S*) sensitive", tool("configs", f"{entity} --describe"), re.MULTILINE)
    assert overrides == ["retention.ms=86400000"]


def test_console_producer_and_consumer(tool, cluster, group):
    topic = cluster.create_topic(2)
    lines = [f"line {number}" for number in range(20)]
    tool("console-producer", f"--topic {topic}", stdin="\n".join(lines) + "\n")
    read = tool("console-consumer", f"--topic {topic} --group {group} --from-beginning --max-messages 20")
    assert sorted(read.splitlines()) == sorted(lines)
    assert sum(cluster.committed(group).values()) == 20


@pytest.mark.parametrize("client", ["confluent"], indirect=True)
def test_consumer_groups(tool, client, cluster, group):
    topic = cluster.create_topic(2)
    cluster.produce(topic, numbered("read", partitions=2))
    member = client.join(topic, group)
    member.expect(numbered("read", partitions=2))
    assert re.search(
        rf"{group}\s.*\srange\s+Stable\s+1", tool("consumer-groups", f"--describe --group {group} --state")
    )
    member.leave()

    tool("consumer-groups", f"--reset-offsets --group {group} --topic {topic}:1 --to-offset 1 --execute")
    described = tool("consumer-groups", f"--describe --group {group}")
    # Partition, committed offset, end offset and lag.
    rows = sorted(line.split()[2:6] for line in described.splitlines() if line.startswith(group))
    assert rows == [["0", "3", "3", "0"], ["1", "1", "3", "2"]]

    assert group in tool("consumer-groups", "--list").split()
    assert "successful" in tool("consumer-groups", f"--delete --group {group}")
    assert cluster.committed(group) == {}


def test_get_offsets_and_log_dirs(tool, cluster):
    topic = cluster.create_topic(2)
    cluster.produce(topic, numbered("r"))
    assert tool("get-offsets", f"--topic {topic}").split() == [f"{topic}:0:3", f"{topic}:1:0"]
    report = json.loads(tool("log-dirs", f"--describe --topic-list {topic}").splitlines()[-1])
    directories = [directory for broker in report["brokers"] for directory in broker["logDirs"]]
    partitions = [each["partition"] for directory in directories for each in directory["partitions"]]
    assert sorted(partitions) == [f"{topic}-0", f"{topic}-1"]
