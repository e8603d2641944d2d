"""Disks that fill up or fail. These need root, for `mount` and `strace`."""

import os
import subprocess
import urllib.error
from contextlib import ExitStack

import pytest

from harness.broker import http
from harness.ledger import Ledger
from harness.process import run
from harness.waiting import wait_for

pytestmark = [pytest.mark.stoa_only, pytest.mark.long]


@pytest.fixture
def small_disk(broker, tmp_path):
    """A 256 MiB ext4, whose sparse image lies in a tmpfs. Returns that tmpfs."""
    below, disk = tmp_path / "below", tmp_path / "disk"
    with ExitStack() as mounts:
        run(["mount", "--mkdir", "-t", "tmpfs", "-o", "size=300m", "tmpfs", str(below)])
        mounts.callback(run, ["umount", "--lazy", str(below)])
        run(
            [
                "mkfs.ext4",
                "-q",
                "-m",
                "0",
                "-E",
                "lazy_journal_init=0,lazy_itable_init=0,nodiscard",
                f"{below}/image",
                "256m",
            ]
        )
        run(["mount", "--mkdir", "-o", "loop", f"{below}/image", str(disk)])
        mounts.callback(run, ["umount", "--lazy", str(disk)])
        broker.data = disk / "data"
        yield below


def fill(path):
    with path.open("wb", buffering=0) as file, pytest.raises(OSError, match="No space"):  # noqa: PT012
        while True:
            file.write(bytes(1 << 16))


def why_not_ready(broker):
    try:
        http.open(f"{broker.url}/ready").close()
    except urllib.error.HTTPError as error:
        return error.read().decode()
    return ""


def is_ready(broker):
    return not why_not_ready(broker)


def test_on_a_disk_that_it_filled_itself_reads_and_deletes_go_on(broker, small_disk):
    broker.start()
    kept, bulk = Ledger(broker), Ledger(broker)
    kept.write()
    while bulk.write(200, 100_000, timeout_s=3) == 200:
        assert broker.running
    broker.crash_and_restart()
    kept.check()
    bulk.check()
    broker.cli("group", "reset", "g", "--topic", kept.topic, "--to", "latest")
    broker.cli("topic", "delete", bulk.topic)
    assert kept.write(200, 100_000) == 200
    kept.check()


def test_a_disk_that_another_program_filled_loses_nothing(broker, small_disk):
    broker.start()
    ledger = Ledger(broker)
    ledger.write()
    fill(broker.data.parent / "other")
    assert ledger.write(200, 100_000, timeout_s=3) < 200
    ledger.check()
    os.remove(broker.data.parent / "other")
    assert ledger.write() == 20
    broker.crash_and_restart()
    ledger.check()


def test_with_no_byte_free_it_says_so_and_starts_and_deletes(broker, small_disk):
    broker.start()
    kept, bulk = Ledger(broker), Ledger(broker)
    kept.write()
    # Even once it is sealed, it is more than the reserve and the room that rows may not use.
    assert bulk.write(1400, 100_000) == 1400
    for number in range(2):
        fill(broker.data.parent / f"other-{number}")
        wait_for("it to notice", lambda: "the disk is full" in why_not_ready(broker))
        broker.kill()
        broker.start(is_ready=False)
    assert "the disk is full" in why_not_ready(broker)
    wait_for("the log", lambda: "the disk is full, so Stoa cannot write" in broker.log.read_text())
    kept.check()
    bulk.check()
    fill(broker.data.parent / "last")
    broker.cli("group", "reset", "g", "--topic", kept.topic, "--to", "latest")
    broker.cli("topic", "delete", bulk.topic)
    wait_for("room", lambda: is_ready(broker))
    assert kept.write() == 20
    broker.crash_and_restart()
    kept.check()


@pytest.mark.parametrize("io", ["uring", "sync"])
def test_a_device_that_fails_writes_loses_nothing(broker, small_disk, io):
    broker.flags = ["--io", io]
    broker.start()
    ledger = Ledger(broker)
    ledger.write()
    fill(small_disk / "other")
    assert ledger.write(200, 100_000, timeout_s=3) < 200
    assert "a commit failed" in broker.log.read_text()
    os.remove(small_disk / "other")
    # Mounting again forgets whatever only the page cache had.
    broker.kill()
    run(["umount", str(broker.data.parent)])
    run(["mount", "-o", "loop", f"{small_disk}/image", str(broker.data.parent)])
    broker.start()
    assert ledger.write() == 20
    ledger.check()


@pytest.mark.parametrize("call", ["fdatasync", "pwrite64"])
def test_while_a_system_call_fails_nothing_is_acknowledged(broker, call):
    broker.flags = ["--io", "sync"]
    broker.start()
    ledger = Ledger(broker)
    ledger.write()
    command = [
        "strace",
        "-f",
        "-o",
        os.devnull,
        f"--trace={call}",
        f"--inject={call}:error=EIO",
        "-p",
        str(broker.pid),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            assert "attached" in tracer.stderr.readline()
            assert ledger.write(timeout_s=2) == 0
            assert not is_ready(broker)
            ledger.check()
        finally:
            tracer.terminate()
    wait_for("recovery", lambda: is_ready(broker))
    assert ledger.write() == 20
    broker.crash_and_restart()
    ledger.check()
