"""Measures queries over Flight SQL, beside DuckDB. It needs release builds of the whole workspace."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
from adbc_driver_flightsql import dbapi
from confluent_kafka import Producer

from answers.compare import arrow_rows, plain
from harness.broker import Stoa

ROWS = 20_000_000
KEYED_EVENTS = 100_000_000
TURNS = 7
COLUMNS = (
    "event_id BIGINT, occurred_at TIMESTAMP(6), user_id BIGINT, action VARCHAR, "
    "page VARCHAR, country VARCHAR, agent VARCHAR, amount DOUBLE"
)
# The kinds of query that ClickBench has.
QUERIES = {
    "Filtered count": "SELECT count(*) FROM e WHERE action <> 'view'",
    "Sums and means": "SELECT sum(user_id), count(*), avg(event_id) FROM e",
    "Distinct count": "SELECT count(DISTINCT user_id) FROM e",
    "Filtered group-by": (
        "SELECT country, count(*), max(amount) FROM e WHERE action = 'view' GROUP BY 1 ORDER BY 1"
    ),
    "Distinct count by group": (
        "SELECT country, count(DISTINCT user_id) FROM e GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10"
    ),
    "Top strings": "SELECT page, count(*) FROM e GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    "Top pairs": "SELECT user_id, agent, count(*) FROM e GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10",
    "Substring search": "SELECT count(*) FROM e WHERE page LIKE '%77%'",
    "Top rows": "SELECT amount, page FROM e WHERE action <> 'view' ORDER BY 1 DESC, 2 LIMIT 10",
    "By minute": "SELECT date_trunc('minute', occurred_at), count(*) FROM e GROUP BY 1 ORDER BY 1 LIMIT 10",
}

Query = Callable[[str], Any]


def run(program: str, *arguments: object) -> None:
    binary = Path(os.environ["STOA_BIN"]).with_name(program)
    subprocess.run([binary, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work()
    return 1000 * (time.perf_counter() - began), result


def compare(engines: list[Query]) -> None:
    """Each engine takes its turn at a query, and the first is compared with the last."""
    ratios = []
    for name, text in QUERIES.items():
        turns = [[timed(partial(engine, text)) for engine in engines] for _ in range(TURNS)]
        answers = {plain(arrow_rows(table)).replace("Z", "") for _, table in turns[0]}
        assert len(answers) == 1, answers
        medians = [statistics.median(ms for ms, _ in own) for own in zip(*turns, strict=True)]
        ratios.append(medians[0] / medians[-1])
        print(f"{name:24} {' '.join(f'{ms:6.0f} ms' for ms in medians)}  {ratios[-1]:.2f} times", flush=True)
    print(f"In geometric mean, Stoa takes {statistics.geometric_mean(ratios):.2f} times DuckDB's time")


def expand(stoa: Stoa, exported: Path) -> Query:
    """Returns DuckDB over the same rows."""
    stoa.cli("topic", "create", "t", "--partitions", "16")
    stoa.cli("expansion", "create", "t", "--into", "e", "--columns", COLUMNS)
    load = ["--topic", "t", "--event", "json", "--events", ROWS, "--seconds", 600]
    run("loadgen", "produce", "--bootstrap", stoa.bootstrap, *load)
    run("stoa", "topic", "maintain", "t", "--url", stoa.url)
    run("stoa-tools", "export", stoa.data, "--table", "public.e", "--output", exported)
    duck = duckdb.connect()
    # Its functions are ten times slower on a timestamp with a zone, even in UTC.
    plainly = "* REPLACE (make_timestamp(epoch_us(occurred_at)) AS occurred_at)"
    duck.execute(f"CREATE VIEW e AS SELECT {plainly} FROM '{exported}'")
    return lambda text: duck.sql(text).to_arrow_table()


def count_after_acknowledgements(stoa: Stoa, query: Query) -> None:
    producer, counts_ms = Producer({"bootstrap.servers": stoa.bootstrap, "linger.ms": 0}), []
    count = partial(query, "SELECT count(*) FROM kafka_topics.t")
    [(before,)] = arrow_rows(count())
    for sent in range(1, 201):
        producer.produce("t", b"{}")
        producer.flush()
        elapsed, table = timed(count)
        assert arrow_rows(table) == [(before + sent,)]
        counts_ms.append(elapsed)
    counts_ms.sort()
    print(f"count(*) after an acknowledgement: p50 {counts_ms[100]:.1f} ms, p99 {counts_ms[197]:.1f} ms")


def find_by_key(stoa: Stoa, query: Query) -> None:
    """Twenty events with keys of their own are spread among the others."""
    stoa.cli("topic", "create", "keyed", "--partitions", "16")
    producer, keys = Producer({"bootstrap.servers": stoa.bootstrap}), [f"key-{n}x" for n in range(20)]
    for key in keys:
        producer.produce("keyed", b"found", key)
        producer.flush()
        load = [
            "--event",
            16,
            "--keys",
            4_000_000_000,
            "--events",
            KEYED_EVENTS // len(keys),
            "--seconds",
            600,
        ]
        run("loadgen", "produce", "--bootstrap", stoa.bootstrap, "--topic", "keyed", *load)
    run("stoa", "topic", "maintain", "keyed", "--url", stoa.url)
    [(events,)] = arrow_rows(query("SELECT count(*) FROM kafka_topics.keyed"))
    times_ms = []
    for key in keys:
        elapsed, table = timed(partial(query, f"SELECT * FROM kafka_topics.keyed WHERE key = '{key}'"))
        assert table["value"].to_pylist() == [b"found"]
        times_ms.append(elapsed)
    first, later = times_ms[0], times_ms[1:]
    print(
        f"One key among {events:,} events: first {first:.0f} ms, then p50 {statistics.median(later):.0f} ms"
    )
    print(f"The slowest later one: {max(later):.0f} ms")


def flight(stoa: Stoa) -> Query:
    cursor = dbapi.connect(f"grpc://{stoa.http_address}", autocommit=True).cursor()
    return lambda text: cursor.execute(text).fetch_arrow_table()


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        stoa = Stoa(Path(directory), shards=1)
        stoa.start()
        try:
            query = flight(stoa)
            compare([query, expand(stoa, Path(directory) / "exported.parquet")])
            count_after_acknowledgements(stoa, query)
            find_by_key(stoa, query)
        finally:
            stoa.kill()


if __name__ == "__main__":
    main()
