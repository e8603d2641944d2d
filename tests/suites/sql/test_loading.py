"""`stoa table load`, with files as other programs write them."""

import duckdb
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.stoa_only

ROWS = """
    SELECT range AS id, 'a "b",' || chr(10) || range AS note, range / 8 AS share, range % 2 = 0 AS even,
        DATE '2026-01-01' + (range % 365)::INT AS day, nullif(range % 3, 0) AS rest
    FROM range(30000)
"""
SUMMARY = """
    SELECT count(*) AS n, max(note) AS note, sum(share) AS share, count_if(even) AS even,
        CAST(max(day) AS VARCHAR) AS day, count(rest) AS rest
    FROM loaded
"""


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz", "rows.jsonl", "rows.parquet"])
def test_what_duckdb_exports_is_loaded_as_it_was(broker, tmp_path, name):
    duck = duckdb.connect()
    duck.execute(f"CREATE TABLE loaded AS {ROWS}; COPY loaded TO '{tmp_path / name}'")
    assert "Loaded 30000 rows" in broker.cli("table", "load", "loaded", str(tmp_path / name))
    assert broker.sql(SUMMARY) == duck.sql(SUMMARY).to_arrow_table().to_pylist()


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_parquet_keeps_its_nested_types_in_any_codec(broker, tmp_path, codec):
    table = duckdb.sql("SELECT [{'sku': 'a', 'n': 2}] AS items, MAP {'k': 1.25} AS prices").to_arrow_table()
    pq.write_table(table, tmp_path / "nested.parquet", compression=codec)
    broker.cli("table", "load", "shop.orders", str(tmp_path / "nested.parquet"))
    query = "SELECT items[1].sku AS sku, CAST(prices['k'] AS VARCHAR) AS price FROM shop.orders"
    assert broker.sql(query) == [{"sku": "a", "price": "1.25"}]


def test_parquet_that_is_cut_short_loads_nothing(broker, tmp_path):
    path = tmp_path / "cut.parquet"
    duckdb.sql(ROWS).write_parquet(str(path))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(AssertionError, match="not whole"):
        broker.cli("table", "load", "loaded", str(path))
    assert broker.sql("SELECT * FROM information_schema.tables WHERE table_name = 'loaded'") == []
