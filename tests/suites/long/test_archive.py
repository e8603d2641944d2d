import hashlib
import os
from pathlib import Path

import pytest

from harness.broker import Stoa
from harness.cache import SOURCE
from harness.process import run

pytestmark = [pytest.mark.stoa_only, pytest.mark.long, pytest.mark.timeout(900)]


def test_the_release_archive_serves_from_wherever_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setenv("XZ_OPT", "-0")
    archive = Path(run([f"{SOURCE}/../deploy/release.sh", str(tmp_path)], timeout_s=800).stdout.strip())
    assert Path(f"{archive}.sha256").read_text().split() == [
        hashlib.sha256(archive.read_bytes()).hexdigest(),
        archive.name,
    ]
    run(["tar", "--extract", "--file", str(archive), "--directory", str(tmp_path), "--strip-components", "1"])
    assert "partitions" in (tmp_path / "share/man/man1/stoa-topic-create.1").read_text()
    assert "apply" in (tmp_path / "share/man/man1/stoa-tools-repair.1").read_text()
    for program in "stoa", "stoa-tools":
        run(
            [
                "bash",
                "-c",
                f"source {tmp_path}/share/bash-completion/completions/{program}; complete -p {program}",
            ]
        )
    stoa = Stoa(tmp_path)
    stoa.binary = os.fspath(tmp_path / "bin/stoa")
    stoa.start()
    try:
        stoa.cli("demo", "--duration", "1s")
        assert stoa.sql("SELECT count(*) AS n FROM demo.customers") == [{"n": 200}]
    finally:
        stoa.kill()
    stoa.tools("verify")
