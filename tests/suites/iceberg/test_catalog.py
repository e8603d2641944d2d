"""The catalog's routes, its logins, and the keys that it hands out."""

import json
import urllib.error
import urllib.request

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from pyiceberg import exceptions

from harness import iceberg
from harness.broker import Stoa, http
from harness.iceberg import column
from harness.process import run

pytestmark = pytest.mark.stoa_only


def test_it_lists_what_there_is_and_refuses_writes(broker):
    with pytest.raises(exceptions.BadRequestError, match=r"stoa view set default iceberg\.enable=true"):
        iceberg.catalog(broker)
    iceberg.enable(broker)
    broker.sql('CREATE SCHEMA "a b/é"')
    broker.sql('CREATE TABLE "a b/é"."t+%.x" AS SELECT 1 AS n')
    catalog = iceberg.catalog(broker, credential="made:up")
    assert catalog.list_namespaces() == [("a b/é",), ("kafka_topics",), ("public",)]
    [name] = catalog.list_tables(("a b/é",))
    assert column(catalog.load_table(name), "n") == [1]
    assert (catalog.table_exists(name), catalog.table_exists("public.t")) == (True, False)
    assert (catalog.namespace_exists("public"), catalog.namespace_exists("other")) == (True, False)
    with pytest.raises(exceptions.NoSuchTableError):
        catalog.load_table("public.t")

    write = urllib.request.Request(f"{broker.url}/iceberg/v1/namespaces/public/tables", b"{}")
    with pytest.raises(urllib.error.HTTPError) as refusal:
        http.open(write)
    assert "read-only" in json.load(refusal.value)["error"]["message"]


@pytest.fixture
def guarded(tmp_path):
    """It needs a login. In the view `team`, `ana` may read the tables `one` and `two`, and not `private`."""
    server = Stoa(tmp_path)
    server.flags = ["--require-auth", "--s3-advertise", f"http://localhost:{server.s3_address.split(':')[1]}"]
    server.start()

    def cli(*arguments, user="boss", stdin=""):
        url = f"http://{user}:secret@{server.http_address}"
        return run([server.binary, "--view", "team", *arguments, "--url", url], stdin).stdout

    try:
        server.cli("user", "create", "root", "--admin", stdin="secret")
        root = f"--url=http://root:secret@{server.http_address}"
        run([server.binary, "view", "create", "team", "--listen", f"127.0.0.1:{server.spare_port}", root])
        run([server.binary, "view", "set", "team", "iceberg.enable=true", root])
        cli("user", "create", "boss", "--admin", user="root", stdin="secret")
        cli("user", "create", "ana", stdin="p&ss word")
        for name in "one", "two", "private":
            cli("sql", f"CREATE TABLE {name} AS SELECT 1 AS n")
        for name in "one", "two":
            cli("acl", "add", "ana", "read", "--table", f"public.{name}")
        yield server, cli
    finally:
        server.kill()


def test_a_login_is_enough_and_a_tables_key_reads_that_table_alone(guarded, monkeypatch):
    server, cli = guarded
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    with pytest.raises(exceptions.UnauthorizedError):
        iceberg.catalog(server, warehouse="team")
    with pytest.raises(exceptions.OAuthError, match="password is wrong"):
        iceberg.catalog(server, warehouse="team", credential="ana:wrong")
    catalog = iceberg.catalog(server, warehouse="team", credential="ana:p&ss word")
    assert catalog.list_tables("public") == [("public", "one"), ("public", "two")]
    with pytest.raises(exceptions.ForbiddenError):
        catalog.load_table("public.private")
    one, two = (catalog.load_table(f"public.{name}") for name in ("one", "two"))
    assert column(one, "n") == [1]

    config = one.config
    assert config["s3.endpoint"].startswith("http://localhost:")
    keys = {
        "aws_access_key_id": config["s3.access-key-id"],
        "aws_secret_access_key": config["s3.secret-access-key"],
    }
    s3 = boto3.client("s3", "any", endpoint_url=config["s3.endpoint"], config=Config(proxies={}), **keys)

    def get(table):
        return s3.get_object(Bucket="team", Key=table.metadata_location.removeprefix("s3://team/"))

    assert json.load(get(one)["Body"])["current-snapshot-id"] == one.current_snapshot().snapshot_id
    for refused in lambda: get(two), lambda: s3.list_objects_v2(Bucket="team"), s3.list_buckets:
        with pytest.raises(ClientError, match="only the Iceberg files of one table"):
            refused()
    cli("acl", "remove", "ana", "read", "--table", "public.one")
    with pytest.raises(ClientError, match="AccessDenied"):
        get(one)
    cli("user", "password", "ana", stdin="another")
    with pytest.raises(ClientError, match="SignatureDoesNotMatch"):
        get(one)
