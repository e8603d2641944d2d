import pytest

from harness.broker import Kafka, Stoa
from harness.cluster import Cluster


@pytest.fixture
def start_source(tmp_path):
    """Starts a broker of the given class, beside the test's own."""
    started = []

    def start(kind, *arguments):
        (directory := tmp_path / "source").mkdir()
        started.append(source := kind(directory, *arguments))
        source.log = tmp_path / "source.log"
        source.start()
        return source

    yield start
    for source in started:
        source.kill()


@pytest.fixture(params=[Stoa, pytest.param(Kafka, marks=pytest.mark.long)])
def source(request, start_source):
    if request.param is Stoa:
        return start_source(Stoa, 3)
    return start_source(Kafka)


@pytest.fixture
def origin(source):
    return Cluster(source.bootstrap)
