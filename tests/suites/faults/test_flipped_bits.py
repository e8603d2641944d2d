"""One flipped bit, in each kind of file."""

import subprocess
from pathlib import Path

import pytest

from harness.ledger import Ledger

pytestmark = pytest.mark.stoa_only

# A pattern, which of its files, and a text after which the bit lies.
PLACES = {
    "catalog": ("catalog", 0, b"default"),
    "the catalog's copy": ("catalog.copy", 0, b"default"),
    "a sealed file's pages": ("shard-000/*.parquet", 0, b"PAR1"),
    "a sealed file's tail": ("shard-000/*.parquet", 0, b"STOASEAL"),
    "a closed segment's rows": ("shard-000/*.segment", 0, b"padding"),
    "the newest segment's rows": ("shard-000/*.segment", -1, b"padding"),
    "a checkpoint": ("shard-000/*.segment", -1, b"BL2\x01"),
    "a manifest": ("shard-000/*.segment", -1, b"STOASGMT"),
}


def stoa_tools(broker, *arguments):
    command = [Path(broker.binary).with_name("stoa-tools"), *arguments, broker.data]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("place", PLACES)
def test_the_damage_is_named_or_nothing_is_lost(broker, place):
    broker.start()
    ledger = Ledger(broker)
    ledger.write()
    broker.maintain(ledger.topic)
    ledger.write()
    broker.crash_and_restart()
    ledger.write()
    broker.stop()

    pattern, which, text = PLACES[place]
    path = [each for each in sorted(broker.data.glob(pattern)) if text in each.read_bytes()][which]
    content = bytearray(path.read_bytes())
    content[content.index(text) + len(text) + 17] ^= 0x10
    path.write_bytes(content)

    status, report = stoa_tools(broker, "verify")
    if status != 0:
        assert path.name in report
        assert stoa_tools(broker, "repair", "--apply")[0] == 0
    broker.start()
    rows = broker.sql(f"SELECT text(key) AS id, _partition, _offset FROM kafka_topics.{ledger.topic}")
    assert all(ledger.acknowledged[row["id"]] in (row["_offset"], None) for row in rows)
    lost = len(ledger.acknowledged) - len(rows)
    assert lost == 0 or (status != 0 and ledger.topic in report and lost <= 10), report
    assert ledger.write() == 20


@pytest.mark.parametrize("command", [["consume", "t"], ["sql", "SELECT value FROM kafka_topics.t"]])
def test_the_log_names_damage_that_a_read_meets(broker, command):
    broker.start()
    broker.cli("topic", "create", "t", "--partitions", "1")
    broker.cli("produce", "t", stdin="event\n")
    broker.maintain("t")
    broker.stop()
    [path] = broker.data.glob("shard-*/*.parquet")
    content = bytearray(path.read_bytes())
    content[21] ^= 0x10
    path.write_bytes(content)
    broker.start()
    with pytest.raises(AssertionError, match=path.name):
        broker.cli(*command)
    assert path.name in broker.log.read_text()
