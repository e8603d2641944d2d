import struct
from contextlib import closing

import psycopg
import pytest

from harness.postgres_messages import Wire, message, startup, text
from harness.secured import password

pytestmark = pytest.mark.stoa_only


def connect(broker, user, **changes):
    settings = {"dbname": "default", "password": password(user), "sslmode": "verify-full", **changes}
    address = {"host": "127.0.0.1", "port": broker.postgres_port, "sslrootcert": str(broker.certificate)}
    return psycopg.connect(user=user, autocommit=True, **address, **settings)


def test_a_login_needs_tls_and_the_password_and_tells_no_names(broker):
    with connect(broker, "ana", sslnegotiation="direct") as connection:
        assert connection.execute("SELECT current_user").fetchone() == ("ana",)
    with pytest.raises(psycopg.OperationalError, match="needs TLS"):
        connect(broker, "ana", sslmode="disable")
    for user, changes in [("ana", {"password": "wrong"}), ("nobody", {}), ("ana", {"dbname": "missing"})]:
        with pytest.raises(psycopg.OperationalError, match="the password or the database is wrong"):
            connect(broker, user, **changes)


def test_a_user_sees_and_reads_only_what_is_allowed(broker):
    broker.cli("view", "create", "other", "--listen", "127.0.0.1:0")
    with connect(broker, "ana") as connection:

        def column(query):
            return sorted(str(value) for (value,) in connection.execute(query))

        own = "NOT IN ('pg_catalog', 'information_schema')"
        assert column("SELECT id FROM shop.orders") == ["1", "2"]
        assert column(
            f"SELECT DISTINCT table_name FROM information_schema.columns WHERE table_schema {own}"
        ) == ["orders"]
        assert column("SELECT relname FROM pg_class WHERE relname = 'private'") == []
        assert column("SELECT to_regclass('shop.private')") == ["None"]
        assert column("SELECT datname FROM pg_database") == ["default"]
        assert column("SELECT rolname FROM pg_roles") == ["ana", "stoa"]
        assert column("SELECT has_table_privilege('shop.orders', 'insert')") == ["False"]
        for statement in [
            "SELECT * FROM shop.private",
            "COPY shop.private TO STDOUT",
            "COPY shop.orders FROM STDIN",
        ]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)

        connection.execute("SELECT id FROM shop.orders", prepare=True)
        broker.cli("user", "delete", "ana")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute("SELECT id FROM shop.orders", prepare=True)


def test_each_view_is_a_database_with_its_own_users(broker):
    broker.cli("view", "create", "other", "--listen", "127.0.0.1:0")
    broker.cli("--view", "other", "user", "create", "bo", "--admin", stdin=password("bo"))
    with connect(broker, "bo", dbname="other") as connection:
        assert connection.execute("SELECT current_database(), to_regclass('shop.orders')").fetchone() == (
            "other",
            None,
        )
    with pytest.raises(psycopg.OperationalError, match="is wrong"):
        connect(broker, "root", dbname="other")


def test_the_salt_of_a_stranger_differs_between_databases_as_a_users_does(broker):
    def salt(user, database):
        with closing(Wire(broker.postgres_port, None)) as wire:
            wire.secure(broker.certificate)
            first = message(b"p", text("SCRAM-SHA-256"), struct.pack(">i", 9), b"n,,n=,r=a")
            answers = wire.exchange(startup(user=user, database=database), first, message(b"p", b"wrong"))
            return answers[1][1].split(b",")[1]

    assert salt("nobody", "default") == salt("nobody", "default") != salt("nobody", "missing")
