"""The same users and rules on Flight SQL."""

from urllib.parse import quote

import pytest
from adbc_driver_flightsql import dbapi

from harness.cache import java
from harness.process import run
from harness.secured import password

pytestmark = pytest.mark.stoa_only


def query(broker, text, **options):
    options["adbc.flight.sql.client_option.tls_root_certs"] = broker.certificate.read_text()
    with dbapi.connect(f"grpc+tls://{broker.http_address}", options, autocommit=True) as connection:
        return connection.execute(text).fetchall()


def test_adbc_reads_what_its_user_may_consume(broker):
    ana = {"username": "ana", "password": password("ana")}
    assert query(broker, "SELECT sum(id) FROM shop.orders", **ana) == [(3,)]
    for table in ["shop.private", "kafka_topics.private"]:
        with pytest.raises(dbapi.Error, match=r"not allowed|no t\w+ named"):
            query(broker, f"SELECT count(*) FROM {table}", **ana)
    for login in [{}, ana | {"password": "wrong"}]:
        with pytest.raises(dbapi.Error, match="UNAUTHENTICATED"):
            query(broker, "SELECT 1", **login)


def test_a_header_picks_the_view(broker):
    broker.cli("view", "create", "other", "--listen", f"127.0.0.1:{broker.spare_port}")
    broker.cli("user", "create", "bo", "--admin", "--view", "other", stdin="pw")
    login = {"username": "bo", "password": "pw", "adbc.flight.sql.rpc.call_header.view": "other"}
    assert query(broker, "SELECT DISTINCT catalog_name FROM information_schema.schemata", **login) == [
        ("other",)
    ]


def test_jdbc_logs_in(broker):
    options = f"user=ana&password={quote(password('ana'))}&tlsRootCerts={broker.certificate}"
    url = f"jdbc:arrow-flight-sql://{broker.http_address}/?{options}"
    command = [
        "--add-opens=java.base/java.nio=ALL-UNNAMED",
        "Jdbc",
        url,
        "query\tSELECT sum(id) FROM shop.orders",
    ]
    assert run(java(*command, jars="jdbc")).stdout.split() == ["row", "3", "end"]
