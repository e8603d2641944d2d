"""Kafka requests as bytes, for what no client library would send."""

import socket
import struct


def request(api: int, version: int, body: bytes = b"") -> bytes:
    return struct.pack(">ihhih", 10 + len(body), api, version, 7, -1) + body


def text(name: str) -> bytes:
    return struct.pack(">h", len(name)) + name.encode()


def receive(connection: socket.socket) -> bytes:
    return connection.recv(int.from_bytes(connection.recv(4, socket.MSG_WAITALL)), socket.MSG_WAITALL)


def call(port: int, api: int, version: int, body: bytes = b"") -> bytes:
    """The answer to one request on a new connection, without its header."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(request(api, version, body))
        return receive(connection)[4:]
