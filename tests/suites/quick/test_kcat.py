"""kcat, which also stands for the older librdkafka that distributions ship."""

import json
import re

import pytest

from harness.broker import Stoa
from harness.cluster import send, unique
from harness.process import run
from harness.records import numbered
from harness.waiting import settles


@pytest.fixture
def kcat(broker):
    return lambda arguments, stdin="": run(["kcat", "-b", broker.bootstrap, *arguments.split()], stdin)


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_each_codec_is_used_and_read_back(codec, kcat, broker, cluster):
    topic = cluster.create_topic(1)
    lines = "".join(f"{number}:{'compressible ' * 20}\n" for number in range(200))
    log = kcat(f"-P -t {topic} -K : -z {codec} -d msg", lines).stderr

    # librdkafka falls back to no compression, in silence, if it dislikes the advertised versions.
    sent = re.findall(r"Produce MessageSet with .*, (\w+)\)", log)
    assert set(sent) == {"uncompressed" if codec == "none" else codec}
    assert kcat(f"-C -t {topic} -K : -e").stdout == lines
    if isinstance(broker, Stoa):
        broker.maintain(topic)
        assert kcat(f"-C -t {topic} -K : -e").stdout == lines


def test_metadata_and_offset_queries(kcat, cluster):
    topic = cluster.create_topic(3)
    cluster.produce(topic, numbered("r"))
    metadata = json.loads(kcat(f"-L -J -t {topic}").stdout)
    partitions = metadata["topics"][0]["partitions"]
    assert [each["partition"] for each in partitions] == [0, 1, 2]
    assert {each["leader"] for each in partitions} == {each["id"] for each in metadata["brokers"]}
    assert kcat(f"-Q -t {topic}:0:-1").stdout.strip() == f"{topic} [0] offset 3"
    assert kcat(f"-C -t {topic} -p 0 -o -1 -e").stdout == "r-0-2\n"


def test_a_group_resumes_from_its_commit(kcat, cluster, group):
    topic = cluster.create_topic(2)
    for label in "first", "second":
        records = numbered(label, partitions=2)
        cluster.produce(topic, records)
        read = kcat(f"-G {group} -X auto.offset.reset=earliest -e {topic}").stdout
        assert sorted(read.split()) == [record.value for record in records]


def test_two_members_share_the_partitions(broker, cluster, processes, group):
    topic = cluster.create_topic(4)

    def join():
        return processes.start("kcat", ["kcat", "-b", broker.bootstrap, "-u", "-G", group, topic])

    def held(member):
        changes = re.findall(r"rebalanced .*: (assigned|revoked): (.*)", member.log.read_text())
        return re.findall(r"\[(\d)]", changes[-1][1]) if changes and changes[-1][0] == "assigned" else []

    first = join()
    settles(lambda: held(first), list("0123"))
    second = join()
    settles(lambda: sorted([held(first), held(second)]), [list("01"), list("23")])
    second.terminate()
    settles(lambda: held(first), list("0123"))


@pytest.mark.parametrize("ending", ["commit", "abort"])
def test_it_reaches_the_end_of_a_log_that_ends_in_a_marker(ending, kcat, broker, cluster):
    topic = cluster.create_topic(1)
    kcat(f"-P -t {topic} -X transactional.id={unique('x')}", "one\ntwo\n")
    if ending == "abort":
        producer = cluster.transactional_producer(unique("x"))
        producer.begin_transaction()
        send(producer, topic, numbered("aborted"))
        producer.abort_transaction()

    def read():
        done = kcat(f"-C -t {topic} -e")
        return done.stdout, re.findall(r"Reached end of topic .* at offset (\d+)", done.stderr)

    expected = ("one\ntwo\n", ["3" if ending == "commit" else "7"])
    settles(read, expected)
    if isinstance(broker, Stoa):
        broker.maintain(topic)
        assert read() == expected
