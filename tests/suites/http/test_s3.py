"""The S3 gateway, through boto3 and Polars."""

import io
import os

import boto3
import polars as pl
import pyarrow.parquet as pq
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

pytestmark = pytest.mark.stoa_only

MADE_UP = {"aws_access_key_id": "any", "aws_secret_access_key": "any"}


@pytest.fixture
def s3(broker):
    url = f"http://{broker.s3_address}"
    return boto3.client("s3", endpoint_url=url, region_name="any", config=Config(proxies={}), **MADE_UP)


def listed(s3, operation="list_objects_v2", **query):
    pages = s3.get_paginator(operation).paginate(Bucket="default", PaginationConfig={"PageSize": 1}, **query)
    return [
        entry.get("Key") or entry["Prefix"]
        for page in pages
        for entry in page.get("Contents", []) + page.get("CommonPrefixes", [])
    ]


def test_a_tables_folder_has_exactly_its_live_rows(broker, s3, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    broker.cli("topic", "create", "t", "--partitions", "2", "--set", "cleanup.policy=compact")
    for version in "ab":
        broker.cli(
            "produce", "t", "--key-separator", ":", stdin="".join(f"{n}:{version}\n" for n in range(100))
        )
        before = listed(s3)
        broker.maintain("t")
    assert len(before) == 2
    with pytest.raises(ClientError, match="NoSuchKey"):
        s3.get_object(Bucket="default", Key=before[0])
    options = MADE_UP | {"aws_endpoint_url": f"http://{broker.s3_address}", "aws_region": "any"}
    rows = pl.scan_parquet("s3://default/kafka_topics/t/", storage_options=options).select("value").collect()
    assert rows["value"].to_list() == [b"b"] * 100


def test_any_range_is_that_part_of_the_file(broker, s3):
    broker.cli("topic", "create", "t", "--partitions", "1")
    broker.cli("produce", "t", stdin="".join(os.urandom(500).hex() + "\n" for _ in range(3000)))
    broker.maintain("t")
    [key] = listed(s3, Prefix="kafka_topics/t/")
    [stored] = [path.read_bytes() for path in broker.data.rglob("*.parquet")]
    whole = io.BytesIO()
    s3.download_fileobj("default", key, whole)
    assert whole.getvalue() == stored
    assert pq.read_table(whole).num_rows == 3000
    parts = {"5-700000": stored[5:700001], "-8": stored[-8:], "1000000-": stored[1000000:], "0-0": b"P"}
    for asked, part in parts.items():
        assert s3.get_object(Bucket="default", Key=key, Range=f"bytes={asked}")["Body"].read() == part
    with pytest.raises(ClientError, match="InvalidRange"):
        s3.get_object(Bucket="default", Key=key, Range=f"bytes={len(stored)}-")


@pytest.mark.parametrize("operation", ["list_objects", "list_objects_v2"])
def test_listings_roll_up_and_page_whatever_the_names(broker, s3, operation):
    for name in ["a", "a-b", "a/b", "é +%"]:
        broker.sql(f'CREATE TABLE "{name}" (n INT)')
        broker.sql(f'INSERT INTO "{name}" VALUES (1)')
        broker.cli("table", "maintain", f'public."{name}"')
    folders = ["public/a%2Fb/", "public/a-b/", "public/a/", "public/é +%25/"]
    assert listed(s3, operation, Delimiter="/") == ["public/"]
    assert listed(s3, operation, Delimiter="/", Prefix="public/") == folders
    keys = listed(s3, operation)
    assert [key.rpartition("/")[0] + "/" for key in keys] == folders
    assert all(s3.head_object(Bucket="default", Key=key)["ContentLength"] for key in keys)


def test_nothing_can_be_written(s3):
    for write in [s3.put_object, s3.delete_object, s3.create_multipart_upload]:
        with pytest.raises(ClientError, match="read-only"):
            write(Bucket="default", Key="k")
