"""Access keys and rights on the S3 port."""

import json

import boto3
import pytest
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ClientError

pytestmark = pytest.mark.stoa_only


def connect(broker, access_key=None, secret_key=None):
    return boto3.client(
        "s3",
        endpoint_url=f"https://{broker.s3_address}",
        verify=str(broker.certificate),
        region_name="any",
        aws_access_key_id=access_key,
        aws_secret_access_key=secret_key,
        config=Config(proxies={}, signature_version="s3v4" if access_key else UNSIGNED),
    )


def new_key(broker, user):
    return json.loads(broker.cli("user", "key", "create", user, "--json"))


def keys(client):
    return [each["Key"] for each in client.list_objects_v2(Bucket="default")["Contents"]]


def test_a_key_downloads_what_its_user_may_consume_until_it_is_revoked(broker):
    broker.maintain("orders")
    broker.maintain("private")
    broker.cli("view", "create", "other", "--listen", f"127.0.0.1:{broker.spare_port}")
    key = new_key(broker, "ana")
    ana, root = connect(broker, **key), connect(broker, **new_key(broker, "root"))
    assert [name.rpartition("/")[0] for name in keys(ana)] == ["kafka_topics/orders", "shop/orders"]
    assert ana.get_object(Bucket="default", Key=keys(ana)[0], Range="bytes=0-3")["Body"].read() == b"PAR1"
    private = set(keys(root)) - set(keys(ana))
    assert len(private) == 2
    for name in private:
        with pytest.raises(ClientError, match="NoSuchKey"):
            ana.get_object(Bucket="default", Key=name)
    broker.cli("acl", "add", "ana", "describe", "--topic", "private", "--table", "shop.private")
    for name in private:
        with pytest.raises(ClientError, match="AccessDenied"):
            ana.get_object(Bucket="default", Key=name)
        with pytest.raises(ClientError, match="403"):
            ana.head_object(Bucket="default", Key=name)
    assert [bucket["Name"] for bucket in root.list_buckets()["Buckets"]] == ["default"]
    with pytest.raises(ClientError, match="NoSuchBucket"):
        root.list_objects_v2(Bucket="other")

    with pytest.raises(ClientError, match="AccessDenied"):
        keys(connect(broker))
    with pytest.raises(ClientError, match="SignatureDoesNotMatch"):
        keys(connect(broker, key["access_key"], "wrong"))
    broker.cli("user", "key", "revoke", "ana", key["access_key"])
    with pytest.raises(ClientError, match="InvalidAccessKeyId"):
        keys(ana)
