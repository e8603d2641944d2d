"""One kind of background job does not wait for another."""

import json
import os
import subprocess
import sys
import threading

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from harness.broker import Stoa, http
from harness.cluster import Cluster
from harness.waiting import PATIENCE_S, wait_for

pytestmark = [pytest.mark.stoa_only, pytest.mark.long]

KEYS = 5_000_000
# It ends by itself.
SPIN = "import time\nend = time.monotonic() + 600\nwhile time.monotonic() < end: pass"


def fill(cluster, topic):
    producer = Producer(cluster.settings | {"queue.buffering.max.messages": 0, "linger.ms": 50})
    for number in range(KEYS):
        producer.produce(topic, key=b"%d" % (number % (KEYS - 1000)), value=b"v", partition=0)
    assert producer.flush(PATIENCE_S) == 0


def test_sealing_and_retention_go_on_during_a_compaction_on_a_busy_core(tmp_path):
    core, broker = str(min(os.sched_getaffinity(0))), Stoa(tmp_path, shards=1)
    broker.launcher, broker.flags = ["taskset", "--cpu-list", core], ["--memory", "128MiB"]
    broker.start()
    spinner = None
    try:
        cluster = Cluster(broker.bootstrap)
        compacted = cluster.create_topic(1)
        limited = cluster.create_topic(1, {"retention.bytes": "1000000"})
        kept = cluster.create_topic(1)
        fill(cluster, compacted)
        broker.maintain(compacted)
        spinner = subprocess.Popen([*broker.launcher, sys.executable, "-c", SPIN])
        broker.cli("topic", "set", compacted, "cleanup.policy=compact")
        compaction = threading.Thread(target=broker.maintain, args=[compacted])
        compaction.start()
        producer, consumer = Producer(cluster.settings), Consumer(cluster.settings | {"group.id": "g"})

        def write_until(what, topic, probe):
            def write():
                for _ in range(10):
                    producer.produce(topic, value=os.urandom(100_000))
                assert producer.flush(PATIENCE_S) == 0
                return probe()

            wait_for(what, write)

        write_until(
            "retention", limited, lambda: consumer.get_watermark_offsets(TopicPartition(limited, 0))[0] > 0
        )
        write_until("sealing", kept, lambda: sealed_bytes(broker, kept) > 0)
        assert compaction.is_alive()
        spinner.kill()
        compaction.join()
        assert broker.sql(f"SELECT count(*) AS n FROM kafka_topics.{compacted}") == [{"n": KEYS - 1000}]
    finally:
        if spinner:
            spinner.kill()
        broker.kill()


def sealed_bytes(broker, topic):
    return json.load(http.open(f"{broker.url}/api/v1/topics/{topic}"))["sealed_bytes"]
