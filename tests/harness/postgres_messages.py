"""PostgreSQL's protocol by hand, for what no driver sends."""

import socket
import ssl
import struct
from collections.abc import Sequence
from pathlib import Path

SYNC = b"S\0\0\0\4"
FLUSH = b"H\0\0\0\4"


def message(kind: bytes, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return kind + struct.pack(">i", len(body) + 4) + body


def text(value: str) -> bytes:
    return value.encode() + b"\0"


def startup(version: int = 3 << 16, **parameters: str) -> bytes:
    pairs = (text(name) + text(value) for name, value in parameters.items())
    return message(b"", struct.pack(">i", version), *pairs, b"\0")


def query(sql: str) -> bytes:
    return message(b"Q", text(sql))


def parse(sql: str, name: str = "", types: Sequence[int] = ()) -> bytes:
    return message(b"P", text(name), text(sql), struct.pack(f">h{len(types)}I", len(types), *types))


def bind(
    values: Sequence[bytes] = (), statement: str = "", portal: str = "", is_binary: bool = False
) -> bytes:
    formats = struct.pack(">hh", 1, is_binary)
    cells = (struct.pack(">i", len(value)) + value for value in values)
    return message(
        b"B", text(portal), text(statement), formats, struct.pack(">h", len(values)), *cells, formats
    )


def describe(kind: bytes, name: str = "") -> bytes:
    return message(b"D", kind, text(name))


def execute(portal: str = "", limit: int = 0) -> bytes:
    return message(b"E", text(portal), struct.pack(">i", limit))


class Wire:
    def __init__(self, port: int, database: str | None = "default") -> None:
        """Logs in, unless there is no `database`."""
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self._input = self.socket.makefile("rb")
        if database:
            self.greeting = dict(self.exchange(startup(user="test", database=database)))

    def secure(self, certificate: Path) -> None:
        context = ssl.create_default_context(cafile=certificate)
        self.socket = context.wrap_socket(self.socket, server_hostname="localhost")
        self._input = self.socket.makefile("rb")

    def exchange(self, *messages: bytes) -> list[tuple[str, bytes]]:
        """The answers until the server is ready again, or has closed the connection."""
        self.socket.sendall(b"".join(messages))
        answers = []
        while len(head := self._input.read(5)) == 5:
            answers.append((head[:1].decode(), self._input.read(struct.unpack(">i", head[1:])[0] - 4)))
            if head[:1] == b"Z":
                break
        return answers

    def summary(self, *messages: bytes) -> list[str]:
        """Each answer's kind, with its tag, its SQLSTATE or its status. Notices are left out."""

        def detail(kind: str, body: bytes) -> str:
            if kind == "E":
                return next(field[1:] for field in body.split(b"\0") if field[:1] == b"C").decode()
            return body.rstrip(b"\0").decode() if kind in "CZ" else ""

        answers = self.exchange(*messages)
        return [f"{kind} {detail(kind, body)}".strip() for kind, body in answers if kind not in "NS"]

    def close(self) -> None:
        self._input.close()
        self.socket.close()
