"""What the kernel refuses a process."""

import os
import resource
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest
from confluent_kafka import Producer

from harness.cache import SOURCE
from harness.cgroup import cgroup
from harness.cluster import Cluster
from harness.ledger import Ledger
from harness.waiting import wait_for

pytestmark = pytest.mark.stoa_only


def survives_a_crash(broker, ledger):
    assert ledger.write() == 20
    broker.maintain(ledger.topic)
    assert ledger.write() == 20
    ledger.check()
    broker.crash_and_restart()
    ledger.check()


def test_without_io_uring_plain_system_calls_serve(broker):
    broker.launcher = [sys.executable, f"{SOURCE}/harness/no_io_uring.py"]
    broker.start()
    assert broker.log.read_text().count("io_uring is refused") == 1
    survives_a_crash(broker, Ledger(broker))


def test_writes_that_fail_are_not_acknowledged_and_the_shard_recovers(broker):
    broker.start()
    ledger = Ledger(broker)
    ledger.write()
    usual = resource.prlimit(broker.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    assert ledger.write(timeout_s=2) == 0
    resource.prlimit(broker.pid, resource.RLIMIT_FSIZE, usual)
    survives_a_crash(broker, ledger)
    assert "File too large" in broker.log.read_text()


def test_with_no_descriptors_left_it_waits_and_then_goes_on(broker):
    broker.flags = ["--memory", "128MiB"]
    broker.start()
    ledger = Ledger(broker)
    ledger.write(timeout_s=3)
    _, most = resource.prlimit(broker.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(broker.pid, resource.RLIMIT_NOFILE, (broker.descriptors() + 5, most))
    crowd = [socket.create_connection(("127.0.0.1", broker.port + number % 3)) for number in range(60)]
    wait_for("a refusal", lambda: "Too many open files" in broker.log.read_text())
    # More than a segment holds, so the shards need new files.
    assert ledger.write(400, 100_000, timeout_s=3) < 400
    for connection in crowd:
        connection.close()
    resource.prlimit(broker.pid, resource.RLIMIT_NOFILE, (most, most))
    survives_a_crash(broker, ledger)


@pytest.mark.long
@pytest.mark.parametrize("locked_bytes", [0, 16 << 10, 32 << 10, 48 << 10, 64 << 10, 96 << 10, 8 << 20])
def test_an_ordinary_user_can_run_it_with_any_locked_memory_limit(broker, locked_bytes):
    with tempfile.TemporaryDirectory() as home:
        shutil.chown(home, 65534)
        broker.binary, broker.data = shutil.copy(broker.binary, home), Path(home) / "data"
        user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        broker.launcher = ["prlimit", f"--memlock={locked_bytes}", *user]
        broker.start()
        survives_a_crash(broker, Ledger(broker))
        broker.stop()


def test_a_commit_whose_outcome_is_unknown_is_not_called_a_storage_error(broker):
    broker.start()
    cluster, errors = Cluster(broker.bootstrap), []
    topic, producer = cluster.create_topic(1), Producer(cluster.settings | {"retries": 0})
    # Otherwise the commit that fails could be the one that sets the topic up.
    producer.produce(topic, "first")
    producer.flush()
    resource.prlimit(broker.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    producer.produce(topic, "event", on_delivery=lambda error, _: errors.append(error.name()))
    producer.flush()
    assert errors == ["REQUEST_TIMED_OUT"]


def cores_of_shards(broker):
    threads = Path(f"/proc/{broker.pid}/task").iterdir()
    shards = [task for task in threads if (task / "comm").read_text().startswith("stoa-shard")]
    return [os.sched_getaffinity(int(task.name)) for task in shards]


@pytest.mark.long
def test_under_a_cpu_quota_no_thread_is_pinned(broker):
    broker.start()
    assert {len(cores) for cores in cores_of_shards(broker)} == {1}
    broker.stop()
    with cgroup("cpu", 100_000) as broker.launcher:
        broker.start()
        found = cores_of_shards(broker)
        broker.stop()
    assert found == [os.sched_getaffinity(0)]
