import pytest

from harness.broker import Stoa
from harness.postgres import postgres
from harness.twins import Database, Twins


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    """The tests share it. Those that change something have a schema of their own, or take a new server."""
    broker = Stoa(tmp_path_factory.mktemp("postgres"))
    broker.open_postgres_port()
    broker.start()
    yield broker
    survived = broker.running
    broker.kill()
    assert survived
    assert "panicked at" not in broker.log.read_text(errors="replace")


@pytest.fixture(scope="package")
def twins(broker):
    with postgres() as real:
        real.execute('CREATE DATABASE "default"')
        real.execute("ALTER DATABASE \"default\" SET timezone = 'UTC'")
        twins = Twins(Database(broker.postgres_port), Database(real.info.port))
        twins.fill()
        twins.run("CREATE SCHEMA scratch")
        yield twins


@pytest.fixture
def stoa(twins):
    return twins.stoa


@pytest.fixture
def same(twins):
    """Asserts that something done to each database gives one result, and returns that."""

    def check(action):
        expected = action(twins.postgres)
        assert action(twins.stoa) == expected
        return expected

    return check


@pytest.fixture
def table(request):
    """A name that no other test has."""
    return (
        "scratch."
        + "".join(letter if letter.isalnum() else "_" for letter in request.node.name[-55:]).lower()
    )
