"""Transactions, settings, portals and cancellation."""

import struct
import threading
from contextlib import closing

import psycopg
import pytest

from harness.postgres_messages import (
    FLUSH,
    SYNC,
    Wire,
    bind,
    describe,
    execute,
    message,
    parse,
    query,
    startup,
)
from harness.waiting import wait_for

pytestmark = pytest.mark.stoa_only

IDS = "SELECT id FROM things ORDER BY id"
CONVERSATIONS = {
    "empty": [[query(" ; -- nothing")], [parse(""), bind(), describe(b"P"), execute(), SYNC]],
    "several": [[query("SELECT 1; SET application_name = 'a;b'; SELECT 1 / 0; SELECT 2")]],
    "failed": [[query(text)] for text in ["BEGIN", "SELECT nothing", "SELECT 1", "COMMIT", "SELECT 1"]],
    "savepoints": [
        [query(text)] for text in ["BEGIN; SAVEPOINT a", "SELECT nothing", "ROLLBACK TO a; RELEASE a", "END"]
    ],
    "limit": [
        [parse(IDS), bind(), describe(b"P"), execute(limit=3), execute(limit=1), execute(limit=1), SYNC]
    ],
    "portals": [
        [query("BEGIN")],
        [parse(IDS, "s"), bind([], "s", "a"), bind([], "s", "b"), execute("a", 1), execute("b", 2), SYNC],
        [execute("a"), execute("a"), SYNC],
        [query("COMMIT")],
        [execute("b"), SYNC],
    ],
    "skipped": [
        [parse("SELECT nothing"), FLUSH, bind(), execute(), SYNC],
        [parse("SELECT 1; SELECT 2"), SYNC],
    ],
    "names": [[parse(IDS, "s"), parse(IDS, "s"), SYNC], [bind([], "t"), SYNC], [bind([b"1"], "s"), SYNC]],
    "described": [
        [parse("SELECT label FROM things WHERE id = $1"), describe(b"S"), bind([b"1"]), execute(), SYNC]
    ],
    "cursor": [
        [query(f"BEGIN; DECLARE c CURSOR FOR {IDS}; FETCH 2 FROM c; MOVE c; FETCH ALL c; FETCH c; CLOSE c")],
        [query(f"DECLARE h CURSOR WITH HOLD FOR {IDS}; COMMIT")],
        [query("FETCH 3 h")],
        [query("DISCARD ALL")],
    ],
    "snapshot": [
        [
            query(
                f"CREATE TABLE scratch.kept AS {IDS}; BEGIN; DECLARE c CURSOR FOR SELECT * FROM scratch.kept"
            )
        ],
        [query("DELETE FROM scratch.kept; FETCH ALL c; COMMIT")],
    ],
    "set with a limit": [
        [
            parse("SELECT set_config('default_transaction_read_only', 'on', false)"),
            bind(),
            execute(limit=1),
            SYNC,
        ],
        [query("SET default_transaction_read_only = off; SELECT nothing")],
        [query("DELETE FROM shop.orders")],
    ],
    "long data": [
        [query("CREATE TABLE scratch.long (line TEXT)")],
        [query("COPY scratch.long FROM STDIN"), message(b"d", (b"x" * 4095 + b"\n") * 4200), message(b"c")],
    ],
    "tags": [
        [query(f"CREATE TABLE scratch.tags AS {IDS}; UPDATE scratch.tags SET id = 0 WHERE id < 3")],
        [query("DELETE FROM scratch.tags WHERE id = 0; INSERT INTO scratch.tags VALUES (1), (2)")],
        [query("CREATE INDEX i ON scratch.tags (id); TRUNCATE scratch.tags; DROP TABLE scratch.tags")],
    ],
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_messages_get_postgresqls_answers(same, name):
    def converse(database):
        with closing(Wire(database.port)) as wire:
            # An error that needs no row may come before the columns, or after them.
            answers = [" ".join(wire.summary(*turn)) for turn in CONVERSATIONS[name]]
            return [answer.replace("T E 22012", "E 22012") for answer in answers]

    same(converse)


def test_settings_follow_transactions(same):
    def converse(database):
        steps = [
            "SET application_name TO 'one'; SET TIME ZONE 'asia/tokyo'; SET my.tenant = 7",
            "BEGIN; SET application_name = two; SET LOCAL timezone = 'UTC'",
            "COMMIT",
            "BEGIN; SELECT set_config('application_name', 'three', false)",
            "ROLLBACK",
            "RESET timezone; RESET application_name",
        ]
        with database.connect(options="-c statement_timeout=90s", application_name="zero") as connection:
            for step in steps:
                connection.execute(step)
                told = [connection.info.parameter_status(name) for name in ["application_name", "TimeZone"]]
                asked = "SELECT current_setting('my.tenant'), current_setting('statement_timeout')"
                yield (
                    told,
                    connection.execute("SHOW TIME ZONE").fetchone(),
                    connection.execute(asked).fetchone(),
                )

    same(lambda each: list(converse(each)))


def test_the_search_path_finds_tables_and_makes_them(same, stoa):
    def converse(database):
        with database.connect() as connection:
            connection.execute("SET search_path TO missing, scratch, public")
            connection.execute(
                "CREATE TABLE on_path AS SELECT id FROM things; INSERT INTO on_path VALUES (9)"
            )
            found = (
                "SELECT current_schema(), count(*), 'scratch.on_path'::regclass::text FROM scratch.on_path"
            )
            return connection.execute(found).fetchall()

    assert same(converse) == [("scratch", 5, "on_path")]
    with (
        stoa.connect(options="-c search_path=scratch") as connection,
        pytest.raises(psycopg.Error, match=r"write scratch\.on_path"),
    ):
        connection.execute("CREATE VIEW v AS SELECT * FROM on_path")


@pytest.mark.parametrize(
    "setting",
    ["BEGIN ISOLATION LEVEL SERIALIZABLE", "SET client_encoding = LATIN1", "SET DateStyle = German"],
)
def test_what_would_not_be_honoured_is_refused(stoa, setting):
    with stoa.connect() as connection:
        with pytest.raises(psycopg.Error, match=r"READ COMMITTED|it is always"):
            connection.execute(setting)
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_a_rollback_never_looks_as_if_it_undid_a_change(stoa, table):
    insert = f"INSERT INTO {table} VALUES (1)"
    with closing(Wire(stoa.port)) as wire:
        wire.summary(query(f"CREATE TABLE {table} (id INT)"))
        assert b"ROLLBACK will not undo it" in dict(wire.exchange(query(f"BEGIN; {insert}")))["N"]
        assert wire.summary(query("ROLLBACK")) == ["E 25000", "Z I"]
        assert wire.summary(query(f"BEGIN; SAVEPOINT a; {insert}; ROLLBACK TO a"))[-2:] == ["E 25000", "Z E"]
        assert wire.summary(query("COMMIT")) == ["E 25000", "Z I"]
        assert b"1 earlier statement stays" in dict(wire.exchange(query(f"{insert}; SELECT nothing")))["E"]
        assert wire.summary(query(f"BEGIN; DELETE FROM {table} WHERE id = 0; ROLLBACK"))[-2] == "C ROLLBACK"
    assert stoa.rows(f"SELECT count(*) FROM {table}") == [(3,)]


def test_inserts_that_are_sent_together_fail_together(stoa, table):
    with stoa.connect() as connection:
        connection.execute(f"CREATE TABLE {table} (id INT)")
        cursor, insert = connection.cursor(), f"INSERT INTO {table} VALUES (%s)"
        with pytest.raises(psycopg.errors.InvalidTextRepresentation):
            cursor.executemany(insert, [["1"], [2], ["x"], [None]])
        cursor.executemany(insert, [[number * 20 or None] for number in range(6000)])
        assert cursor.rowcount == 6000
        assert connection.execute(f"SELECT count(*), sum(id) FROM {table}").fetchone() == (6000, 359_940_000)


def test_a_prepared_statement_is_refused_once_its_columns_change(stoa, table):
    with closing(Wire(stoa.port)) as wire:
        wire.summary(query(f"CREATE TABLE {table} (id INT)"))
        wire.summary(parse(f"SELECT * FROM {table}", "s"), describe(b"S", "s"), SYNC)
        wire.summary(query(f"ALTER TABLE {table} ADD COLUMN more INT"))
        assert wire.summary(bind([], "s"), execute(), SYNC) == ["2", "E 0A000", "Z I"]


def test_rows_come_before_the_query_ends(stoa):
    with stoa.connect(autocommit=False) as connection, connection.cursor("endless") as cursor:
        cursor.execute("SELECT g FROM generate_series(1, 1000000000000) g")
        assert cursor.fetchmany(20_000)[-1] == (20_000,)


def test_only_the_right_secret_cancels(broker, stoa):
    with closing(Wire(stoa.port)) as wire:
        answers, key = [], wire.greeting["K"]

        def cancel(key):
            with closing(Wire(stoa.port, None)) as other:
                assert other.exchange(message(b"", struct.pack(">i", 80877102), key)) == []

        cancel(key)
        thread = threading.Thread(target=lambda: answers.extend(wire.summary(query("SELECT pg_sleep(101)"))))
        thread.start()
        wait_for("the query to run", lambda: "101" in broker.cli("query", "list"))
        cancel(key[:4] + bytes(4))
        assert "pg_sleep(101)" in broker.cli("query", "list")
        cancel(key)
        thread.join()
        assert answers[-2:] == ["E 57014", "Z I"]
        assert wire.summary(query("SET statement_timeout = 200; SELECT pg_sleep(100)"))[-2] == "E 57014"


def test_a_query_stops_when_its_client_goes(broker, stoa):
    with closing(Wire(stoa.port)) as wire:
        wire.socket.sendall(query("SELECT pg_sleep(202)"))
        wait_for("the query to run", lambda: "pg_sleep(202)" in broker.cli("query", "list"))
    wait_for("the query to stop", lambda: "pg_sleep(202)" not in broker.cli("query", "list"))


def test_a_message_that_is_too_long_or_not_text_is_refused_alone(stoa):
    with closing(Wire(stoa.port)) as wire:
        assert wire.summary(query("x" * (17 << 20))) == ["E 54000", "Z I"]
        assert wire.summary(query(f"SELECT '{'x' * (5 << 20)}'")) == ["E 54000", "Z I"]
        assert wire.summary(message(b"Q", b"SELECT '\xe9'\0")) == ["E 22021", "Z I"]
        assert (
            wire.summary(parse("SELECT length($1)"), bind([b"x" * (9 << 20)]), execute(), SYNC)[-2]
            == "C SELECT 1"
        )


def test_a_newer_client_is_told_the_version_and_a_wrong_database_is_named(stoa):
    with closing(Wire(stoa.port, None)) as wire:
        assert wire.summary(startup(3 << 16 | 2, user="a", **{"_pq_.x": "1"})) == ["v", "R", "K", "Z I"]
    with pytest.raises(psycopg.OperationalError, match='there is no database "postgres"'):
        psycopg.connect(stoa.url, dbname="postgres")


def test_one_connection_cannot_take_every_turn_or_much_memory_with_cursors(stoa):
    with closing(Wire(stoa.port)) as wire:
        endless = "".join(
            f"DECLARE c{n} CURSOR FOR SELECT * FROM generate_series(1, 1000000000);" for n in range(5)
        )
        assert wire.summary(query(f"BEGIN; {endless}"))[-3:] == ["C DECLARE CURSOR", "E 54000", "Z E"]
        wide = "".join(f"DECLARE c{n} CURSOR FOR SELECT repeat('x', 3500000); MOVE c{n};" for n in range(9))
        assert wire.summary(query(f"ROLLBACK; BEGIN; {wide}"))[-2:] == ["E 54000", "Z E"]


def test_a_cursor_gives_binary_rows_to_a_client_that_asks_for_them(stoa):
    with stoa.connect(autocommit=False) as connection, connection.cursor("c", binary=True) as cursor:
        assert cursor.execute("SELECT id FROM things WHERE id > %s ORDER BY id", [2]).fetchall() == [
            (3,),
            (4,),
        ]
