"""Reading a Stoa through its Iceberg catalog, and what its own SQL says of the same table."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any

import adbc_driver_flightsql.dbapi as flight
import pyarrow as pa  # type: ignore[import-untyped]
from pyiceberg.catalog.rest import RestCatalog

from harness.broker import Stoa
from harness.cluster import Cluster
from harness.records import Record

COLUMNS = """
id INT, flag BOOLEAN, tiny TINYINT, small SMALLINT, big BIGINT, u8 TINYINT UNSIGNED, u16 SMALLINT UNSIGNED,
u32 INT UNSIGNED, u64 BIGINT UNSIGNED, single REAL, number DOUBLE, cents DECIMAL(5, 2), price DECIMAL(12, 2),
huge DECIMAL(38, 10), label VARCHAR, "Größe in cm" VARCHAR, blob BYTEA, day DATE, ms TIMESTAMP(3),
us TIMESTAMP(6), ns TIMESTAMP, times TIMESTAMP[], counts MAP(VARCHAR, INT UNSIGNED),
place STRUCT(name VARCHAR, since TIMESTAMP, floors TINYINT[]), clock TIME
"""
FILTERS = [
    "id >= 4",
    "tiny < -2 AND u8 > 250",
    "u32 > 4294967290",
    "number > 2.5",
    "cents < -3.00",
    "price = 4000000000.25",
    "label = 'label 5'",
    "label IS NULL",
    "day <= '1969-12-03'",
    "ms > '2026-01-03T00:00:00+00:00'",
    "ns < '2026-01-03T00:00:00+00:00'",
]


def enable(broker: Stoa, view: str = "default") -> None:
    broker.cli("view", "set", view, "iceberg.enable=true")


def catalog(broker: Stoa, **properties: Any) -> RestCatalog:
    return RestCatalog("stoa", uri=f"{broker.url}/iceberg", **properties)


def own_table(broker: Stoa, query: str) -> Any:
    with flight.connect(f"grpc://{broker.http_address}", autocommit=True) as link, link.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetch_arrow_table()


def assert_same(read: Any, broker: Stoa, name: str, where: str = "true") -> None:
    """Stoa's answer is given the reader's types, which cuts its times to microseconds."""
    own = own_table(broker, f"SELECT * FROM {name} WHERE {where}")
    # Spark has a time of day as a number.
    if "hour" in read.column_names and read["hour"].type == pa.int64():
        read = read.set_column(read.column_names.index("hour"), "hour", read["hour"].cast(pa.time64("ns")))
    assert read.column_names == own.column_names
    rows = [sorted(map(repr, table.to_pylist())) for table in (read, own.cast(read.schema, safe=False))]
    assert rows[0] == rows[1], (name, where)


def _event(number: int) -> Record:
    time = f"2026-01-0{number}T01:02:03.123456789Z"
    whole = {"flag": number > 3, "tiny": -number, "small": -300 * number, "big": -(2**62) + number}
    unsigned = {f"u{bits}": 2**bits - number for bits in (8, 16, 32, 64)}
    fractions = {"single": number / 4, "number": number / 1.5, "cents": f"-{number}.25"}
    fractions |= {"price": f"{number}000000000.25", "huge": f"-{number}{'0' * 26}.0123456789"}
    texts = {"label": f"label {number}", "Größe in cm": "é" * 50 * number, "blob": "/wA="}
    times = {"day": f"1969-12-0{number}", "ms": time[:23] + "Z", "us": time[:26] + "Z", "ns": time}
    nested = {"times": [time, None], "counts": {"a": 2**32 - 1, "b": None}, "clock": "23:59:58.123456789"}
    nested |= {"place": {"name": None, "since": time, "floors": [-1, number]}}
    value = {"id": number} | ({} if number == 6 else whole | unsigned | fractions | texts | times | nested)
    return Record(number % 2, f"key {number % 4}", json.dumps(value), (("origin", f"o{number}"),))


def fill(broker: Stoa, columns: str = COLUMNS) -> list[tuple[str, str]]:
    """Tables of every kind, with rows hidden by every means. Returns their names, with some filters."""
    cluster = Cluster(broker.bootstrap)
    plain, keyed = cluster.create_topic(2), cluster.create_topic(2)
    for topic, into, options in (plain, "plain", []), (keyed, "keyed", ["--upsert"]):
        broker.cli("expansion", "create", topic, "--into", into, "--columns", columns, *options)
        for numbers in (1, 2, 3), (4, 5, 6), (7, 8, 9):
            cluster.produce(topic, [_event(number) for number in numbers])
            if numbers[0] < 7:
                broker.maintain(topic)
    cluster.produce(keyed, [Record(0, "key 0", None)])
    cluster.delete_records(plain, 1)
    broker.sql("DELETE FROM plain WHERE id = 3")
    broker.sql("CREATE TABLE copied AS SELECT * FROM plain")
    # Spark has another reader for a table with no nested column.
    flat = "* EXCEPT (times, counts, place, _missing, _excess), CAST(ns AS TIME) AS hour"
    broker.sql(f"CREATE TABLE flat AS SELECT {flat} FROM plain")
    broker.sql("DELETE FROM flat WHERE id = 5")
    broker.sql("UPDATE copied SET label = 'changed' WHERE id = 4")
    broker.sql(f"DELETE FROM kafka_topics.{plain} WHERE _partition = 1 AND _offset = 2")
    of_topic = ["true", "_offset > 2", "timestamp_broker > '2026-01-01T00:00:00+00:00'"]
    return [
        *((f"kafka_topics.{plain}", where) for where in of_topic),
        *(("public.plain", where) for where in ["true", *FILTERS]),
        ("public.copied", "true"),
        ("public.flat", "true"),
        *(("public.keyed", where) for where in ["true", "id < 7"]),
    ]


@contextmanager
def repeating(*steps: Any) -> Iterator[None]:
    """Runs each step again and again on a thread of its own, with the count of its turns."""
    done, failures = Event(), []

    def repeat(step: Any) -> None:
        try:
            for turn in range(1, 1 << 30):
                step(turn)
                if done.is_set():
                    return
        except BaseException as failure:
            failures.append(failure)

    threads = [Thread(target=repeat, args=[step]) for step in steps]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert not failures, failures


def column(table: Any, name: str) -> list[Any]:
    """Of a table that has been loaded, sorted."""
    read: pa.Table = table.scan(selected_fields=(name,)).to_arrow()
    return sorted(read[name].to_pylist())
