"""A PostgreSQL server of one test's own, as the reference for SQL and as a source for Debezium."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg

from harness.ports import free_ports
from harness.process import run


def _program(name: str) -> list[str]:
    # Debian keeps the server's programs off the path.
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    assert found, "install PostgreSQL's server"
    # It refuses to run as root.
    return [*(["runuser", "-u", "nobody", "--"] if os.geteuid() == 0 else []), "env", "-C", "/", str(found)]


@contextmanager
def postgres() -> Iterator[psycopg.Connection[Any]]:
    with tempfile.TemporaryDirectory() as directory:
        if os.geteuid() == 0:
            shutil.chown(directory, "nobody")
        data, port = f"{directory}/data", free_ports()
        run(
            [*_program("initdb"), data, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        )
        settings = f"-p {port} -k {directory} -c listen_addresses=127.0.0.1 -c fsync=off -c wal_level=logical"
        control = [*_program("pg_ctl"), "-D", data, "-l", f"{directory}/log"]
        run([*control, "-o", settings, "start"])
        try:
            with psycopg.connect(
                f"host=127.0.0.1 port={port} user=test dbname=postgres", autocommit=True
            ) as own:
                yield own
        finally:
            run([*control, "-m", "immediate", "stop"])
