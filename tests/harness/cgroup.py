"""A cgroup below the tests' own, for one server. It needs root."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.cluster import unique
from harness.waiting import wait_for

_ROOT = Path("/sys/fs/cgroup")
# What each version calls a limit of memory, and a quota of microseconds in each 100,000.
_FILES = {"memory": ("memory.limit_in_bytes", "memory.max"), "cpu": ("cpu.cfs_quota_us", "cpu.max")}


@contextmanager
def cgroup(controller: str, limit: int) -> Iterator[list[str]]:
    """Yields what goes before a command, so that it runs there. The command must have ended by the exit."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = [path for _, names, path in lines if controller in names.split(",")]
    # In version 2, only a cgroup without processes can give its children a limit.
    parent = _ROOT / controller / own[0].lstrip("/") if own else _ROOT
    group = parent / unique("stoa")
    group.mkdir()
    try:
        (group / _FILES[controller][0 if own else 1]).write_text(str(limit))
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        wait_for("the cgroup to empty", lambda: not (group / "cgroup.procs").read_text())
        os.rmdir(group)
