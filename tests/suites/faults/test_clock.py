"""The wall clock steps, through libfaketime."""

import glob

import pytest

from harness.cluster import Cluster
from harness.driver import Client
from harness.ledger import Ledger
from harness.process import Processes
from harness.waiting import wait_for

pytestmark = [pytest.mark.stoa_only, pytest.mark.long]


def test_a_step_back_or_forward_loses_nothing_and_evicts_no_member(broker, tmp_path):
    [library] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    clock = tmp_path / "clock"
    clock.write_text("+0")
    settings = [f"FAKETIME_TIMESTAMP_FILE={clock}", "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
    broker.launcher = ["env", f"LD_PRELOAD={library}", *settings]
    broker.flags = ["--set", "maintenance.interval.ms=100"]
    broker.start()
    ledger, processes = Ledger(broker), Processes(tmp_path)
    try:
        member = Client("franz", broker.bootstrap, processes).join(ledger.topic, "g")
        for step in ["+0", "-3d", "+3d", "-400d", "+0"]:
            (tmp_path / "next").write_text(step)
            (tmp_path / "next").replace(clock)
            assert ledger.write() == 20
            broker.maintain(ledger.topic)
            wait_for("the consumer", lambda: len(member.records()) == len(ledger.acknowledged))
        assert member.revoked() == set()
        member.leave()
    finally:
        processes.kill_all()
    broker.crash_and_restart()
    ledger.check()
    assert sum(Cluster(broker.bootstrap).committed("g").values()) == 100
    rows = f"kafka_topics.{ledger.topic} WHERE _partition = 0 ORDER BY _offset"
    query = f"SELECT CAST(timestamp_broker AS BIGINT) AS ms FROM {rows}"
    times_ms = [row["ms"] for row in broker.sql(query)]
    assert times_ms == sorted(times_ms)
    assert times_ms[-1] - times_ms[0] > 2 * 86_400_000
