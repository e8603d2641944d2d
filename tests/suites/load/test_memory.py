"""`--memory` is a promise. These need root, for a cgroup, and want an optimised build."""

import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from urllib.parse import urlsplit

import pytest

from harness import raw
from harness.broker import Stoa
from harness.cgroup import cgroup
from harness.largest import LOADS, MIB, Largest
from harness.store import environment
from harness.widest import wide_requests

pytestmark = [pytest.mark.stoa_only, pytest.mark.long, pytest.mark.timeout(3000)]

OVERHEAD = 128 * MIB


@pytest.fixture
def broker(tmp_path):
    broker = Stoa(tmp_path, shards=1)
    yield broker
    broker.kill()


def assert_within(broker, memory):
    peak = broker.status("VmHWM") << 10
    print(f"peak {peak // MIB} MiB with --memory {memory // MIB} MiB")
    assert peak <= memory + OVERHEAD


@pytest.mark.parametrize("memory", [64 * MIB, 1024 * MIB])
@pytest.mark.parametrize("load", LOADS)
def test_whatever_is_accepted_is_sealed_and_served_within_the_memory(broker, load, memory):
    broker.flags = ["--memory", str(memory)]
    broker.start()
    load(Largest(broker, memory))
    assert_within(broker, memory)
    broker.crash_and_restart()
    assert_within(broker, memory)


@pytest.mark.parametrize(
    ("shards", "mode"), [(1, None), (2, None), (2, "--replicate-to"), (2, "--cluster")], ids=str
)
def test_default_flags_fit_a_cgroup_of_512_mib_under_every_load_at_once(broker, store, shards, mode):
    broker = Stoa(broker.data.parent, shards)
    broker.flags = [mode, store.new_url(), "--local-size", "64MiB"] if mode else []
    with cgroup("memory", 512 * MIB) as confined, ExitStack() as stack:
        stack.callback(broker.kill)
        broker.launcher = [*confined, *environment(store.port)]
        broker.start()
        assert 'has its default memory="320.0 MiB"' in broker.log.read_text()
        with ThreadPoolExecutor(len(LOADS)) as threads:
            list(threads.map(lambda load: load(Largest(broker, 320 * MIB)), LOADS))
        assert_within(broker, 320 * MIB)


def test_consumers_of_the_largest_events_take_turns(broker):
    broker.flags = ["--memory", "256MiB"]
    broker.start()
    largest = Largest(broker, 256 * MIB)
    topic = largest.topic()
    assert not largest.send(topic, [bytes(largest.event_bytes)])
    largest.maintain(topic)
    with ThreadPoolExecutor(40) as threads:
        assert set(threads.map(largest.read, [topic] * 40)) == {(1, largest.event_bytes)}
    assert_within(broker, 256 * MIB)


def test_a_request_that_needs_all_the_memory_for_requests_is_not_starved_by_smaller_ones(broker):
    broker.flags = ["--memory", "64MiB"]
    broker.start()

    def ask(size):
        with socket.create_connection(("127.0.0.1", broker.port), timeout=60) as connection:
            connection.sendall(raw.request(18, 0, bytes(size)))
            return struct.unpack_from(">h", raw.receive(connection), 4)[0]

    with ThreadPoolExecutor(9) as threads:
        large = threads.submit(lambda: [ask(8 * MIB - 100) for _ in range(10)])

        def crowd():
            while not large.done():
                assert ask(MIB) == 0

        for each in [threads.submit(crowd) for _ in range(8)]:
            each.result()
        assert large.result() == [0] * 10


@pytest.mark.parametrize("memory", [64 * MIB, 256 * MIB])
def test_many_of_the_widest_requests_at_once_stay_within_the_memory(broker, memory):
    broker.flags = ["--memory", str(memory)]
    broker.start()
    broker.cli("topic", "create", "wide", "--partitions", "20000")
    fetch = next(each for each in wide_requests(memory // 1024 - 1000) if each[0] == "Fetch")
    others = [each for each in wide_requests(min(memory // 512, 500_000) - 1000) if each[0] != "Fetch"]
    for label, api, version, body in [fetch, *others]:
        if len(body) < memory // 8 and label != "CreateTopics":
            with ThreadPoolExecutor(4) as threads:
                assert all(threads.map(partial(raw.call, broker.port, api, version), [body] * 4))
            print(label, end=": ")
            assert_within(broker, memory)


def test_a_fetch_that_is_too_wide_for_the_memory_is_refused(broker):
    broker.flags = ["--memory", "64MiB"]
    broker.start()
    _, api, version, body = next(each for each in wide_requests(66_000) if each[0] == "Fetch")
    with socket.create_connection(("127.0.0.1", broker.port), timeout=60) as connection:
        connection.sendall(raw.request(api, version, body))
        assert connection.recv(4) == b""
    assert "all that --memory has room for" in broker.log.read_text()


def test_a_client_that_does_not_read_its_large_answer_keeps_no_producer_waiting(broker):
    broker.flags = ["--memory", "256MiB"]
    broker.start()
    largest = Largest(broker, 256 * MIB)
    topic = largest.topic()
    assert not largest.send(topic, [b"x" * largest.event_bytes])
    head = f"POST /api/v1/topics/{topic}/read HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(broker.url).port)) as reader:
        reader.sendall(head.encode() + b"Content-Type: application/json\r\n\r\n{}")
        assert reader.recv(12) == b"HTTP/1.1 200"
        # It needs all the working memory, and the reader takes just enough to stay connected.
        with ThreadPoolExecutor(1) as threads:
            producing, taken = threads.submit(largest.largest_events_expanded), 0
            while not producing.done():
                taken += len(reader.recv(4096))
                time.sleep(0.1)
            producing.result()
        assert taken < largest.event_bytes
