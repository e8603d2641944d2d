"""Twenty minutes of a mixed load, with clients that come and go."""

import statistics
import time

import pytest

from harness.broker import Stoa
from harness.cluster import Cluster
from harness.mixed_load import FLAGS, MixedLoad
from harness.process import Processes
from harness.records import Record

MINUTES = 20
pytestmark = [pytest.mark.stoa_only, pytest.mark.long, pytest.mark.timeout(60 * MINUTES + 600)]


def test_memory_and_descriptors_stay_flat(tmp_path):
    broker, processes, samples = Stoa(tmp_path), Processes(tmp_path), []
    broker.flags = FLAGS
    broker.start()
    load, cluster = MixedLoad(broker, processes), Cluster(broker.bootstrap)
    try:
        deadline = time.monotonic() + 60 * MINUTES
        while time.monotonic() < deadline:
            topic = cluster.create_topic(8)
            cluster.produce(topic, [Record(0, "k", "v")])
            assert len(cluster.read(topic)) == 1
            broker.cli("topic", "delete", topic)
            time.sleep(2)
            samples.append((broker.status("RssAnon") >> 10, broker.descriptors()))
        load.finish()
    finally:
        load.stop()
        processes.kill_all()
        broker.kill()
    # Caches fill in the first half.
    quarter = len(samples) // 4
    parts = [samples[at * quarter :][:quarter] for at in range(4)]
    memory_mib, descriptors = ([statistics.median(s[at] for s in part) for part in parts] for at in range(2))
    print(f"by quarter: {memory_mib} MiB, {descriptors} descriptors")
    assert memory_mib[3] <= min(memory_mib[2] * 1.1, 256)
    assert descriptors[3] <= descriptors[0] + 5
