"""Child processes whose logs are kept, and which never outlive their test."""

import json
import subprocess
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.waiting import PATIENCE_S


class CommandError(AssertionError):
    def __init__(self, done: subprocess.CompletedProcess[str]) -> None:
        super().__init__(f"{done.args} exited with {done.returncode}\n{done.stdout}\n{done.stderr}")
        self.printed = done.stderr


def run(
    command: Sequence[str], stdin: str = "", timeout_s: float = PATIENCE_S
) -> subprocess.CompletedProcess[str]:
    """Runs a command that must succeed."""
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=timeout_s)
    if done.returncode != 0:
        raise CommandError(done)
    return done


def refusal(call: Callable[..., object], *arguments: object, **options: object) -> str:
    """What is printed by the command that the call runs, which must fail."""
    try:
        outcome = call(*arguments, **options)
    except CommandError as error:
        return error.printed
    raise AssertionError(f"it was not refused: {outcome}")


class Process:
    """A running program. Its standard error goes to a file, and its output to `lines`."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        self.log = log
        self.lines: list[str] = []
        self._killed = False
        with log.open("ab") as errors:
            self._child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
            )
        self.pid = self._child.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._child.stdout
        with self._child.stdout as output:
            for line in output:
                # A killed program can leave half a line.
                if line.endswith("\n"):
                    self.lines.append(line[:-1])

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def check(self) -> None:
        """Fails at once if the program has failed, to spare a test its timeout."""
        status = self._child.poll()
        assert self._killed or not status, f"{self.log.stem} exited with {status}:\n{tail(self.log)}"

    def events(self, kind: str | None = None) -> list[dict[str, Any]]:
        """The output so far, which is one JSON object a line."""
        self.check()
        return [event for event in map(json.loads, list(self.lines)) if kind in (None, event["event"])]

    def send(self, message: object) -> None:
        assert self._child.stdin
        print(json.dumps(message), file=self._child.stdin, flush=True)

    def finish(self) -> None:
        """Closes the input, and waits for the program to succeed."""
        assert self._child.stdin
        self._child.stdin.close()
        self._wait()
        self.check()

    def terminate(self) -> None:
        self._child.terminate()
        self._wait()

    def kill(self) -> None:
        self._killed = True
        self._child.kill()
        self._wait()

    def _wait(self) -> None:
        self._child.wait(PATIENCE_S)
        self._reader.join()


class Processes:
    """Everything that one test started."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._started: list[Process] = []

    def start(self, name: str, command: Sequence[str]) -> Process:
        process = Process(command, self._directory / f"{name}-{len(self._started)}.log")
        self._started.append(process)
        return process

    def kill_all(self) -> None:
        for process in self._started:
            process.kill()


def tail(log: Path, lines: int = 40) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])
