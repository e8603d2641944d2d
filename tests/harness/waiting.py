"""Waiting for what happens in another process."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_S = 60.0


def wait_for(what: str, probe: Callable[[], T | None], timeout_s: float = PATIENCE_S) -> T:
    """Returns the probe's first true result."""
    deadline = time.monotonic() + timeout_s
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout_s:.0f} s for {what}")
        time.sleep(0.05)
    return result


def settles(probe: Callable[[], T], expected: T, timeout_s: float = PATIENCE_S) -> None:
    """Asserts that the probe comes to give the expected result."""
    deadline = time.monotonic() + timeout_s
    while (result := probe()) != expected:
        if time.monotonic() > deadline:
            raise AssertionError(f"after {timeout_s:.0f} s\nexpected {expected!r}\n     got {result!r}")
        time.sleep(0.05)
