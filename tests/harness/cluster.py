"""What a test sets up and looks at, when the client that does so is not its subject."""

import uuid
from collections.abc import Mapping, Sequence

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConsumerGroupDescription,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from harness.records import Record
from harness.waiting import PATIENCE_S, wait_for


def unique(prefix: str) -> str:
    """A name that no other test uses, and that SQL takes without quotes."""
    return f"{prefix}_{uuid.uuid4().hex[:8]}"


class Cluster:
    """Each call connects afresh, so that none is held up by a back-off after the broker's restart."""

    def __init__(self, bootstrap: str) -> None:
        self.settings: dict[str, str | int | float | bool] = {"bootstrap.servers": bootstrap, "log_level": 4}

    def create_topic(
        self, partitions: int, config: Mapping[str, str] | None = None, prefix: str = "t"
    ) -> str:
        name = unique(prefix)
        admin = AdminClient(self.settings)
        admin.create_topics([NewTopic(name, partitions, 1, config=dict(config or {}))])[name].result()
        wait_for(f"topic {name}", lambda: name in admin.list_topics(timeout=PATIENCE_S).topics)
        return name

    def topics(self) -> set[str]:
        return set(AdminClient(self.settings).list_topics(timeout=PATIENCE_S).topics)

    def grow(self, topic: str, partitions: int) -> None:
        admin = AdminClient(self.settings)
        admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        wait_for("partitions", lambda: len(admin.list_topics(topic).topics[topic].partitions) == partitions)

    def setting(self, topic: str, name: str) -> str:
        admin = AdminClient(self.settings)
        [described] = admin.describe_configs([ConfigResource("topic", topic)]).values()
        return str(described.result()[name].value)

    def change_setting(self, topic: str, name: str, value: str) -> None:
        admin = AdminClient(self.settings)
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        admin.incremental_alter_configs([resource])[resource].result()

    def produce(self, topic: str, records: Sequence[Record]) -> None:
        send(Producer(self.settings | {"enable.idempotence": True}), topic, records)

    def transactional_producer(self, transactional_id: str, timeout_ms: int = 60_000) -> Producer:
        settings = {"transactional.id": transactional_id, "transaction.timeout.ms": timeout_ms}
        producer = Producer({**self.settings, **settings})
        producer.init_transactions(PATIENCE_S)
        return producer

    def read(self, topic: str, isolation: str = "read_committed") -> list[Message]:
        """Every record that the topic has now, by partition and offset."""
        settings = {
            "group.id": unique("reader"),
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 50,
            "isolation.level": isolation,
        }
        consumer = Consumer({**self.settings, **settings})
        try:
            unfinished = set(consumer.list_topics(topic, PATIENCE_S).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
            messages = []
            while unfinished:
                message = consumer.poll(PATIENCE_S)
                assert message is not None, f"never reached the end of partitions {unfinished}"
                if error := message.error():
                    assert error.code() == KafkaError._PARTITION_EOF, error
                    unfinished -= {message.partition()}
                else:
                    messages.append(message)
        finally:
            consumer.close()
        return sorted(messages, key=lambda message: (message.partition(), message.offset()))

    def records(self, topic: str, isolation: str = "read_committed") -> list[Record]:
        return [
            Record(message.partition() or 0, _text(message.key()), _text(message.value()))
            for message in self.read(topic, isolation)
        ]

    def commit(self, group: str, topic: str, offset: int) -> None:
        """For partition 0."""
        consumer = Consumer(self.settings | {"group.id": group})
        consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)
        consumer.close()

    def committed(self, group: str) -> dict[int, int]:
        """The offsets of a group that reads one topic."""
        admin = AdminClient(self.settings)
        found = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group].result()
        return {each.partition: each.offset for each in found.topic_partitions}

    def delete_records(self, topic: str, before: int) -> None:
        """Of partition 0."""
        admin = AdminClient(self.settings)
        for deletion in admin.delete_records([TopicPartition(topic, 0, before)]).values():
            deletion.result()

    def describe_group(self, group: str) -> ConsumerGroupDescription:
        admin = AdminClient(self.settings)
        description: ConsumerGroupDescription = admin.describe_consumer_groups([group])[group].result()
        return description


def send(producer: Producer, topic: str, records: Sequence[Record]) -> None:
    """Returns once every record is acknowledged."""
    outcomes: list[KafkaError | None] = []
    # Without this, librdkafka can take a second to look the topic up.
    producer.list_topics(topic, PATIENCE_S)
    for record in records:
        producer.produce(
            topic,
            key=record.key,
            value=record.value,
            partition=record.partition,
            headers=list(record.headers),
            on_delivery=lambda error, _: outcomes.append(error),
        )
    producer.flush(PATIENCE_S)
    assert outcomes == [None] * len(records), outcomes


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode()
