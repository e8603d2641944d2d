"""Client certificates, logging in again, and SCRAM's credentials through Kafka's admin API."""

import time

import pytest
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialDeletion,
    UserScramCredentialUpsertion,
)

from harness.cluster import send, unique
from harness.driver import Client
from harness.ports import free_ports
from harness.process import run
from harness.records import numbered
from harness.secured import password
from harness.waiting import settles

pytestmark = pytest.mark.stoa_only


def certificate(directory, name, *signer):
    """Returns the paths of a new one and of its key."""
    paths = [str(directory / f"{unique('c')}.{kind}") for kind in ("pem", "key")]
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /O=Shop/CN={name}".split()
    signing = (
        ["-CA", signer[0], "-CAkey", signer[1], "-addext", "basicConstraints=CA:FALSE"] if signer else []
    )
    run([*request, *signing, "-out", paths[0], "-keyout", paths[1]])
    return paths


def topics_seen(broker, settings):
    admin = AdminClient({"bootstrap.servers": broker.bootstrap, "log_level": 0, **settings})
    try:
        return set(admin.list_topics(timeout=3).topics)
    except KafkaException:
        return None


def test_a_certificate_from_the_authority_logs_its_user_in(broker, tmp_path):
    authority = certificate(tmp_path, "authority")
    broker.flags = ["--tls-client-ca", authority[0]]
    broker.crash_and_restart()
    broker.cli("user", "create", "app", "--no-password")
    broker.cli("acl", "add", "app", "read", "--topic", "private")

    def showing(paths):
        settings = dict(zip(["ssl.certificate.location", "ssl.key.location"], paths, strict=False))
        return settings | {"security.protocol": "SSL", "ssl.ca.location": str(broker.certificate)}

    valid = showing(certificate(tmp_path, "app", *authority))
    settles(lambda: topics_seen(broker, valid), {"private"})
    for paths in [], certificate(tmp_path, "app"), certificate(tmp_path, "nobody", *authority):
        assert topics_seen(broker, showing(paths)) is None
    settles(lambda: topics_seen(broker, broker.kafka_settings("confluent", "ana")), {"orders"})

    other = {"bootstrap.servers": (address := f"127.0.0.1:{free_ports()}")}
    broker.cli("view", "create", "other", "--listen", address)
    broker.cli("--view", "other", "user", "create", "app", "--no-password")
    own = showing(certificate(tmp_path, r"other\/app", *authority))
    settles(lambda: topics_seen(broker, own | other), set())
    assert topics_seen(broker, valid | other) is topics_seen(broker, own) is None


@pytest.mark.parametrize("library", ["java", "confluent", "franz"])
def test_a_client_logs_in_again_when_its_session_ends(broker, processes, library):
    broker.cli("view", "set", "default", "connections.max.reauth.ms=2000")
    broker.cli("topic", "create", "t", "--partitions", "1")
    client = Client(library, broker.bootstrap, processes, broker.kafka_settings(library, "root"))
    member = client.join("t", "g")
    producer = Producer({"bootstrap.servers": broker.bootstrap, **broker.kafka_settings("confluent", "root")})
    written = []
    for label in "abc":
        send(producer, "t", numbered(label))
        member.expect(written := written + numbered(label))
        time.sleep(1.5)
    assert not member.revoked()


def test_scram_credentials_are_made_described_and_deleted(broker):
    def admin_of(user):
        return AdminClient(
            {"bootstrap.servers": broker.bootstrap, **broker.kafka_settings("confluent", user)}
        )

    admin, nobody = admin_of("root"), admin_of("ana")
    mechanism = ScramMechanism.SCRAM_SHA_512
    made = UserScramCredentialUpsertion("bo", ScramCredentialInfo(mechanism, 4096), password("bo").encode())
    with pytest.raises(KafkaException, match="AUTHORIZATION"):
        nobody.alter_user_scram_credentials([made])["bo"].result()
    admin.alter_user_scram_credentials([made])["bo"].result()
    [found] = admin.describe_user_scram_credentials(["bo"])["bo"].result().scram_credential_infos
    assert (found.mechanism, found.iterations) == (mechanism, 4096)
    for way in "PLAIN", "SCRAM-SHA-512":
        settles(lambda way=way: topics_seen(broker, broker.kafka_settings("confluent", "bo", way)), set())
    admin.alter_user_scram_credentials([UserScramCredentialDeletion("bo", mechanism)])["bo"].result()
    assert topics_seen(broker, broker.kafka_settings("confluent", "bo")) is None
