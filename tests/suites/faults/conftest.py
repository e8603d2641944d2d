import pytest

from harness.broker import Stoa


@pytest.fixture
def broker(tmp_path):
    """Not yet started, so that a test can set the scene."""
    broker = Stoa(tmp_path)
    yield broker
    broker.kill()
    assert "panicked at" not in broker.log.read_text(errors="replace")
