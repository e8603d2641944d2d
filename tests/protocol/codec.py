"""Encodes requests and decodes responses, through java/Codec.java.

Messages are dictionaries with the field names of Kafka's message classes. A field that is left out has
Kafka's default. Bytes go in as `bytes`, and come out in base64.
"""

import base64
import json
import subprocess
from typing import Any

from harness.cache import java

Message = dict[str, Any]


class Codec:
    def __init__(self) -> None:
        self._child = subprocess.Popen(
            java("Codec"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._error_names: dict[str, str] = self._read()

    def encode(self, api: str, version: int, correlation_id: int, request: Message) -> bytes:
        line = {"api": api, "version": version, "correlation_id": correlation_id, "request": request}
        return base64.b64decode(self._convert(line))

    def decode(self, api: str, version: int, correlation_id: int, frame: bytes) -> Message:
        """Error codes come out as their names."""
        line = {"api": api, "version": version, "correlation_id": correlation_id, "response": frame}
        response: Message = self._convert(line)
        return response

    def close(self) -> None:
        self._child.communicate()

    def _convert(self, line: Message) -> Any:
        assert self._child.stdin
        text = json.dumps(line, default=lambda data: base64.b64encode(data).decode())
        print(text, file=self._child.stdin, flush=True)
        answer = self._read()
        assert "failure" not in answer, f"{line['api']} version {line['version']}: {answer['failure']}"
        return answer["result"]

    def _read(self) -> Any:
        assert self._child.stdout
        return json.loads(self._child.stdout.readline(), object_hook=self._name_errors)

    def _name_errors(self, fields: Message) -> Message:
        return {
            name: self._error_names[str(value)] if name.lower().endswith("errorcode") else value
            for name, value in fields.items()
        }
