"""Two hundred crashes under a mixed load."""

import random
import time

import pytest

from harness.mixed_load import FLAGS, MixedLoad
from harness.waiting import wait_for

pytestmark = [pytest.mark.stoa_only, pytest.mark.long, pytest.mark.timeout(1200)]


def test_nothing_acknowledged_is_lost(broker, processes):
    broker.flags = FLAGS
    broker.start()
    load = MixedLoad(broker, processes)
    try:
        for _ in range(200):
            before = len(load.ledger.acknowledged)
            wait_for("an acknowledgement", lambda before=before: len(load.ledger.acknowledged) > before)
            time.sleep(random.uniform(0, 0.6))
            broker.crash_and_restart()
        load.finish()
    finally:
        load.stop()
    assert "does not verify" not in broker.log.read_text()
