import os

import pytest

pytest.register_assert_rewrite("harness")

from harness.broker import Kafka, Stoa  # noqa: E402
from harness.cache import kafka_tool  # noqa: E402
from harness.cluster import Cluster, unique  # noqa: E402
from harness.driver import Client  # noqa: E402
from harness.process import Processes, run, tail  # noqa: E402
from harness.store import Store  # noqa: E402

TESTING_KAFKA = os.environ.get("BROKER") == "kafka"


def pytest_collection_modifyitems(config, items):
    if TESTING_KAFKA:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("stoa_only")])
        items[:] = [item for item in items if not item.get_closest_marker("stoa_only")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Adds the end of every log to a failure."""
    report = yield
    if report.failed and (directory := getattr(item, "funcargs", {}).get("tmp_path")):
        report.sections += [(str(log), tail(log, 12)) for log in sorted(directory.glob("*.log"))]
    return report


@pytest.fixture(scope="session")
def broker_type():
    return Kafka if TESTING_KAFKA else Stoa


@pytest.fixture(scope="session")
def shared_kafka(tmp_path_factory):
    kafka = Kafka(tmp_path_factory.mktemp("kafka"))
    yield kafka
    kafka.kill()


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    yield store
    store.kill()


@pytest.fixture
def broker(request, tmp_path):
    """A new Stoa. Kafka is too slow to start for each test, so tests share one."""
    broker = request.getfixturevalue("shared_kafka") if TESTING_KAFKA else Stoa(tmp_path)
    if not broker.running:
        broker.start()
    yield broker
    survived = broker.running
    if not TESTING_KAFKA:
        broker.kill()
    assert survived, f"the broker died:\n{tail(broker.log)}"
    assert "panicked at" not in broker.log.read_text(errors="replace")


@pytest.fixture
def processes(broker, tmp_path):
    processes = Processes(tmp_path)
    yield processes
    processes.kill_all()


@pytest.fixture
def cluster(broker):
    return Cluster(broker.bootstrap)


@pytest.fixture
def group():
    return unique("g")


@pytest.fixture
def client(request, broker, processes):
    """The library that the test's `client` parameter names."""
    return Client(request.param, broker.bootstrap, processes)


@pytest.fixture
def tool(broker):
    """Runs one of Kafka's command-line tools, and returns what it printed."""

    def run_tool(name, arguments, stdin=""):
        done = run([*kafka_tool(name), "--bootstrap-server", broker.bootstrap, *arguments.split()], stdin)
        # Several tools report a failure and still exit with 0.
        assert "Exception" not in done.stdout, done.stdout
        assert "Error:" not in done.stdout, done.stdout
        return done.stdout

    return run_tool
