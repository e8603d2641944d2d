"""The driver of confluent-kafka for Python. The commands are described in harness/driver.py."""

import json
import sys
import threading
from collections.abc import Callable
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

Json = dict[str, Any]


def emit(event: str, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}, default=bytes.decode), flush=True)


def produce(job: Json, settings: Json) -> None:
    def delivered(error: KafkaError | None, _message: Message) -> None:
        if error:
            raise KafkaException(error)

    transactional = "transactional_id" in job
    if transactional:
        settings["transactional.id"] = job["transactional_id"]
    producer = Producer(settings)
    if transactional:
        producer.init_transactions()
    for batch in map(json.loads, sys.stdin):
        if transactional:
            producer.begin_transaction()
        for record in batch["records"]:
            record["headers"] = [tuple(header) for header in record["headers"]]
            producer.produce(job["topic"], on_delivery=delivered, **record)
        producer.flush()
        if transactional and batch["commit"]:
            producer.commit_transaction()
        elif transactional:
            producer.abort_transaction()
        emit("produced", count=len(batch["records"]))


def consume(job: Json, settings: Json) -> None:
    def reporter(event: str) -> Callable[[Consumer, list[TopicPartition]], None]:
        return lambda _, changed: emit(event, partitions=[each.partition for each in changed])

    # librdkafka reads committed records only by default.
    settings |= {
        "group.id": job["group"],
        "auto.offset.reset": "earliest",
        "enable.partition.eof": job["report_end"],
    }
    consumer = Consumer(settings)
    consumer.subscribe([job["topic"]], on_assign=reporter("assigned"), on_revoke=reporter("revoked"))
    reader = threading.Thread(target=sys.stdin.read, daemon=True)
    reader.start()
    while reader.is_alive():
        if (message := consumer.poll(0.1)) is not None:
            report(message)
    consumer.close()


def report(message: Message) -> None:
    place = {"partition": message.partition(), "offset": message.offset()}
    error = message.error()
    if error is None:
        headers = message.headers() or []
        emit("record", key=message.key(), value=message.value(), headers=headers, **place)
    elif error.code() == KafkaError._PARTITION_EOF:
        emit("end", **place)
    else:
        raise KafkaException(error)


def admin(_job: Json, settings: Json) -> None:
    client = AdminClient(settings)
    for step in map(json.loads, sys.stdin):
        emit("done", result=perform(client, step))


def perform(client: AdminClient, step: Json) -> object:
    name = step["name"]
    match step["do"]:
        case "create_topic":
            return client.create_topics([NewTopic(name, step["partitions"], 1)])[name].result()
        case "delete_topic":
            return client.delete_topics([name])[name].result()
        case "list_topics":
            return list(client.list_topics().topics)
        case "count_partitions":
            return len(client.list_topics().topics[name].partitions)
        case "set_config":
            entry = ConfigEntry(step["key"], step["value"], incremental_operation=AlterConfigOpType.SET)
            resource = ConfigResource(ResourceType.TOPIC, name, incremental_configs=[entry])
            return client.incremental_alter_configs([resource])[resource].result()
        case "get_config":
            resource = ConfigResource(ResourceType.TOPIC, name)
            return client.describe_configs([resource])[resource].result()[step["key"]].value
        case "list_groups":
            return [group.group_id for group in client.list_consumer_groups().result().valid]
        case "count_members":
            return len(client.describe_consumer_groups([name])[name].result().members)
        case "group_offsets":
            found = client.list_consumer_group_offsets([ConsumerGroupTopicPartitions(name)])
            return {each.partition: each.offset for each in found[name].result().topic_partitions}
        case "delete_group":
            return client.delete_consumer_groups([name])[name].result()
    raise ValueError(f"unknown step {step}")


def main() -> None:
    command = {"produce": produce, "consume": consume, "admin": admin}[sys.argv[1]]
    job = json.loads(sys.argv[2])
    command(job, {"bootstrap.servers": job["bootstrap"], **job["settings"]})


if __name__ == "__main__":
    main()
