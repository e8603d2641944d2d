"""`stoa backup`."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from harness.broker import Stoa
from harness.cluster import Cluster, send
from harness.process import refusal
from harness.records import Record, numbered
from harness.waiting import wait_for

pytestmark = pytest.mark.stoa_only


@pytest.mark.parametrize("options", [(), ("--no-links",)])
def test_a_backup_beside_transactions_is_whole_and_consistent(broker, cluster, tmp_path, options):
    topic, is_over, done = cluster.create_topic(4), Event(), []
    broker.cli("expansion", "create", topic, "--into", "s.t", "--columns", "n INT")
    cluster.commit("readers", topic, 0)

    def transact():
        producer = cluster.transactional_producer("writer", timeout_ms=5000)
        for number in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
            producer.begin_transaction()
            send(producer, topic, [Record(partition, None, f'{{"n": {number}}}') for partition in range(4)])
            producer.commit_transaction()
            done.append(number)

    (tmp_path / "copy").mkdir()
    copy = Stoa(tmp_path / "copy")
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(transact)
        try:
            wait_for("transactions", lambda: len(done) > 5)
            broker.maintain(topic)
            before = len(done)
            answer = json.loads(broker.cli("backup", str(copy.data), "--json", *options))
        finally:
            is_over.set()
        writing.result()
    assert (answer["linked_bytes"] > 0) == (not options)
    assert "not empty" in refusal(broker.cli, "backup", str(copy.data))
    # Nothing that the server does afterwards reaches the backup.
    broker.cli("sql", f"DELETE FROM kafka_topics.{topic}")
    broker.maintain(topic)
    broker.cli("topic", "delete", topic)

    copy.tools("verify")
    copy.start()
    try:
        restored = Cluster(copy.bootstrap)
        restored.transactional_producer("writer")
        records = restored.records(topic)
        count = len(records) // 4
        assert count >= before
        assert records == [Record(p, None, f'{{"n": {n}}}') for p in range(4) for n in range(count)]
        assert copy.sql("SELECT count(*) AS n FROM s.t") == [{"n": 4 * count}]
        assert restored.committed("readers") == {0: 0}
        restored.produce(topic, numbered("new"))
    finally:
        copy.kill()
