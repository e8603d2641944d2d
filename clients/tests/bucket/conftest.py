import pytest

from harness.nodes import Nodes
from harness.process import Processes
from harness.store import Store


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    yield store
    store.kill()


@pytest.fixture
def nodes(store, tmp_path):
    nodes = Nodes(tmp_path, store)
    yield nodes
    nodes.close()


@pytest.fixture
def processes(tmp_path):
    processes = Processes(tmp_path)
    yield processes
    processes.kill_all()
