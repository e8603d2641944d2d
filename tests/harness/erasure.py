"""Looks for some bytes in all that a server has stored."""

import io
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq  # type: ignore[import-untyped]

from harness.broker import Stoa
from harness.store import BUCKET, Store


def secret() -> str:
    """LZ4 leaves it as it is, and it sorts last, so that it is in a file's statistics too."""
    return f"zz{secrets.token_urlsafe(12)}"


def files_of(broker: Stoa) -> Iterator[tuple[str, bytes]]:
    for path in Path(broker.data).rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            yield str(path), path.read_bytes()


def objects_of(store: Store, url: str) -> Iterator[tuple[str, bytes]]:
    for name in store.objects(url):
        key = f"{url.removeprefix(f's3://{BUCKET}/')}/{name}"
        with suppress(store.client.exceptions.NoSuchKey):
            yield name, store.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()


def holding(wanted: str, files: Iterable[tuple[str, bytes]]) -> list[str]:
    """The names of those that have it, as they are or once they are decoded."""

    def decoded(name: str, content: bytes) -> str:
        return repr(pq.read_table(io.BytesIO(content)).to_pylist()) if name.endswith(".parquet") else ""

    return [name for name, content in files if wanted.encode() in content or wanted in decoded(name, content)]
