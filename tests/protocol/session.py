"""One scenario's conversation with one broker."""

import itertools
import socket
import struct
import time
from collections.abc import Callable
from typing import Any

from protocol.codec import Codec, Message
from protocol.normalise import Normaliser

Transcript = dict[str, Message]
CLOSED: Message = {"connection": "closed"}

# What Kafka says while it catches up with itself, and any client tries again.
_TRANSIENT = (
    "COORDINATOR_LOAD_IN_PROGRESS",
    "COORDINATOR_NOT_AVAILABLE",
    "NOT_COORDINATOR",
    "CONCURRENT_TRANSACTIONS",
    "NOT_LEADER_OR_FOLLOWER",
    "LEADER_NOT_AVAILABLE",
)
_RETRY_FOR_S = 10


class Connection:
    def __init__(self, codec: Codec, port: int) -> None:
        self._codec = codec
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=20)
        self._stream = self._socket.makefile("rb")
        self._correlation_ids = itertools.count()

    def send(self, api: str, version: int, **request: Any) -> Callable[[], Message]:
        """Returns the function that waits for the answer."""
        correlation_id = next(self._correlation_ids)
        self.send_frame(self._codec.encode(api, version, correlation_id, request))
        return lambda: self.receive(api, version, correlation_id)

    def send_frame(self, frame: bytes) -> None:
        self._socket.sendall(struct.pack(">i", len(frame)) + frame)

    def receive(self, api: str, version: int, correlation_id: int) -> Message:
        try:
            size = self._stream.read(4)
        except ConnectionResetError:
            return CLOSED
        if not size:
            return CLOSED
        return self._codec.decode(api, version, correlation_id, self._stream.read(int.from_bytes(size)))

    def close(self) -> None:
        self._stream.close()
        self._socket.close()


class Session:
    def __init__(self, codec: Codec, port: int, name: str) -> None:
        # Also the name of the scenario's topic, group and transactional ID.
        self.name = name
        self.transcript: Transcript = {}
        self._codec = codec
        self._port = port
        self._normaliser = Normaliser()
        self._connections: list[Connection] = []
        self._main = self.connect()

    def connect(self) -> Connection:
        self._connections.append(Connection(self._codec, self._port))
        return self._connections[-1]

    def call(self, api: str, version: int, **request: Any) -> Message:
        deadline = time.monotonic() + _RETRY_FOR_S
        while True:
            response = self._main.send(api, version, **request)()
            if response is CLOSED:
                self._main = self.connect()
            if time.monotonic() > deadline or not any(f"'{code}'" in str(response) for code in _TRANSIENT):
                return response
            time.sleep(0.05)

    def note(self, label: str, answer: Message) -> Message:
        """Puts the answer among those that are compared."""
        assert label not in self.transcript
        self.transcript[label] = self._normaliser.flatten(answer)
        return answer

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
