import pytest

from harness.records import Record


@pytest.fixture
def topic_columns():
    return [
        "key",
        "value",
        "timestamp_broker",
        "timestamp_producer",
        "headers",
        "external_offset",
        "compaction_process_seq_num",
        "extra_metadata",
        "_partition",
        "_offset",
    ]


@pytest.fixture
def topic(cluster):
    """A topic with a partition on each shard, whose events have just been acknowledged."""
    topic = cluster.create_topic(2)
    records = [
        Record(0, "a", "zero", (("h", "1"), ("h", "2"))),
        Record(0, None, "one"),
        Record(0, "", ""),
        Record(1, "b", None),
    ]
    cluster.produce(topic, records)
    return topic
