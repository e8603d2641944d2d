"""Kafka requests as bytes, for what no client library would send."""

import socket
import struct


def request(api: int, version: int, body: bytes = b"") -> bytes:
    return struct.pack(">ihhih", 10 + len(body), api, version, 7, -1) + body


def text(name: str) -> bytes:
    return struct.pack(">h", len(name)) + name.encode()


def receive(connection: socket.socket) -> bytes:
    return connection.recv(int.from_bytes(connection.recv(4, socket.MSG_WAITALL)), socket.MSG_WAITALL)
