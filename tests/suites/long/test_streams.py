"""Kafka Streams with exactly_once_v2."""

import shutil

import pytest

from harness.broker import Stoa
from harness.streams import WORDS, WordCount

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]


def test_counts_are_exact_through_crashes_and_a_restore(broker, cluster, processes, tmp_path):
    state = tmp_path / "state"
    app = WordCount(broker, cluster, processes, state)
    # Kafka takes too long to start for more rounds.
    for _ in range(3 if isinstance(broker, Stoa) else 2):
        app.keep_busy()
        app.process.kill()
        app.start()
        app.keep_busy()
        broker.crash_and_restart()
    app.expect_exact_counts()

    app.process.finish()
    shutil.rmtree(state)
    changelog = f"{app.name}-counts-changelog"
    if isinstance(broker, Stoa):
        broker.maintain(changelog)
        assert sorted(message.key().decode() for message in cluster.read(changelog)) == sorted(WORDS)
    survivors = len(cluster.read(changelog))

    app.start()
    app.write(WORDS)
    app.expect_exact_counts()
    assert sum(event["count"] for event in app.process.events("restored")) == survivors
