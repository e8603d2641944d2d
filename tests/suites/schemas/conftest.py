import pytest

from harness.registry import Registry


@pytest.fixture
def registry(broker):
    """The broker has the topic `orders`."""
    broker.cli("topic", "create", "orders", "--partitions", "2")
    return Registry(broker)
