"""Measures PostgreSQL's port beside a real PostgreSQL, through libpq. It needs a release build."""

import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psycopg
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn, PGresult

from harness.broker import Stoa
from harness.postgres import postgres
from harness.twins import Database

ROWS = 1_000_000
IDLE_CONNECTIONS = 500
TABLE = """
CREATE TABLE events (
  id BIGINT, at TIMESTAMPTZ, account INT, action TEXT, amount FLOAT8, price NUMERIC(12, 2));
INSERT INTO events SELECT g, to_timestamp(1800000000 + g / 100.0), g * 7919 % 100000, 'action ' || (g % 1000),
    g * 104729 % 1000003 / 7.0::float8, g % 99991 / 100.0
FROM generate_series(1::bigint, {rows}) g
"""

Call = Callable[[PGconn], PGresult]
CASES: list[tuple[str, int, int, Call]] = [
    ("SELECT 1", 5000, 1, lambda client: client.exec_(b"SELECT 1")),
    ("SELECT $1, extended", 5000, 1, lambda client: client.exec_params(b"SELECT $1", [b"1"], [23])),
    ("A million rows, text", 9, ROWS, lambda client: client.exec_(b"SELECT * FROM events")),
    (
        "A million rows, binary",
        9,
        ROWS,
        lambda client: client.exec_params(b"SELECT * FROM events", [], result_format=1),
    ),
]


def compare(connections: Sequence[psycopg.Connection[Any]]) -> None:
    """The servers take turns. libpq keeps the rows, and nothing decodes them."""
    for name, turns, rows, call in CASES:
        times_ms: list[list[float]] = [[] for _ in connections]
        for _ in range(turns):
            for own, connection in zip(times_ms, connections, strict=True):
                began = time.perf_counter()
                result = call(connection.pgconn)
                own.append(1000 * (time.perf_counter() - began))
                assert (result.status, result.ntuples) == (ExecStatus.TUPLES_OK, rows), result.error_message
                result.clear()
        ours, theirs = map(statistics.median, times_ms)
        slowest = sorted(times_ms[0])[turns * 99 // 100]
        print(
            f"{name}: Stoa {ours:.3f} ms (p99 {slowest:.3f}), "
            f"PostgreSQL {theirs:.3f} ms, {ours / theirs:.2f} times"
        )


def hold_idle(stoa: Stoa, database: Database) -> None:
    """Each has run a query, as a pool's connections have."""
    database.rows("SELECT 1")
    before_kib = stoa.status("VmRSS")
    with ExitStack() as connections:
        for _ in range(IDLE_CONNECTIONS):
            connections.enter_context(database.connect()).execute("SELECT %s", [1], prepare=True)
        added_mib = (stoa.status("VmRSS") - before_kib) / 1024
        print(
            f"{IDLE_CONNECTIONS} idle connections: {added_mib:.1f} MiB "
            f"more than the {before_kib >> 10} MiB before"
        )


def main() -> None:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4 * IDLE_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with tempfile.TemporaryDirectory() as directory, postgres() as real:
        stoa = Stoa(Path(directory), shards=1)
        database = Database(stoa.open_postgres_port())
        stoa.start()
        try:
            hold_idle(stoa, database)
            with database.connect() as own:
                for connection in [own, real]:
                    connection.execute(TABLE.format(rows=ROWS))
                real.execute("VACUUM FREEZE events")
                stoa.cli("table", "maintain", "public.events")
                compare([own, real])
        finally:
            stoa.kill()


if __name__ == "__main__":
    main()
