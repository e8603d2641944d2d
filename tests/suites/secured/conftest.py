import pytest

from harness.secured import SecuredStoa, password


@pytest.fixture
def broker(tmp_path):
    """It has the topic `orders` with two events, expanded into `shop.orders`, and the topic `private`."""
    broker = SecuredStoa(tmp_path)
    broker.open_postgres_port()
    broker.start()
    try:
        broker.create_first_admin()
        for topic in ["orders", "private"]:
            broker.cli("topic", "create", topic, "--partitions", "2")
            broker.cli("expansion", "create", topic, "--into", f"shop.{topic}", "--columns", "id INT")
            broker.cli("produce", topic, "--partition", "0", stdin='{"id": 1}\n{"id": 2}\n')
        broker.create_user("ana", "read --topic orders")
        yield broker
        assert broker.running
    finally:
        broker.kill()
    log = broker.log.read_text()
    assert "panicked at" not in log
    assert password("") not in log
