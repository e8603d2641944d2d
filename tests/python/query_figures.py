"""Measures queries over Flight SQL, beside DuckDB. It needs release builds of the whole workspace."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
from adbc_driver_flightsql import dbapi
from confluent_kafka import Producer

from harness.broker import Stoa

ROWS = 20_000_000
COLUMNS = (
    "event_id BIGINT, occurred_at TIMESTAMP, user_id BIGINT, action VARCHAR, "
    "page VARCHAR, country VARCHAR, agent VARCHAR, amount DOUBLE"
)
GROUP_BY = "SELECT country, count(*), max(amount) FROM {} WHERE action = 'view' GROUP BY 1 ORDER BY 1"


def run(program: str, *arguments: object) -> None:
    binary = Path(os.environ["STOA_BIN"]).with_name(program)
    subprocess.run([binary, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work()
    return 1000 * (time.perf_counter() - began), result


def measure(stoa: Stoa, exported: Path) -> None:
    run("stoa", "topic", "create", "t", "--partitions", 16, "--url", stoa.url)
    run("stoa", "expansion", "create", "t", "--into", "e", "--columns", COLUMNS, "--url", stoa.url)
    load = ["--topic", "t", "--event", "json", "--events", ROWS, "--seconds", 600]
    run("loadgen", "produce", "--bootstrap", stoa.bootstrap, *load)
    stoa.maintain("t")
    run("stoa-tools", "export", stoa.data, "--table", "public.e", "--output", exported)

    with dbapi.connect(f"grpc://{stoa.http_address}", autocommit=True) as flight, flight.cursor() as cursor:

        def query(text: str) -> Any:
            cursor.execute(text)
            return cursor.fetchall()

        duck, ours_ms, theirs_ms = duckdb.connect(), [], []
        for _ in range(9):
            ours, our_rows = timed(lambda: query(GROUP_BY.format("e")))
            theirs, their_rows = timed(lambda: duck.sql(GROUP_BY.format(f"'{exported}'")).fetchall())
            assert our_rows == their_rows != []
            ours_ms.append(ours)
            theirs_ms.append(theirs)
        ours, theirs = statistics.median(ours_ms), statistics.median(theirs_ms)
        print(f"Filtered group-by: {ours:.0f} ms, and DuckDB {theirs:.0f} ms: {ours / theirs:.2f} times")

        producer, counts_ms = Producer({"bootstrap.servers": stoa.bootstrap, "linger.ms": 0}), []
        count = "SELECT count(*) FROM kafka_topics.t"
        [(before,)] = query(count)
        for sent in range(1, 201):
            producer.produce("t", b"{}")
            producer.flush()
            elapsed, rows = timed(lambda: query(count))
            assert rows == [(before + sent,)]
            counts_ms.append(elapsed)
        counts_ms.sort()
        print(f"count(*) after an acknowledgement: p50 {counts_ms[100]:.1f} ms, p99 {counts_ms[197]:.1f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        stoa = Stoa(Path(directory), shards=1)
        stoa.start()
        try:
            measure(stoa, Path(directory) / "exported.parquet")
        finally:
            stoa.kill()


if __name__ == "__main__":
    main()
