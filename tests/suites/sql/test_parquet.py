"""Sealed segments are plain Parquet, which readers open without the server."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.cluster import send, unique
from harness.records import numbered

pytestmark = pytest.mark.stoa_only

EVENTS = [(0, 0, b"a", b"zero"), (0, 1, None, b"one"), (0, 2, b"", b""), (1, 0, b"b", None)]
HEADERS = [{"key": "h", "value": b"1"}, {"key": "h", "value": b"2"}]
SEALED = "shard-*/*.parquet"


@pytest.fixture
def data(broker, cluster, topic):
    """The data directory, with the topic sealed. An aborted transaction must leave no row there."""
    producer = cluster.transactional_producer(unique("x"))
    producer.begin_transaction()
    send(producer, topic, numbered("aborted", partitions=2))
    producer.abort_transaction()
    broker.maintain(topic)
    return broker.data


def test_duckdb_reads_them(data):
    files = f"read_parquet('{data}/{SEALED}')"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        assert (
            database.sql(f"select _partition, _offset, key, value from {files} order by 1, 2").fetchall()
            == EVENTS
        )
        assert database.sql(f"select headers from {files} where key = 'a'").fetchall() == [(HEADERS,)]


def test_pyarrow_reads_them(data, topic_columns):
    files = [pq.ParquetFile(path) for path in data.glob(SEALED)]
    assert len(files) == 2, "one for each shard"
    assert {file.metadata.row_group(0).column(1).compression for file in files} == {"ZSTD"}
    table = pa.concat_tables(file.read() for file in files).select(topic_columns)
    order = [("_partition", "ascending"), ("_offset", "ascending")]
    rows = table.drop_columns(["timestamp_broker", "timestamp_producer"]).sort_by(order).to_pylist()
    assert [(row["_partition"], row["_offset"], row["key"], row["value"]) for row in rows] == EVENTS
    assert rows[0]["headers"] == HEADERS
    assert table["timestamp_broker"].type.unit == "ms"
    assert table["timestamp_broker"].null_count == 0
