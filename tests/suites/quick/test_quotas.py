"""Quotas on bytes. A test waits for what a quota must delay, and never for what must be quick."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer

from harness.cluster import Cluster, send
from harness.ports import free_ports
from harness.process import refusal
from harness.records import Record, numbered
from harness.waiting import wait_for

pytestmark = pytest.mark.stoa_only

# A megabyte.
RECORDS = [Record(0, None, "x" * 10_000)] * 100


def test_kafkas_tool_and_stoas_see_the_same_quotas(broker, tool):
    whom = "--entity-type users --entity-name ana --entity-type clients --entity-default"
    tool("configs", f"--alter {whom} --add-config producer_byte_rate=1024")
    assert "ana" in broker.cli("quota", "list")
    broker.cli("quota", "set", "--for-user", "ana", "--for-client", "*", "--fetch", "2KiB")
    broker.cli("quota", "set", "--for-view", "--fetch", "1GiB")
    broker.crash_and_restart()
    described = tool("configs", f"--describe {whom}")
    assert "producer_byte_rate=1024" in described
    assert "consumer_byte_rate=2048" in described
    tool("configs", f"--alter {whom} --delete-config producer_byte_rate,consumer_byte_rate")
    assert "ana" not in broker.cli("quota", "list")


@pytest.mark.parametrize("whom", ["--for-client=slow", "--for-user=*", "--for-view"])
def test_a_producer_is_told_to_wait_and_loses_nothing(broker, cluster, whom):
    topic, told = cluster.create_topic(1), []
    broker.cli("quota", "set", whom, "--produce", "250kB")
    settings = {"client.id": "slow", "batch.size": 50_000, "throttle_cb": told.append}
    began = time.monotonic()
    send(Producer(cluster.settings | settings), topic, RECORDS)
    assert time.monotonic() - began > 2
    assert any(event.throttle_time > 0 for event in told)
    assert cluster.records(topic) == RECORDS


@pytest.mark.parametrize("client", ["java"], indirect=True)
def test_a_consumer_waits_and_gets_everything(broker, cluster, client, group):
    topic = cluster.create_topic(1)
    for first in range(0, len(RECORDS), 10):
        cluster.produce(topic, RECORDS[first : first + 10])
    broker.cli("quota", "set", "--for-client", "*", "--fetch", "250kB")
    client.join(topic, group, {"max.partition.fetch.bytes": "100000"}).expect(RECORDS)
    assert broker.metric("throttled_seconds_total") > 0


def test_one_views_flood_holds_up_no_other_view(broker, cluster):
    address = f"127.0.0.1:{free_ports()}"
    broker.cli("view", "create", "noisy", "--listen", address)
    broker.cli("--view", "noisy", "quota", "set", "--for-view", "--produce", "1KiB")
    noisy = Cluster(address)
    flooded, topic = noisy.create_topic(1), cluster.create_topic(2)
    with ThreadPoolExecutor(8) as pool:
        floods = [pool.submit(noisy.produce, flooded, RECORDS * 5) for _ in range(8)]
        wait_for("the flood to be held", lambda: broker.metric("throttled_seconds_total") > 100)
        cluster.produce(topic, RECORDS + numbered("r", 2))
        assert len(cluster.read(topic)) == 106
        assert not any(flood.done() for flood in floods)
        # Each new connection gets no further than the others.
        assert "over its quota" in refusal(broker.cli, "--view", "noisy", "produce", flooded, stdin="x\n")
        assert len(noisy.read(flooded)) <= 300
        broker.cli("--view", "noisy", "quota", "delete", "--for-view")
        for flood in floods:
            flood.result()
    assert len(noisy.read(flooded)) == 4000
