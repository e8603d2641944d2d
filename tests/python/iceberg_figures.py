"""Measures Iceberg's catalog and the reads that follow it. It needs a release build."""

import http.client
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
import pyarrow.dataset as ds  # type: ignore[import-untyped]
from pyarrow.fs import S3FileSystem  # type: ignore[import-untyped]

from harness import iceberg
from harness.broker import Stoa
from harness.process import run

FILES = 100_000
TABLE = "/iceberg/v1/namespaces/kafka_topics/tables/t"
ROWS = """
SELECT value AS id, to_timestamp(1800000000 + value / 100.0) AS at, value * 7919 % 100000 AS account,
  'action ' || (value % 1000) AS action, random() AS amount
FROM generate_series(1, 20000000)
"""


def timed_ms(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def in_turns(turns: int, *works: Callable[[], object]) -> list[float]:
    """The median time of each."""
    times_ms = [[timed_ms(work) for work in works] for _ in range(turns)]
    return [statistics.median(own) for own in zip(*times_ms, strict=True)]


def get(connection: http.client.HTTPConnection, path: str, **headers: str) -> bytes:
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    body = response.read()
    assert response.status in (200, 206), body
    return body


def path_of(url: str) -> str:
    return f"/default{urlsplit(url).path}"


@contextmanager
def server(files: int = 0) -> Iterator[Stoa]:
    """With `files`, its topic `t` has that many, of one event each."""
    with tempfile.TemporaryDirectory() as directory:
        stoa = Stoa(Path(directory), shards=1)
        if files:
            scale = str(Path(stoa.binary).with_name("scale"))
            run([scale, "--files", str(files), "--write-for-iceberg", str(stoa.data)], timeout_s=1800)
        stoa.start()
        try:
            iceberg.enable(stoa)
            yield stoa
        finally:
            stoa.kill()


def ranged_read(stoa: Stoa, files: int) -> Callable[[], bytes]:
    """Loads the table, and returns a read of one file's end."""
    catalog, gateway = (http.client.HTTPConnection(at) for at in (stoa.http_address, stoa.s3_address))
    load = partial(get, catalog, TABLE)
    print(f"{files} files: the first load {timed_ms(load):.1f} ms, the next {in_turns(21, load)[0]:.1f} ms")
    for turn in "the first manifest list", "that of the next snapshot":
        [snapshot] = json.loads(load())["metadata"]["snapshots"]
        print(f"  {turn}: {timed_ms(partial(get, gateway, path_of(snapshot['manifest-list']))):.0f} ms")
        stoa.cli("produce", "t", stdin="one more\n")
        stoa.cli("topic", "set", "t", f"iceberg.snapshot.retention.ms={len(turn)}m")
    table = iceberg.catalog(stoa).load_table("kafka_topics.t")
    [task] = table.scan(f"_offset = {files // 2}").plan_files()
    gateway = http.client.HTTPConnection(stoa.s3_address)
    return partial(get, gateway, path_of(task.file.file_path), Range="bytes=-1000")


def scan(stoa: Stoa) -> None:
    stoa.sql(f"CREATE TABLE events AS {ROWS}")
    stoa.cli("table", "maintain", "events")
    table = iceberg.catalog(stoa).load_table("public.events")
    urls = [task.file.file_path for task in table.scan().plan_files()]
    paths = [str(path) for path in stoa.data.rglob("*.parquet")]
    assert len(urls) == len(paths)
    columns, endpoint = table.schema().column_names, f"http://{stoa.s3_address}"
    keys = {"aws_access_key_id": "any", "aws_secret_access_key": "any", "aws_region": "any"}
    s3 = S3FileSystem(access_key="any", secret_key="any", region="any", endpoint_override=endpoint)
    objects = [url.removeprefix("s3://") for url in urls]
    readers: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "Polars": (
            lambda: pl.read_parquet(
                urls, columns=columns, storage_options=keys | {"aws_endpoint_url": endpoint}
            ),
            lambda: pl.read_parquet(paths, columns=columns),
        ),
        "PyArrow": (
            lambda: ds.dataset(objects, filesystem=s3).to_table(columns),
            lambda: ds.dataset(paths).to_table(columns),
        ),
    }
    size_mib = sum(Path(path).stat().st_size for path in paths) >> 20
    for name, both in readers.items():
        gateway_ms, disk_ms = in_turns(9, *both)
        print(f"{name}, {size_mib} MiB: {gateway_ms:.0f} ms, from the disk {disk_ms:.0f} ms")
        print(f"  {gateway_ms / disk_ms:.2f} times")


def main() -> None:
    with server() as stoa:
        scan(stoa)
    with server(FILES // 1000) as small, server(FILES) as large:
        few_ms, many_ms = in_turns(2001, ranged_read(small, FILES // 1000), ranged_read(large, FILES))
        print(f"A ranged read: {few_ms:.3f} ms among few files, {many_ms:.3f} ms among many")


if __name__ == "__main__":
    main()
