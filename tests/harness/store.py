"""A real S3-compatible store on loopback, and a gateway to it that can be slow or fail."""

import random
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from enum import Enum, auto
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import boto3  # type: ignore[import-untyped]
from botocore.config import Config  # type: ignore[import-untyped]

from harness.cluster import unique
from harness.ports import free_ports
from harness.process import Process
from harness.waiting import wait_for

BUCKET, KEY = "stoa", "test"
_KEYS = [f"AWS_ACCESS_KEY_ID={KEY}", f"AWS_SECRET_ACCESS_KEY={KEY}"]


def environment(port: int) -> list[str]:
    """Goes before a command, so that it reaches the store at `port` and no other."""
    endpoints = [f"AWS_{name}=http://127.0.0.1:{port}" for name in ["ENDPOINT_URL", "ENDPOINT_URL_S3"]]
    return ["env", *_KEYS, *endpoints, "AWS_REGION=us-east-1", "NO_PROXY=127.0.0.1"]


class Store:
    """SeaweedFS, with one bucket."""

    def __init__(self, directory: Path) -> None:
        self.port, others = free_ports(), free_ports()
        parts = [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
        ]
        ports = {"s3.port": self.port, "s3.port.grpc": self.port + 1, "s3.port.iceberg": 0}
        ports |= {name: port for port, name in enumerate(parts, others)}
        server = (
            "weed server -ip=127.0.0.1 -master.peers=none -master.volumeSizeLimitMB=1024 -volume.max=40 -s3"
        )
        command = ["env", "-C", str(directory), *_KEYS, *server.split(), "-dir=."]
        self._process = Process(
            [*command, *(f"-{name}={port}" for name, port in ports.items())], directory / "store.log"
        )
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id=KEY,
            aws_secret_access_key=KEY,
            region_name="us-east-1",
            config=Config(proxies={}, retries={"max_attempts": 0}),
        )
        try:
            wait_for("the store to start", self._takes_writes)
        except BaseException:
            self.kill()
            raise

    def _takes_writes(self) -> bool:
        self._process.check()
        with suppress(Exception):
            self.client.create_bucket(Bucket=BUCKET)
        with suppress(Exception):
            # Soon after its start, one of its first writes can take 13 seconds.
            for size in 1 << 20, 5, 5:
                self.client.put_object(
                    Bucket=BUCKET, Key=f"{unique('probe')}/a/b", Body=bytes(size), IfNoneMatch="*"
                )
                time.sleep(0.1)
            return True
        return False

    def new_url(self) -> str:
        return f"s3://{BUCKET}/{unique('prefix')}"

    def objects(self, url: str) -> dict[str, int]:
        """The size of each."""
        prefix = url.removeprefix(f"s3://{BUCKET}/") + "/"
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return {
            each["Key"].removeprefix(prefix): each["Size"]
            for page in pages
            for each in page.get("Contents", [])
        }

    def kill(self) -> None:
        self._process.kill()


class Fault(Enum):
    NONE = auto()
    # Every connection is closed at once.
    DOWN = auto()
    # No request is answered until the fault ends.
    HANGING = auto()
    # Some requests are refused, and of some the answer is lost.
    FLAKY = auto()
    # It is a store that takes conditional writes and ignores their conditions.
    CARELESS = auto()
    # Every request gets 503, as from S3 when it wants fewer.
    THROTTLED = auto()
    # A second write to one key within a second gets 429, as from Cloudflare's R2.
    ONE_WRITE_A_SECOND = auto()
    # The bucket is in eu-west-1.
    ELSEWHERE = auto()


class Gateway(ThreadingHTTPServer):
    """Passes requests to the store unchanged, so that their signatures hold."""

    request_queue_size = 512

    def __init__(self, store: Store, delay_s: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.store, self.delay_s, self.fault = store, delay_s, Fault.NONE
        self.requests: Counter[str] = Counter()
        self.environment = environment(self.server_port)
        # The next write whose path has one of these is never answered.
        self.stalls: set[str] = set()
        self.written_s: dict[str, float] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: Any) -> None:
        """Its clients are killed, and hang up."""

    def close(self) -> None:
        self.fault = Fault.DOWN
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Gateway
    _upstream: HTTPConnection | None = None

    def _pass_on(self) -> None:
        gateway, length = self.server, int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        gateway.requests["LIST" if "list-type=" in self.path else self.command] += 1
        time.sleep(gateway.delay_s)
        while gateway.fault is Fault.HANGING:
            time.sleep(0.05)
        luck = random.random() if gateway.fault is Fault.FLAKY else 1
        if gateway.fault is Fault.DOWN or len(body) < length:
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        if stalled := [part for part in set(gateway.stalls) if part in self.path and self.command == "PUT"]:
            gateway.stalls.difference_update(stalled)
            self.rfile.read()
            return
        if status := 503 if luck < 0.1 else self._refusal():
            self._answer(status, [("Content-Length", "0"), ("x-amz-bucket-region", "eu-west-1")], b"")
            return
        self._upstream = self._upstream or HTTPConnection("127.0.0.1", gateway.store.port)
        self._upstream.request(self.command, self.path, body or None, dict(self.headers))
        response = self._upstream.getresponse()
        content = response.read()
        if luck < 0.2:
            self.connection.shutdown(socket.SHUT_RDWR)
        elif gateway.fault is Fault.CARELESS and response.status == 412:
            self._answer(200, [("Content-Length", "0"), ("ETag", '"0"')], b"")
        else:
            headers = [each for each in response.getheaders() if each[0] != "Transfer-Encoding"]
            chunked = (
                [("Content-Length", str(len(content)))]
                if response.getheader("Content-Length") is None
                else []
            )
            self._answer(response.status, headers + chunked, content)

    def _refusal(self) -> int | None:
        gateway = self.server
        if gateway.fault is Fault.ONE_WRITE_A_SECOND and self.command == "PUT":
            if time.monotonic() < gateway.written_s.get(self.path, 0) + 1:
                return 429
            gateway.written_s[self.path] = time.monotonic()
        return {Fault.THROTTLED: 503, Fault.ELSEWHERE: 301}.get(gateway.fault)

    def _answer(self, status: int, headers: list[tuple[str, str]], content: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _pass_on
