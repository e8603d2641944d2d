"""Measures a mirror beside MirrorMaker 2, in turns, from one Apache Kafka. It needs a release build."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from harness.broker import Broker, Kafka, Stoa
from harness.cluster import Cluster
from harness.mirror import Mirror, mirror_maker
from harness.process import Processes
from harness.waiting import wait_for

PARTITIONS = 8
TURNS = 3
# The events, the bytes of each, and the codec.
CASES = [(1_500_000, 1024, "none"), (4_000_000, 200, "lz4")]
# MirrorMaker's producer has small batches by default.
TUNED = {"tasks.max": 2, "b.producer.batch.size": 1 << 19, "b.producer.linger.ms": 20}


def at_full_speed(command: list[str]) -> list[str]:
    """Without the options that make a JVM start quickly and run slowly."""
    return [part.replace("-Xmx512m", "-Xmx1g") for part in command if not part.startswith("-XX:")]


class FastKafka(Kafka):
    def _command(self) -> list[str]:
        return at_full_speed(super()._command())


def fill(source: Broker, events: int, size: int, codec: str) -> str:
    cluster = Cluster(source.bootstrap)
    topic, producer = (
        cluster.create_topic(PARTITIONS),
        Producer(cluster.settings | {"compression.type": codec}),
    )
    words = [random.randbytes(4).hex() for _ in range(2000)]
    values = [" ".join(random.choices(words, k=size // 8))[:size] for _ in range(10_000)]
    for number in range(events):
        producer.produce(topic, values[number % len(values)], partition=number % PARTITIONS)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
    return topic


def events_a_second(target: Broker, topic: str, events: int, begin: Callable[[], object]) -> float:
    """The clock starts when the first event has arrived, so that no start-up counts."""
    consumer = Consumer({"bootstrap.servers": target.bootstrap, "group.id": "watcher", "log_level": 0})

    def copied() -> int:
        time.sleep(0.05)
        try:
            ends = [consumer.get_watermark_offsets(TopicPartition(topic, n), 30) for n in range(PARTITIONS)]
        except KafkaException:
            return 0
        return sum(end for _, end in ends)

    begin()
    wait_for("the topic", lambda: topic in consumer.list_topics().topics, 300)
    first, began = wait_for("the first event", copied, 300), time.perf_counter()
    wait_for("the copy", lambda: copied() == events, 900)
    rate = (events - first) / (time.perf_counter() - began)
    consumer.close()
    return rate


def copy_once(source: Broker, topic: str, events: int, settings: dict[str, object] | None) -> float:
    """With MirrorMaker if it has `settings`. Both write to a new Stoa."""
    with tempfile.TemporaryDirectory() as name:
        target, processes = Stoa(Path(name), shards=1), Processes(Path(name))

        def begin() -> object:
            if settings is None:
                return Mirror(target, source.bootstrap, "--topics", topic)
            command = mirror_maker(source, target, Path(name), {"topics": topic, **settings})
            return processes.start("mirror-maker", at_full_speed(command))

        target.start()
        try:
            return events_a_second(target, topic, events, begin)
        finally:
            processes.kill_all()
            target.kill()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        source = FastKafka(Path(name))
        source.start()
        try:
            for events, size, codec in CASES:
                topic = fill(source, events, size, codec)
                tuned: dict[str, object] = {**TUNED, "b.producer.compression.type": codec}
                turns = [
                    [copy_once(source, topic, events, way) for way in (None, tuned)] for _ in range(TURNS)
                ]
                ours, theirs = (statistics.median(rates) for rates in zip(*turns, strict=True))
                print(f"{size} bytes, {codec}: {ours:,.0f} events/s, MirrorMaker {theirs:,.0f}", end=" ")
                print(f"({ours / theirs:.1f} times), of {[[round(rate) for rate in turn] for turn in turns]}")
        finally:
            source.kill()


if __name__ == "__main__":
    main()
