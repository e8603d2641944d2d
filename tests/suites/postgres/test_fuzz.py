"""Damaged messages, before a login and after it. Each conversation must end, and the server must go on."""

import random
import socket
import struct
from contextlib import closing, suppress

import pytest

from harness.broker import Stoa
from harness.postgres_messages import (
    SYNC,
    Wire,
    bind,
    describe,
    execute,
    message,
    parse,
    query,
    startup,
    text,
)
from harness.twins import Database

pytestmark = pytest.mark.stoa_only

ARRAY = struct.pack(">5i", 1, 0, 1700, 1, 1) + struct.pack(">i5h", 10, 1, 0, 0, 2, 7)
BINARY_COPY = b"PGCOPY\n\xff\r\n\0" + bytes(8) + struct.pack(">hiii", 2, 4, 7, -1) + b"\xff\xff"
BEFORE = [
    [message(b"", struct.pack(">i", 80877103)), startup(user="a", options="-c search_path=a,b --jit=on")],
    [message(b"", struct.pack(">iii", 80877102, 1, 2))],
    [
        startup(user="a", database="default", TimeZone="GMT-1"),
        message(b"p", text("SCRAM-SHA-256"), struct.pack(">i", 11), b"n,,n=,r=abc"),
        message(b"p", b"c=biws,r=abc,p=AAAA"),
    ],
]
AFTER = [
    [
        query(
            "BEGIN READ ONLY; SAVEPOINT \"a\"; SET LOCAL a.b = E'\\'', $x$é$x$, -1.5; ROLLBACK TO a; SHOW ALL"
        )
    ],
    [query("/* /* */ */ DECLARE c BINARY CURSOR WITH HOLD FOR SELECT 1; FETCH FORWARD 2 IN c; CLOSE ALL")],
    [
        parse("SELECT $1, $2", "s", [1231, 1186]),
        describe(b"S", "s"),
        bind([ARRAY, bytes(16)], "s", "p", True),
        describe(b"P", "p"),
        execute("p", 1),
        SYNC,
    ],
    [
        parse("INSERT INTO t VALUES ($1, $2)"),
        bind([b"1", b'{"a",NULL}']),
        execute(),
        bind([b"2", b"[]"]),
        execute(),
        message(b"C", b"S\0"),
        SYNC,
    ],
    [
        query("COPY t (id, tags) FROM STDIN WITH CSV DELIMITER AS ';'"),
        message(b"d", b'1;"{a}"\n'),
        message(b"c"),
    ],
    [query("COPY t FROM STDIN (FORMAT binary)"), message(b"d", BINARY_COPY), message(b"f", text("no"))],
    [query("COPY (SELECT * FROM t LIMIT 3) TO STDOUT (FORMAT csv, FORCE_QUOTE (id), HEADER)")],
]


def damage(chance, messages, start):
    """`start` is where the body of each message begins. Most keep their right length, and so are read."""
    messages = [bytearray(each) for each in messages]
    for _ in range(chance.randint(1, 3)):
        one = chance.choice(messages)
        at, head = chance.randrange(len(one)), start if one[:1] != b"\0" else 4
        match chance.randrange(6):
            case 0:
                one[at] = chance.randrange(256)
                continue
            case 1:
                messages.insert(chance.randrange(len(messages)), bytearray(one))
            case 2:
                del one[max(at, head) : at + chance.randint(1, 12)]
            case 3:
                one[max(at, head) : at + 2] = chance.choice([b"\xff\xff", b"\x7f\xff", b"\0\0", b"\x80\0"])
            case _:
                one[max(at, head) : at] = chance.choice([b"'", b'"', b"$", b"(", b";", b"\\", "é".encode()])
        one[head - 4 : head] = struct.pack(">i", len(one) - head + 4)
    return b"".join(messages)


@pytest.mark.parametrize(
    "rounds", [1500, pytest.param(60_000, marks=[pytest.mark.long, pytest.mark.timeout(1800)])]
)
@pytest.mark.parametrize("is_logged_in", [False, True])
def test_damaged_messages_harm_nobody_else(tmp_path, is_logged_in, rounds):
    broker, chance = Stoa(tmp_path), random.Random(rounds)
    broker.open_postgres_port()
    broker.flags += [] if is_logged_in else ["--require-auth"]
    broker.start()
    try:
        if is_logged_in:
            broker.sql("CREATE TABLE t (id INT, tags VARCHAR[])")
        waiting = []
        for _ in range(rounds):
            wire = Wire(broker.postgres_port, "default" if is_logged_in else None)
            with suppress(ConnectionError):
                wire.socket.sendall(damage(chance, chance.choice(AFTER if is_logged_in else BEFORE), 5))
                wire.socket.shutdown(socket.SHUT_WR)
            waiting.append(wire)
            # A failed login is answered late, so many wait at once.
            if len(waiting) == (2 if is_logged_in else 100):
                for each in waiting:
                    with closing(each), suppress(ConnectionError):
                        while answers := each.socket.recv(1 << 16):
                            assert b"CXX000\0" not in answers
                waiting.clear()
        assert broker.running
        assert "panicked at" not in broker.log.read_text(errors="replace")
        if is_logged_in:
            assert Database(broker.postgres_port).rows("SELECT 1") == [(1,)]
    finally:
        broker.kill()
