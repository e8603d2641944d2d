"""TLS, SASL and ACLs with Kafka's clients."""

import os
import signal
import socket
import ssl
import struct
import subprocess
from contextlib import suppress

import pytest

from harness.cache import kafka_tool
from harness.driver import Client
from harness.process import run
from harness.raw import request, text
from harness.records import Record
from harness.secured import password
from harness.waiting import settles

pytestmark = pytest.mark.stoa_only

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


@pytest.mark.parametrize("library", ["java", "confluent", "franz", "kafkajs"])
def test_every_mechanism_works_with_no_more_than_kafkas_usual_acls(broker, processes, library):
    broker.cli("topic", "create", "t", "--partitions", "2")
    broker.create_user("app", "read,write --topic t", "read --group g", "write --transactional-id t-writer")
    plain, sha256, sha512 = (
        Client(library, broker.bootstrap, processes, broker.kafka_settings(library, "app", mechanism))
        for mechanism in MECHANISMS
    )
    first, second = [Record(0, "a", "x" * 300_000)], [Record(1, "b", "2")]
    plain.produce("t", first)
    sha256.transact("t", (second, True))
    member = sha512.join("t", "g")
    member.expect(first + second)
    member.leave()


def kcat(broker, arguments, user="ana", mechanism="PLAIN", **changes):
    settings = broker.kafka_settings("kcat", user, mechanism) | changes
    command = [
        "kcat",
        "-b",
        broker.bootstrap,
        "-m",
        "3",
        *(f"-X{name}={value}" for name, value in settings.items()),
    ]
    done = subprocess.run([*command, *arguments.split()], capture_output=True, text=True, timeout=60)
    return done.stdout + done.stderr


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_wrong_name_and_a_wrong_password_are_refused_alike(broker, mechanism):
    listing = kcat(broker, "-L", mechanism=mechanism)
    assert "orders" in listing
    assert "private" not in listing
    for output in [
        kcat(broker, "-L", "nobody", mechanism),
        kcat(broker, "-L", mechanism=mechanism, **{"sasl.password": "wrong"}),
    ]:
        assert "SASL authentication error" in output
        assert "orders" not in output


def test_kafkas_acl_tool_grants_and_takes_away(broker, tmp_path):
    properties = tmp_path / "admin.properties"
    properties.write_text("".join(f"{k}={v}\n" for k, v in broker.kafka_settings("java", "root").items()))

    def acls(arguments):
        connection = ["--bootstrap-server", broker.bootstrap, "--command-config", str(properties)]
        return run([*kafka_tool("acls"), *connection, *arguments.split()]).stdout

    assert "authorization failed" in kcat(broker, "-C -e -t private")
    rule = "--allow-principal User:ana --consumer --topic priv --group g --resource-pattern-type prefixed"
    acls(f"--add {rule}")
    assert '{"id": 2}' in kcat(broker, "-C -e -t private")
    assert "name=priv, patternType=PREFIXED" in acls("--list --topic private --resource-pattern-type match")
    acls(f"--remove --force {rule}")
    assert "authorization failed" in kcat(broker, "-C -e -t private")


def test_a_waiting_fetch_ends_when_its_client_closes_tls(broker):
    context, idle = ssl.create_default_context(cafile=broker.certificate), broker.descriptors()
    login = f"\0root\0{password('root')}".encode()
    # It waits ten minutes for more bytes than there are.
    fetch = struct.pack(">iiiibi", -1, 600_000, 1 << 20, 1 << 20, 0, 1) + text("orders")
    for port in range(broker.port, broker.port + broker.shards):
        with context.wrap_socket(
            socket.create_connection(("127.0.0.1", port)), server_hostname="localhost"
        ) as tls:
            for asked in request(17, 1, text("PLAIN")), request(36, 0, struct.pack(">i", len(login)) + login):
                tls.sendall(asked)
                assert tls.recv(1000)[8:10] == bytes(2)
            tls.sendall(request(1, 4, fetch + struct.pack(">iiqi", 1, 0, 0, 1 << 20)))
            # Says goodbye, and does not wait for the server's.
            tls.settimeout(0.5)
            with suppress(OSError):
                tls.unwrap()
    settles(lambda: broker.descriptors() <= idle, True)


def test_sighup_puts_a_new_certificate_on_every_port(broker):
    broker.renew_certificate()
    os.kill(broker.pid, signal.SIGHUP)
    ports = range(broker.port, broker.spare_port)
    settles(
        lambda: {ssl.get_server_certificate(("127.0.0.1", port)) for port in ports},
        {broker.certificate.read_text()},
    )
