import pytest

from harness.broker import Stoa
from harness.cluster import Cluster
from harness.mirror import Mirror, everything
from harness.records import numbered
from harness.store import Gateway

pytestmark = [pytest.mark.stoa_only, pytest.mark.long]


def test_a_mirror_outlasts_each_node_and_a_cluster_is_a_source(nodes, broker, cluster):
    topic = cluster.create_topic(6)
    survivor = nodes.add()
    mirror = Mirror(survivor, broker.bootstrap)
    for label in "ab":
        victim, survivor = survivor, nodes.add()
        nodes.await_balance(victim, survivor)
        cluster.produce(topic, numbered(label, 6, 500))
        victim.kill()
        mirror.target = survivor
        nodes.await_balance(survivor)
    mirror.promote()
    assert everything(Cluster(survivor.bootstrap), topic) == (expected := everything(cluster, topic))

    broker.cli("topic", "delete", topic)
    nodes.await_balance(survivor, nodes.add())
    Mirror(broker, survivor.bootstrap).await_copy(topic)
    assert everything(cluster, topic) == expected


def test_a_server_with_a_replica_is_backed_up_whole(broker, cluster, store, tmp_path):
    gateway = Gateway(store)
    broker.launcher, broker.flags = gateway.environment, ["--replicate-to", store.new_url()]
    broker.crash_and_restart()
    topic = cluster.create_topic(2)
    cluster.produce(topic, records := numbered("r", 2))
    broker.maintain(topic)
    (tmp_path / "copy").mkdir()
    copy = Stoa(tmp_path / "copy")
    broker.cli("backup", str(copy.data))
    gateway.close()
    copy.start()
    try:
        assert Cluster(copy.bootstrap).records(topic) == records
    finally:
        copy.kill()
