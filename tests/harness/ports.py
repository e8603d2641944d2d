"""Loopback ports for the servers that tests start."""

import itertools
import os
import socket

_BLOCK = 8
# Below the kernel's range for outgoing connections, so that a port stays free while its server restarts.
_FIRST, _BLOCKS = 20_000, 1_500
_turns = itertools.count(os.getpid() * 97)
_claims: list[socket.socket] = []


def free_ports() -> int:
    """The first of seven free ports in a row. An eighth stays bound, to keep other test runs off them."""
    for turn in itertools.islice(_turns, _BLOCKS):
        first = _FIRST + turn % _BLOCKS * _BLOCK
        sockets = [socket.socket() for _ in range(_BLOCK)]
        try:
            for port, probe in enumerate(sockets, first):
                probe.bind(("127.0.0.1", port))
            _claims.append(sockets.pop(0))
            return first + 1
        except OSError:
            continue
        finally:
            for probe in sockets:
                probe.close()
    raise RuntimeError("no free ports")
