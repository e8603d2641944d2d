"""No statement hurts the server, its producers or other queries."""

import json
import shutil
import tempfile
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import IncompleteRead
from itertools import islice
from pathlib import Path

import pytest

from harness import hostile
from harness.broker import Stoa, http
from harness.cgroup import cgroup
from harness.ledger import Ledger
from harness.nodes import Nodes
from harness.waiting import settles

pytestmark = pytest.mark.stoa_only

MIB = 1 << 20
TIMEOUT_S = 2
FLAGS = ["--query-timeout", str(TIMEOUT_S), "--spill-size", "256MiB"]


@pytest.fixture
def broker(tmp_path):
    broker = Stoa(tmp_path)
    yield broker
    broker.kill()


def ask(broker, statement):
    """Returns the error, if there is one."""
    body = json.dumps({"query": statement, "format": "arrow"}).encode()
    request = urllib.request.Request(f"{broker.url}/api/v1/sql", body, {"Content-Type": "application/json"})
    try:
        with http.open(request, timeout=60) as answer:
            while answer.read(MIB):
                pass
    except urllib.error.HTTPError as refusal:
        return json.load(refusal)["error"]
    except (IncompleteRead, ConnectionResetError):
        return "the answer broke off"
    return None


def memory_bytes(broker):
    """Of the server, and what its workers do not share with it."""
    total = broker.status("VmRSS")
    for children in Path(f"/proc/{broker.pid}/task").glob("*/children"):
        with suppress(OSError, IndexError):
            for child in children.read_text().split():
                total += int(Path(f"/proc/{child}/status").read_text().split("RssAnon:")[1].split()[0])
    return total << 10


def patiently(work):
    """On a busy machine, an honest statement can pass the short timeout too."""
    for _ in range(20):
        try:
            return work()
        except AssertionError as error:
            if "--query-timeout" not in str(error):
                raise
    return work()


def storm(broker, seed, count, senders=3):
    """Sends hostile statements beside a producer and short queries. Returns the worst of each figure."""
    patiently(lambda: broker.sql(f"CREATE TABLE t AS {hostile.TABLE}"))
    patiently(lambda: broker.sql("CREATE TABLE sink (n BIGINT, pad VARCHAR)"))
    ledger, calm, worst = Ledger(broker), threading.Event(), {}
    ledger.write()

    def timed(name, work):
        began = time.monotonic()
        result = work()
        worst[name] = max(worst.get(name, 0), time.monotonic() - began)
        return result

    def produce():
        assert timed("produce_s", lambda: ledger.write(2)) == 2

    def select_one():
        error = timed("select_s", lambda: ask(broker, "SELECT 1"))
        assert error is None or "--query-timeout" in error

    def weigh():
        worst["bytes"] = max(worst.get("bytes", 0), memory_bytes(broker))

    def repeat(turn):
        while not calm.wait(0.02):
            turn()

    def send(statement):
        error = timed("statement_s", lambda: ask(broker, statement)) or ""
        assert not any(sign in error for sign in ["datafusion.", "DataFusion", "Field {", "Some("]), error

    with ThreadPoolExecutor() as watchers, ThreadPoolExecutor(senders) as threads:
        watches = [watchers.submit(repeat, turn) for turn in [produce, select_one, weigh]]
        try:
            list(threads.map(send, islice(hostile.statements(seed), count)))
        finally:
            calm.set()
        for watch in watches:
            watch.result()
    settles(lambda: json.loads(broker.cli("query", "list", "--json")), [])
    patiently(ledger.check)
    assert "panicked at" not in broker.log.read_text(errors="replace")
    print(worst)
    return worst


def assert_bounded(worst, memory):
    assert worst["bytes"] <= memory + 128 * MIB
    assert worst["statement_s"] <= TIMEOUT_S + 1
    assert max(worst["select_s"], worst["produce_s"]) <= 1


def test_hostile_statements_end_and_the_server_goes_on(broker):
    broker.flags = [*FLAGS, "--memory", "512MiB"]
    broker.start()
    assert storm(broker, seed=1, count=40)["bytes"] <= (512 + 128) * MIB


# The rest watch the clock, so they want an optimised build and a quiet machine.


@pytest.mark.long
def test_hostile_statements_keep_nobody_waiting(broker):
    broker.flags = [*FLAGS, "--memory", "1GiB"]
    broker.start()
    assert_bounded(storm(broker, seed=2, count=1000, senders=8), 1024 * MIB)


@pytest.mark.long
def test_hostile_statements_fit_a_container_of_512_mib_as_an_ordinary_user(broker):
    with cgroup("memory", 512 * MIB) as confined, tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        stack.callback(broker.kill)
        shutil.chown(home, 65534)
        broker.binary, broker.data = shutil.copy(broker.binary, home), Path(home) / "data"
        broker.launcher = [*confined, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        broker.flags = FLAGS
        broker.start()
        assert_bounded(storm(broker, seed=3, count=300), 320 * MIB)
        assert "signal: 9" not in broker.log.read_text()


@pytest.mark.long
def test_hostile_statements_do_not_hurt_a_cluster(store, tmp_path):
    with ExitStack() as stack:
        nodes = Nodes(tmp_path, store)
        stack.callback(nodes.close)
        members = [nodes.add([*FLAGS, "--memory", "512MiB"]) for _ in range(2)]
        nodes.await_balance(*members)
        worst = storm(members[0], seed=4, count=200)
        assert worst["bytes"] <= (512 + 128) * MIB
        assert worst["statement_s"] <= TIMEOUT_S + 1
        assert members[1].sql("SELECT count(*) AS n FROM t") == [{"n": 20000}]


@pytest.mark.long
@pytest.mark.timeout(3000)
def test_a_table_of_ten_times_the_share_is_sorted_and_copied(tmp_path):
    broker, rows = Stoa(tmp_path, shards=1), 7_000_000
    with ExitStack() as stack:
        stack.callback(broker.kill)
        broker.start()
        # With 384 bytes in a row, that is ten times 256 MiB.
        broker.sql(f"CREATE TABLE t AS {hostile.TABLE.replace('20000', str(rows)).replace(', 3)', ', 12)')}")
        broker.sql("CREATE TABLE sorted AS SELECT row_number() OVER (ORDER BY pad) AS place, * FROM t")
        broker.sql("INSERT INTO t SELECT n, pad FROM sorted ORDER BY pad DESC")
        steps = "SELECT pad, lag(pad) OVER (ORDER BY place) AS before FROM sorted"
        assert broker.sql(f"SELECT count_if(before < pad) AS n FROM ({steps})") == [{"n": rows - 1}]
        totals = broker.sql("SELECT sum(n) AS n, sum(length(pad)) AS bytes FROM t")
        assert totals == [{"n": rows * (rows + 1), "bytes": 2 * 384 * rows}]
        for query, expected in [
            ("SELECT count(DISTINCT pad) + count(DISTINCT n) AS n FROM sorted", 2 * rows),
            ("SELECT place AS n FROM sorted ORDER BY pad LIMIT 1 OFFSET 5000000", 5_000_001),
        ]:
            assert broker.sql(query) == [{"n": expected}]
        assert broker.status("VmHWM") << 10 <= (1024 + 128) * MIB
