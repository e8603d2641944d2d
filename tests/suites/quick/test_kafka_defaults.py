"""What applications that were written for Kafka expect of a broker."""

import json

import pytest
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, ConfigResource

from harness.process import refusal
from harness.records import Record, numbered
from harness.waiting import settles, wait_for

pytestmark = pytest.mark.stoa_only


def test_a_missing_topic_is_logged_once_and_kafkas_defaults_create_it(broker, cluster):
    producer = Producer(cluster.settings)
    for _ in range(3):
        assert producer.list_topics("wanted", 30).topics["wanted"].error
    [line] = [line for line in broker.log.read_text().splitlines() if "wanted" in line]
    assert "--kafka-defaults" in line

    broker.flags = ["--kafka-defaults", "--set", "num.partitions=2"]
    broker.crash_and_restart()
    cluster.produce("wanted", numbered("r", 2))
    cluster.grow(cluster.create_topic(1, {"retention.ms": "1000"}), 2)


def test_a_broker_has_kafkas_usual_settings(cluster):
    admin = AdminClient(cluster.settings)
    [described] = admin.describe_configs([ConfigResource("broker", "0")]).values()
    found = described.result()
    usual = {"message.max.bytes": "1048588", "min.insync.replicas": "1", "default.replication.factor": "1"}
    assert {name: found[name].value for name in usual} == usual
    assert all(found[name].is_read_only for name in usual)


def test_the_floor_on_retention_holds_only_where_retention_does(cluster):
    topic = cluster.create_topic(1, {"cleanup.policy": "compact", "retention.ms": "60000"})
    with pytest.raises(KafkaException, match=r"min\.retention\.ms"):
        cluster.change_setting(topic, "cleanup.policy", "compact,delete")


def test_the_settings_that_kafka_has_retired_are_accepted(cluster):
    retired = {"message.format.version": "2.8-IV1", "message.downconversion.enable": "false"}
    topic = cluster.create_topic(1, retired | {"message.timestamp.difference.max.ms": "1000"})
    assert cluster.setting(topic, "message.format.version") == "2.8-IV1"


@pytest.mark.parametrize("client", ["java"], indirect=True)
def test_a_live_topic_grows_only_where_that_is_enabled(broker, cluster, client, group):
    topic, keyed = cluster.create_topic(1), cluster.create_topic(1)
    broker.cli("expansion", "create", topic, "--into", "s.t", "--columns", "id INT")
    broker.cli("expansion", "create", keyed, "--into", "s.k", "--columns", "id INT", "--upsert")
    with pytest.raises(KafkaException, match=r"create\.partitions\.enable"):
        cluster.grow(topic, 2)
    broker.cli("view", "set", "default", "create.partitions.enable=true")
    assert "key" in refusal(broker.cli, "topic", "grow", keyed, "--partitions", "2")

    records = [Record(partition, None, f'{{"id": {partition}}}') for partition in range(5)]
    cluster.produce(topic, records[:1])
    member = client.join(topic, group, {"metadata.max.age.ms": "300"})
    member.expect(records[:1])
    cluster.grow(topic, 2)
    broker.cli("topic", "grow", topic, "--partitions", "5")
    cluster.produce(topic, records[1:])
    member.expect(records)
    broker.maintain(topic)
    broker.crash_and_restart()
    assert cluster.records(topic) == records
    assert broker.sql("SELECT sum(id) AS s FROM s.t") == [{"s": 10}]


@pytest.mark.parametrize("client", ["confluent"], indirect=True)
def test_an_assigned_partition_without_a_commit_has_its_lag(broker, cluster, client, group):
    topic = cluster.create_topic(1)
    cluster.produce(topic, numbered("r", each=500))
    member = client.join(topic, group, {"enable.auto.offset.store": "false"})
    wait_for("the assignment", member.partitions)
    settles(lambda: json.loads(broker.cli("group", "describe", group, "--json"))["lag"], 500)
