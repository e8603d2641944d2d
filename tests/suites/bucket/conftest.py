import pytest

from harness.nodes import Nodes
from harness.process import Processes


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
