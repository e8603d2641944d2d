"""One client of the workload: `worker.py write|read BOOTSTRAP TOPIC NAME`. It stops when its input closes.

It can be killed at any moment, so it prints what it is about to do before it does it.
"""

import json
import random
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

_TIMEOUT_S = 40
_RECONNECT_SOON = {"reconnect.backoff.max.ms": 500}


def emit(event: str, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}, default=bytes.decode), flush=True)


def emit_entry(event: str, message: Message) -> None:
    emit(event, entry=[message.partition(), message.offset(), message.value()])


def write(bootstrap: str, topic: str, name: str, working: Callable[[], bool]) -> None:
    while working():
        try:
            producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": name, **_RECONNECT_SOON})
            producer.init_transactions(_TIMEOUT_S)
            producer.list_topics(topic, _TIMEOUT_S)
            while working():
                transact(producer, topic)
                time.sleep(random.uniform(0, 0.02))
        except KafkaException as error:
            print(f"starting again after {error}", file=sys.stderr)


def transact(producer: Producer, topic: str) -> None:
    def delivered(error: KafkaError | None, message: Message) -> None:
        # An acknowledgement of a retry can come without an offset.
        if error is None and (offset := message.offset()) is not None and offset >= 0:
            emit_entry("acknowledged", message)

    values = [uuid.uuid4().hex for _ in range(random.randint(1, 6))]
    emit("begin", values=values)
    producer.begin_transaction()
    for value in values:
        producer.produce(topic, key=value, value=value, on_delivery=delivered)
    if random.random() < 0.8:
        emit("outcome", outcome="unknown")
        try:
            producer.commit_transaction(_TIMEOUT_S)
        except KafkaException as error:
            if not error.args[0].txn_requires_abort():
                raise
        else:
            emit("outcome", outcome="committed")
            return
    else:
        # Otherwise the records would be dropped before they were sent.
        producer.flush(_TIMEOUT_S)
    producer.abort_transaction(_TIMEOUT_S)
    emit("outcome", outcome="aborted")


def read(bootstrap: str, topic: str, name: str, working: Callable[[], bool]) -> None:
    settings = {
        "bootstrap.servers": bootstrap,
        "group.id": topic,
        "group.instance.id": name,
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        "auto.commit.interval.ms": 200,
        # An offset is stored only once its record is in the history.
        "enable.auto.offset.store": False,
    }
    consumer = Consumer({**settings, **_RECONNECT_SOON})
    consumer.subscribe([topic], on_assign=lambda *_: emit("assigned"))
    while working():
        message = consumer.poll(0.1)
        if message is not None and message.error():
            print(message.error(), file=sys.stderr)
        elif message is not None:
            emit_entry("read", message)
            # Refused if the partition has just been taken away, and then its next owner reads this again.
            with suppress(KafkaException):
                consumer.store_offsets(message)
    consumer.close()


def main() -> None:
    role, bootstrap, topic, name = sys.argv[1:]
    reader = threading.Thread(target=sys.stdin.read, daemon=True)
    reader.start()
    {"write": write, "read": read}[role](bootstrap, topic, name, reader.is_alive)


if __name__ == "__main__":
    main()
