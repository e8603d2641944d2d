import pytest

from harness import iceberg


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def catalog(broker):
    iceberg.enable(broker)
    return iceberg.catalog(broker)
