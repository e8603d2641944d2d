"""`--replicate-to` and `stoa restore`, against a real store."""

import os
import shutil
import subprocess

import pytest
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.schema_registry.avro import AvroSerializer

from harness.broker import Stoa
from harness.cluster import Cluster
from harness.erasure import files_of, holding, objects_of, secret
from harness.ledger import Ledger
from harness.process import run
from harness.records import Record
from harness.registry import Registry, record
from harness.store import Fault, Gateway
from harness.waiting import settles, wait_for

pytestmark = [pytest.mark.stoa_only, pytest.mark.xdist_group("replica")]


class Site:
    """Machines that have one replica's URL."""

    def __init__(self, directory, store):
        self.directory, self.url, self.gateway, self.machines = directory, store.new_url(), Gateway(store), []

    def machine(self, *flags):
        directory = self.directory / f"machine-{len(self.machines)}"
        directory.mkdir()
        machine = Stoa(directory)
        machine.log = directory.with_suffix(".log")
        machine.launcher, machine.flags = self.gateway.environment, ["--replicate-to", self.url, *flags]
        self.machines.append(machine)
        return machine

    def restore(self, *flags):
        machine = self.machine()
        run([*machine.launcher, machine.binary, "restore", self.url, "--data-dir", str(machine.data), *flags])
        return machine


@pytest.fixture
def site(store, tmp_path):
    site = Site(tmp_path, store)
    yield site
    for machine in site.machines:
        machine.kill()
    site.gateway.close()


def await_copy(machine):
    settles(lambda: machine.metric("replica_lag_seconds"), 0)


def refusal(machine):
    done = subprocess.run(machine._command(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 1, done
    return done.stderr


def test_another_machine_takes_over_with_everything_and_fences_the_old_one(site):
    old = site.machine()
    old.start()
    ledger = Ledger(old)
    ledger.write(40)
    old.maintain(ledger.topic)
    ledger.write(40)
    old.cli("user", "create", "ada", stdin="a long password")
    old.cli("sql", "CREATE TABLE notes (note VARCHAR)")
    old.cli("sql", "INSERT INTO notes VALUES ('kept')")
    old.cli("group", "reset", "readers", "--topic", ledger.topic, "--to", "7")
    await_copy(old)

    new = site.restore()
    assert "is sound" in new.tools("verify")
    new.start()
    # The old machine goes on alone, and nothing of that reaches the replica.
    Cluster(old.bootstrap).produce(ledger.topic, [Record(0, "late", "{}")])
    settles(lambda: old.metric("replica_stopped"), 1)
    old.kill()
    assert "`stoa restore` has given it to one" in refusal(old)

    ledger.move_to(new)
    assert ledger.write(20) == 20
    ledger.check()
    assert "ada" in new.cli("user", "list")
    assert new.sql("SELECT note FROM notes") == [{"note": "kept"}]
    assert Cluster(new.bootstrap).committed("readers") == {0: 7, 1: 7}
    epochs = [
        each.leader_epoch() for each in Cluster(new.bootstrap).read(ledger.topic) if each.partition() == 0
    ]
    assert (epochs[0], epochs[-1] > 1000, len(epochs)) == (0, True, 50)

    # A clean stop copies the last commits.
    new.stop()
    third = site.restore("--forget-offsets")
    third.start()
    ledger.move_to(third)
    ledger.check()
    assert Cluster(third.bootstrap).committed("readers") == {}


@pytest.mark.parametrize("fault", [Fault.DOWN, Fault.HANGING, Fault.FLAKY])
def test_a_failing_bucket_stops_no_acknowledgement_and_the_copy_catches_up(site, fault):
    machine = site.machine()
    machine.start()
    ledger = Ledger(machine)
    site.gateway.fault = fault
    for _ in range(3):
        assert ledger.write(50, size=5000) == 50
        machine.maintain(ledger.topic)
    if fault is not Fault.FLAKY:
        wait_for("the lag to show", lambda: machine.metric("replica_lag_seconds") > 2)
        machine.crash_and_restart()
        assert ledger.write(10) == 10
    site.gateway.fault = Fault.NONE
    await_copy(machine)
    machine.kill()
    restored = site.restore()
    restored.start()
    ledger.move_to(restored)
    ledger.check()


def test_with_a_budget_old_sealed_files_are_read_from_the_bucket(site, store):
    machine = site.machine("--local-size", "1MiB")
    machine.start()
    ledger = Ledger(machine)
    for _ in range(3):
        ledger.write(200, size=10_000)
        machine.maintain(ledger.topic)
    await_copy(machine)
    settles(
        lambda: sum(each.stat().st_size for each in machine.data.glob("shard-*/*.parquet")) <= 1 << 20, True
    )
    assert machine.metric("sealed_bytes") > 2 << 20
    machine.crash_and_restart()
    ledger.check()
    assert list(machine.data.glob("cache/*"))
    assert ledger.write(4) == 4
    machine.stop()
    assert "is sound" in machine.tools("verify")
    with pytest.raises(AssertionError, match="--local-only"):
        machine.tools("dump", "--topic", ledger.topic)
    dumped = machine.tools("dump", "--topic", ledger.topic, "--local-only", "--format", "json").splitlines()
    assert 4 <= len(dumped) < 604
    machine.flags = []
    assert f"only in {site.url}" in refusal(machine)

    restored = site.restore("--leave-sealed")
    assert not list(restored.data.glob("shard-*/*.parquet"))
    assert "were not checked" in restored.tools("verify")
    restored.start()
    ledger.move_to(restored)
    ledger.check()
    restored.cli("topic", "delete", ledger.topic)
    restored.cli("sql", f"DROP TABLE {ledger.topic}")
    settles(lambda: [name for name in store.objects(site.url) if name.endswith(".parquet")], [])


def test_a_file_of_many_parts_and_blocks_comes_back_whole(site, store):
    machine = site.machine("--local-size", "0")
    machine.start()
    cluster = Cluster(machine.bootstrap)
    topic, values = cluster.create_topic(1), [os.urandom(900_000) for _ in range(24)]
    producer = Producer(cluster.settings | {"enable.idempotence": True})
    for value in values:
        producer.produce(topic, value)
    producer.flush()
    machine.maintain(topic)
    settles(lambda: list(machine.data.glob("shard-*/*.parquet")), [])
    assert max(size for name, size in store.objects(site.url).items() if name.endswith(".parquet")) > 20e6
    assert [each.value() for each in cluster.read(topic)] == values
    machine.stop()
    assert "is sound" in site.restore().tools("verify")


def test_a_restore_has_all_of_each_transaction_or_none(site):
    machine = site.machine()
    machine.start()
    cluster = Cluster(machine.bootstrap)
    topic, producer = cluster.create_topic(2), cluster.transactional_producer("writer")
    for number in range(300):
        producer.begin_transaction()
        for partition in 0, 1:
            producer.produce(topic, str(number), partition=partition)
        producer.commit_transaction()
        if number == 20:
            await_copy(machine)
    machine.kill()
    restored = site.restore()
    restored.start()
    rows = restored.sql(
        f"SELECT text(value) AS number, count(*) AS copies FROM kafka_topics.{topic} GROUP BY 1"
    )
    assert sorted(int(row["number"]) for row in rows) == list(range(max(21, len(rows))))
    assert {row["copies"] for row in rows} == {2}


def test_a_transaction_that_was_half_copied_cannot_commit_after_a_restore(site):
    machine = site.machine()
    machine.start()
    cluster = Cluster(machine.bootstrap)
    topic, producer = cluster.create_topic(1), cluster.transactional_producer("writer")
    producer.begin_transaction()
    for value in "copied", "lost":
        await_copy(machine)
        site.gateway.fault = Fault.DOWN if value == "lost" else Fault.NONE
        producer.produce(topic, value)
        producer.flush()
    machine.kill()
    site.gateway.fault = Fault.NONE
    shutil.rmtree(machine.data)
    site.restore().data.rename(machine.data)
    machine.start()
    with pytest.raises(KafkaException):
        producer.commit_transaction(30)
    successor = cluster.transactional_producer("writer")
    successor.begin_transaction()
    successor.produce(topic, "next")
    successor.commit_transaction()
    assert [each.value for each in cluster.records(topic)] == ["next"]


def test_an_old_backup_that_has_run_alone_cannot_overwrite_the_replica(site, store):
    machine, backup = site.machine(), site.machine()
    machine.start()
    machine.stop()
    shutil.copytree(machine.data, backup.data)
    machine.start()
    Ledger(machine).write(10)
    machine.stop()
    backup.flags = []
    for _ in range(3):
        backup.start()
        backup.stop()
    assert "its replica falls behind" in backup.log.read_text()
    backup.flags = machine.flags
    assert "an old copy" in refusal(backup)
    backup.flags = ["--replicate-to", store.new_url()]
    backup.start()
    backup.stop()
    backup.flags = machine.flags
    assert "another data directory" in refusal(backup)


@pytest.mark.parametrize("flag", ["--replicate-to", "--cluster"])
def test_a_wrong_bucket_is_refused_by_name(site, flag):
    machine = site.machine()
    machine.flags = [flag, "https://example/bucket"]
    assert "is not s3://BUCKET/PREFIX" in refusal(machine)
    machine.flags = [flag, site.url]
    machine.launcher = [*site.gateway.environment, "AWS_SECRET_ACCESS_KEY=wrong"]
    assert "SignatureDoesNotMatch" in refusal(machine)
    machine.launcher, site.gateway.fault = site.gateway.environment, Fault.CARELESS
    assert "does not honour create-only writes" in refusal(machine)
    site.gateway.fault = Fault.ELSEWHERE
    assert "not in the region us-east-1; set AWS_REGION to eu-west-1" in refusal(machine)


def test_a_replica_that_has_been_reached_before_is_refused_in_the_wrong_region(site):
    machine = site.machine()
    machine.start()
    machine.stop()
    site.gateway.fault = Fault.ELSEWHERE
    assert "set AWS_REGION to eu-west-1" in refusal(machine)


def test_a_resharded_directory_keeps_its_offsets_groups_producers_and_replica(site):
    machine = site.machine()
    machine.start()
    cluster, ledger = Cluster(machine.bootstrap), Ledger(machine)
    ledger.write(30)
    machine.cli("group", "reset", "readers", "--topic", ledger.topic, "--to", "7")
    topic = cluster.create_topic(5)
    committed, abandoned = cluster.transactional_producer("one"), cluster.transactional_producer("two")
    for producer, value in (committed, "kept"), (abandoned, "aborted"):
        producer.begin_transaction()
        for partition in range(5):
            producer.produce(topic, value, partition=partition)
        producer.flush()
    committed.commit_transaction()
    for shards in 1, 2:
        machine.stop()
        machine.tools("reshard", "--shards", str(shards))
        assert "is sound" in machine.tools("verify")
        machine.shards = shards
        machine.start()
        assert len(AdminClient(cluster.settings).list_topics(timeout=30).brokers) == shards
        # The same producers go on, with their sequence numbers.
        assert ledger.write(10) == 10
        committed.begin_transaction()
        committed.produce(topic, "kept", partition=4)
        committed.commit_transaction()
    ledger.check()
    assert cluster.committed("readers") == {0: 7, 1: 7}
    assert [each.value for each in cluster.records(topic)] == ["kept"] * 7
    machine.stop()
    restored = site.restore()
    restored.start()
    ledger.move_to(restored)
    ledger.check()


def test_schemas_are_restored_with_their_events(site):
    server = site.machine()
    server.start()
    server.cli("topic", "create", "orders", "--partitions", "1")
    serializer = AvroSerializer(Registry(server).client(), record({"name": "id", "type": "int"}))
    Registry(server).produce("orders", serializer, [{"id": 7}])
    server.stop()
    restored = site.restore()
    restored.start()
    assert restored.cli("consume", "orders") == '{"id":7}\n'


@pytest.mark.parametrize("flags", [[], ["--local-size", "0"]])
def test_deleted_bytes_leave_the_replica_and_a_restore_lacks_their_rows(site, store, flags):
    machine, erased = site.machine(*flags), secret()
    machine.start()
    cluster = Cluster(machine.bootstrap)
    topic = cluster.create_topic(2)
    machine.cli("expansion", "create", topic, "--into", "t", "--columns", "who VARCHAR", "--upsert")
    events = [Record(n % 2, who, f'{{"who": "{who}"}}') for n, who in enumerate(["a", erased, "b", "c"])]
    cluster.produce(topic, events)
    machine.maintain(topic)
    settles(lambda: bool(list(machine.data.rglob("*.parquet"))), not flags)
    cluster.produce(topic, events)
    await_copy(machine)
    assert len(holding(erased, objects_of(store, site.url))) >= 3

    machine.sql(f"DELETE FROM kafka_topics.{topic} WHERE key = '{erased}'")
    machine.sql(f"DELETE FROM t WHERE who = '{erased}'")
    assert "\n" not in machine.cli("topic", "maintain", topic).strip()
    assert holding(erased, [*objects_of(store, site.url), *files_of(machine)]) == []

    machine.sql("DELETE FROM t WHERE who = 'b'")
    await_copy(machine)
    machine.kill()
    restored = site.restore()
    restored.start()
    assert restored.sql("SELECT who FROM t ORDER BY who") == [{"who": "a"}, {"who": "c"}]


def test_a_restore_has_the_deletions_that_have_a_file_of_their_own(site):
    machine = site.machine()
    machine.start()
    machine.sql("CREATE TABLE t AS SELECT value FROM generate_series(1, 1200000)")
    machine.sql("DELETE FROM t WHERE value % 4 = 1")
    settles(lambda: bool(list(machine.data.rglob("*.deletions"))), True)
    machine.sql("DELETE FROM t WHERE value = 2")
    await_copy(machine)
    machine.kill()
    restored = site.restore()
    restored.start()
    assert restored.sql("SELECT count(*) AS n, min(value) AS least FROM t") == [{"n": 899_999, "least": 3}]
