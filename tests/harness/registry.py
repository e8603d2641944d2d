"""A broker's schema registry, as confluent-kafka and as plain HTTP reach it."""

import json
import urllib.error
import urllib.request
from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import MessageField, SerializationContext

from harness.broker import Stoa, http
from harness.waiting import PATIENCE_S

CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"

# One of confluent-kafka's serializers or deserializers.
Converter = Callable[[Any, SerializationContext], Any]


def record(*fields: dict[str, Any], name: str = "Order") -> str:
    """An Avro schema."""
    return json.dumps({"type": "record", "name": name, "namespace": "shop", "fields": fields})


class Registry:
    def __init__(self, broker: Stoa, path: str = "/registry") -> None:
        self.broker, self.url = broker, broker.url + path

    def client(self) -> SchemaRegistryClient:
        """A new one, which has nothing in its cache."""
        return SchemaRegistryClient({"url": self.url})

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """The answer, or its error code."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"content-type": CONTENT_TYPE}, method=method)
        try:
            answer = http.open(request)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        assert answer.headers["content-type"] == CONTENT_TYPE
        content = json.load(answer)
        if answer.status == 200:
            return content
        assert str(content["error_code"]).startswith(str(answer.status))
        assert content["message"]
        return f"error {content['error_code']}"

    def produce(self, topic: str, serialize: Converter, values: Sequence[Any]) -> None:
        """Sends them to partition 0, and waits."""
        producer = Producer({"bootstrap.servers": self.broker.bootstrap})
        errors: list[KafkaError | None] = []
        for value in values:
            headers: list[tuple[str, str | bytes | None]] = []
            encoded = serialize(value, SerializationContext(topic, MessageField.VALUE, headers))
            producer.produce(
                topic,
                encoded,
                partition=0,
                headers=headers,
                on_delivery=lambda error, _: errors.append(error),
            )
        producer.flush(PATIENCE_S)
        assert errors == [None] * len(values)

    def consume(self, topic: str, deserialize: Converter, count: int) -> list[Any]:
        """The first values of partition 0."""
        consumer = Consumer({"bootstrap.servers": self.broker.bootstrap, "group.id": "reader"})
        consumer.assign([TopicPartition(topic, 0, 0)])
        messages: list[Message] = consumer.consume(count, PATIENCE_S)
        consumer.close()
        return [
            deserialize(each.value(), SerializationContext(topic, MessageField.VALUE, each.headers()))
            for each in messages
        ]
