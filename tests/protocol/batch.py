"""Writes record batches, well-formed or not, and reads uncompressed ones."""

import gzip
import io
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

GZIP, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 1, 8, 16, 32
_CODEC = 7
# From the attributes to the record count: what the checksum covers, up to the records.
_HEADER = struct.Struct(">hiqqqhii")


@dataclass(frozen=True)
class Event:
    key: bytes | None = b"k"
    value: bytes | None = b"v"
    headers: Sequence[tuple[bytes, bytes | None]] = ()
    timestamp: int = 1_700_000_000_000


class Producer(NamedTuple):
    id: int = -1
    epoch: int = -1


def batch(
    events: Sequence[Event] = (Event(),),
    *,
    producer: Producer | None = None,
    sequence: int = -1,
    attributes: int = 0,
    base_offset: int = 0,
    offset_step: int = 1,
    magic: int = 2,
) -> bytes:
    times = [event.timestamp for event in events] or [-1]
    records = b"".join(_record(event, index * offset_step, times[0]) for index, event in enumerate(events))
    if attributes & _CODEC == GZIP:
        records = gzip.compress(records)
    last_delta = (len(events) - 1) * offset_step
    header = (attributes, last_delta, times[0], max(times), *(producer or Producer()), sequence, len(events))
    checked = _HEADER.pack(*header) + records
    return struct.pack(">qiibI", base_offset, len(checked) + 9, -1, magic, _crc32c(checked)) + checked


def visible_records(data: bytes, start: int, aborted: Sequence[dict[str, int]]) -> Iterator[dict[str, Any]]:
    """What a consumer at `start` would yield. Brokers are free to batch that in different ways."""
    pending = sorted((each["firstOffset"], each["producerId"]) for each in aborted)
    aborting = set()
    while len(data) >= 12 and len(data) >= (end := 12 + int.from_bytes(data[8:12])):
        base_offset, _, _, magic, checksum = struct.unpack_from(">qiibI", data)
        checked, data = data[21:end], data[end:]
        assert (magic, checksum) == (2, _crc32c(checked))
        attributes, last_delta, first_time, max_time, producer, _, _, count = _HEADER.unpack_from(checked)
        while pending and pending[0][0] <= base_offset + last_delta:
            aborting.add(pending.pop(0)[1])
        if attributes & CONTROL:
            aborting.discard(producer)
        if attributes & CONTROL or (attributes & TRANSACTIONAL and producer in aborting):
            continue
        assert attributes & _CODEC in (0, GZIP), "a codec that nobody chose"
        body = checked[_HEADER.size :]
        stream = io.BytesIO(gzip.decompress(body) if attributes & _CODEC else body)
        for _ in range(count):
            record = _read_record(stream, base_offset, first_time)
            if attributes & LOG_APPEND_TIME:
                record["timestamp"] = "the broker's" if max_time > Event.timestamp else max_time
            if record["offset"] >= start:
                yield record


def _record(event: Event, offset_delta: int, first_time: int) -> bytes:
    body = b"\0" + _varint(event.timestamp - first_time) + _varint(offset_delta)
    body += _sized(event.key) + _sized(event.value) + _varint(len(event.headers))
    body += b"".join(_sized(key) + _sized(value) for key, value in event.headers)
    return _sized(body)


def _read_record(stream: io.BytesIO, base_offset: int, first_time: int) -> dict[str, Any]:
    def text() -> str | None:
        size = _read_varint(stream)
        return None if size < 0 else stream.read(size).decode("latin-1")

    _read_varint(stream)
    stream.read(1)
    return {
        "timestamp": first_time + _read_varint(stream),
        "offset": base_offset + _read_varint(stream),
        "key": text(),
        "value": text(),
        "headers": [[text(), text()] for _ in range(_read_varint(stream))],
    }


def _sized(data: bytes | None) -> bytes:
    return _varint(-1) if data is None else _varint(len(data)) + data


def _varint(number: int) -> bytes:
    rest, encoded = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def _read_varint(stream: io.BytesIO) -> int:
    number = shift = 0
    while True:
        [byte] = stream.read(1)
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1)


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF
