import pytest

from harness.broker import Stoa
from harness.cluster import Cluster
from harness.mirror import Mirror, everything
from harness.nodes import Node
from harness.records import numbered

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


@pytest.mark.parametrize("kind", ["cluster", "replica"])
def test_a_backup_of_a_server_with_a_bucket_opens_without_one(nodes, store, tmp_path, kind):
    if kind == "cluster":
        nodes.await_balance(server := nodes.add(), nodes.add())
    else:
        nodes.all.append(server := Node(tmp_path / "node", store, nodes.url, nodes.shards))
        server.flags = ["--replicate-to", nodes.url, "--local-size", "0"]
        server.start()
    cluster = Cluster(server.bootstrap)
    topic = cluster.create_topic(4)
    cluster.produce(topic, numbered("sealed", 4))
    server.maintain(topic)
    cluster.produce(topic, numbered("in the log", 4))
    expected = everything(cluster, topic)
    (tmp_path / "copy").mkdir()
    copy = Stoa(tmp_path / "copy", nodes.shards)
    server.cli("backup", str(copy.data))
    copy.tools("verify")
    copy.start()
    try:
        assert everything(Cluster(copy.bootstrap), topic) == expected
    finally:
        copy.kill()
