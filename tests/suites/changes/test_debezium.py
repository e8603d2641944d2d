"""`--debezium`, with events that are written by hand. The long tier has the real one."""

import base64
import json
from itertools import count

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness import iceberg
from harness.registry import Registry, record

pytestmark = pytest.mark.stoa_only

UNAVAILABLE = "__debezium_unavailable_value"
AVRO_TYPES = {"int32": "int", "int64": "long", "string": "string", "bytes": "bytes"}
DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
COLUMNS = {
    "id": {"type": "int32"},
    "price": {"type": "bytes"} | DECIMAL,
    "born": {"type": "int32", "name": "io.debezium.time.Date"},
    "at": {"type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    "text": {"type": "string"},
    "blob": {"type": "bytes"},
    "numbers": {"type": "array", "items": {"type": "int32"}},
}
DECLARED = "id INT, price DECIMAL(10, 2), born DATE, at TIMESTAMP, text VARCHAR, blob BYTEA, numbers INT[]"
LEFT_OUT = {"text": UNAVAILABLE, "blob": UNAVAILABLE.encode(), "numbers": list(UNAVAILABLE.encode())}
SOURCE = {"lsn": {"type": "int64"}, "ts_ms": {"type": "int64"}}


def struct(name, fields):
    return {"type": "struct", "name": name, "fields": fields}


def connect_schema(schema):
    if schema["type"] != "struct":
        return schema
    return schema | {
        "fields": [connect_schema(kind) | {"field": name} for name, kind in schema["fields"].items()]
    }


def avro_schema(schema):
    if schema["type"] == "struct":
        fields = [
            {"name": name, "type": ["null", avro_schema(kind)], "default": None}
            for name, kind in schema["fields"].items()
        ]
        return json.loads(record(*fields, name=schema["name"]))
    if schema["type"] == "array":
        return {"type": "array", "items": avro_schema(schema["items"])}
    return {"type": AVRO_TYPES[schema["type"]]} | {
        f"connect.{key}": schema[key] for key in schema.keys() - {"type"}
    }


class Source:
    """Sends a table's changes in one of Debezium's three forms."""

    def __init__(self, broker, cluster, form):
        self.form, self.columns, self.positions, self.sent = form, dict(COLUMNS), count(1), []
        self.topic, self.registry = cluster.create_topic(2), Registry(broker)
        self.producer = Producer(cluster.settings)

    def encode(self, schema, payload, field):
        if self.form == "avro":
            serialize = AvroSerializer(self.registry.client(), json.dumps(avro_schema(schema)))
            return serialize(payload, SerializationContext(self.topic, field))
        whole = payload if self.form == "bare" else {"schema": connect_schema(schema), "payload": payload}
        return json.dumps(whole, default=lambda raw: base64.b64encode(raw).decode())

    def change(self, op, key, position=None, **after):
        position = position or next(self.positions)
        fields = {
            "after": struct("Value", self.columns),
            "source": struct("Source", SOURCE),
            "op": {"type": "string"},
        }
        row = None if op in "dt" else {"id": key} | after
        payload = {"after": row, "source": {"lsn": position, "ts_ms": position}, "op": op}
        value = self.encode(struct("Envelope", fields), payload, MessageField.VALUE)
        encoded = key and self.encode(struct("Key", {"id": COLUMNS["id"]}), {"id": key}, MessageField.KEY)
        self.send([((key or 0) % 2, encoded, each) for each in ([value, None] if op == "d" else [value])])
        return position

    def send(self, events):
        self.sent = [*self.sent, *events]
        for partition, key, value in events:
            self.producer.produce(self.topic, value, key, partition)
        assert self.producer.flush(30) == 0


@pytest.fixture(params=["envelope", "bare", "avro"])
def source(request, broker, cluster):
    source = Source(broker, cluster, request.param)
    columns = ["--columns", DECLARED] if request.param == "bare" else []
    broker.cli("expansion", "create", source.topic, "--into", "t", "--debezium", *columns)
    return source


def test_the_table_follows_every_kind_of_change(broker, source):
    def rows(columns="id, text"):
        assert broker.sql("SELECT _error FROM t WHERE _error IS NOT NULL") == []
        return [list(row.values()) for row in broker.sql(f"SELECT {columns} FROM t ORDER BY id")]

    large = {"text": "large", "blob": b"\xff\x00", "numbers": [1, 2]}
    source.change("r", 1, price=b"\xcf\xc7", born=-1, at=1_700_000_000_123_456, **large)
    source.change("c", 2, text="two", at=9223372036825200000, born=-2147472691)
    assert rows("CAST(price AS VARCHAR), born, at") == [
        ["-123.45", "1969-12-31", "2023-11-14T22:13:20.123456Z"],
        [
            None,
            "0001-01-01",
            "2262-04-11T23:47:16.854775807Z" if source.form == "bare" else "9999-12-31T23:59:59.999999Z",
        ],
    ]
    broker.maintain(source.topic)

    source.change("u", 1, born=5, **LEFT_OUT)
    # The new key is on the other shard.
    source.change("c", 4, source.change("d", 1), born=5, **LEFT_OUT)
    source.change("d", 2)
    source.columns["added"] = {"type": "string"}
    source.change("u", 4, born=6, added="new", **LEFT_OUT)
    expected = [[4, "1970-01-07", "large", "ff00", [1, 2], "new"]]
    shown = "id, born, text, encode(blob, 'hex'), numbers, added"
    assert rows(shown) == expected
    for event in source.sent[2:]:
        source.send([event])
        assert rows(shown) == expected
    broker.maintain(source.topic)
    broker.cli("expansion", "rebuild", source.topic)
    assert rows(shown) == expected

    source.change("c", 3, text="before")
    source.change("t", None)
    source.change("c", 5, text="after")
    source.send(source.sent[-3:-1])
    for _ in range(2):
        assert rows() == [[5, "after"]]
        broker.maintain(source.topic)


@pytest.mark.parametrize("source", ["envelope"], indirect=True)
def test_an_iceberg_reader_never_misses_a_row_or_a_value_that_was_left_out(broker, source, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    iceberg.enable(broker)
    source.change("c", 1, text="large")
    for key in range(1, 5):
        source.change("u", key, born=key, **LEFT_OUT)
        source.change("c", key + 1, source.change("d", key), born=key, **LEFT_OUT)
        # Any setting will do: the last snapshot is then not served again.
        broker.cli("table", "set", "t", f"iceberg.max.lag.ms={key}m")
        rows = iceberg.catalog(broker).load_table("public.t").scan(selected_fields=("id", "text")).to_arrow()
        assert rows.to_pylist() == [{"id": key + 1, "text": "large"}]


def test_events_without_schemas_need_columns(broker, cluster, refusal, column):
    source = Source(broker, cluster, "bare")
    broker.cli("expansion", "create", source.topic, "--into", "t", "--debezium")
    source.change("c", 1, born=1)
    source.change("c", 2, born=2)
    source.change("d", 2)
    broker.maintain(source.topic)
    assert "--columns" in column("SELECT _error FROM t")[0]
    assert "--columns" in refusal("expansion", "rebuild", source.topic, "--infer")
    broker.cli("expansion", "rebuild", source.topic, "--columns", DECLARED)
    assert broker.sql("SELECT born, _error FROM t") == [{"born": "1970-01-02", "_error": None}]


def test_a_column_follows_its_source_to_a_wider_type(broker, cluster, column):
    source = Source(broker, cluster, "envelope")
    source.columns = {"id": COLUMNS["id"], "n": {"type": "int32"}}
    source.change("c", 1, n=1)
    broker.cli("expansion", "create", source.topic, "--into", "t", "--debezium", "--backfill")
    source.columns["n"] = {"type": "int64"}
    source.change("c", 2, n=1 << 40)
    assert column("SELECT n FROM t ORDER BY id") == [1, 1 << 40]


def test_a_value_without_a_schema_that_can_be_read_in_two_ways_is_an_error(broker, cluster):
    source = Source(broker, cluster, "bare")
    broker.cli("expansion", "create", source.topic, "--into", "t", "--debezium", "--columns", DECLARED)
    end_of_9999_us = 253_402_300_799_000_000
    for key, fields in enumerate([{"at": end_of_9999_us}, {"price": "1234"}, {"price": "1E+3"}], 1):
        source.change("c", key, **fields)
    assert broker.sql("SELECT count(at) + count(price) AS n, count(_error) AS bad FROM t") == [
        {"n": 0, "bad": 3}
    ]


def test_a_place_in_the_binary_log_of_mysql_counts_as_a_position(broker, cluster, column):
    source = Source(broker, cluster, "bare")
    broker.cli("expansion", "create", source.topic, "--into", "t", "--debezium", "--columns", DECLARED)
    for text, file, place in [("old", 9, 700), ("new", 10, 4), ("old", 9, 700)]:
        origin = {"file": f"mysql-bin.{file:06}", "pos": place, "ts_ms": 1000}
        source.send([(1, '{"id":1}', json.dumps({"op": "u", "after": {"text": text}, "source": origin}))])
    assert column("SELECT text FROM t") == ["new"]


def test_the_events_of_one_row_are_deleted_by_the_fields_of_their_key(source, column):
    for op, key in ("c", 1), ("c", 2), ("u", 1), ("d", 1):
        source.change(op, key)
    fields = "key_json(key) -> 'payload'" if source.form == "envelope" else "key_json(key)"
    assert column(f"DELETE FROM kafka_topics.{source.topic} WHERE {fields} ->> 'id' = '1'") == [4]
