"""confluent-kafka's three serializers and franz-go's `sr`: register, produce, evolve, consume and query."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryError,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from harness.cache import CACHE
from harness.process import run
from harness.registry import record

pytestmark = pytest.mark.stoa_only

FRAMINGS = pytest.mark.parametrize(
    "framing", [{}, {"schema.id.serializer": header_schema_id_serializer}], ids=["prefix", "header"]
)


def follow(broker):
    broker.cli("expansion", "create", "orders", "--into", "orders", "--registry", "--backfill")


def rows(broker, columns):
    """The same before the rows are sealed, afterwards, and after a crash."""
    query = f"SELECT {columns} FROM orders WHERE _error IS NULL ORDER BY _offset"
    found = broker.sql(query)
    broker.maintain("orders")
    broker.crash_and_restart()
    assert broker.sql(query) == found
    return [tuple(row.values()) for row in found]


def shown(broker):
    """The values as JSON, which `stoa consume`, the REST API and SQL must agree on."""
    printed = [json.loads(line) for line in broker.cli("consume", "orders").splitlines()]
    events = [json.loads(line) for line in broker.cli("consume", "orders", "--format", "json").splitlines()]
    queried = broker.sql("SELECT value_json(value, headers) AS v FROM kafka_topics.orders ORDER BY _offset")
    assert [json.loads(event["value"]) for event in events] == printed
    assert [json.loads(row["v"]) for row in queried] == printed
    return printed


@FRAMINGS
def test_avro_evolves_in_both_directions(broker, registry, framing):
    at = {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}
    total = {"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}
    due = {"name": "due", "type": {"type": "int", "logicalType": "date"}, "default": 1}
    first = record(
        {"name": "id", "type": "int"}, {"name": "note", "type": "string", "default": ""}, at, total
    )
    second = record({"name": "id", "type": "long"}, at, total, due)
    old, new = (AvroSerializer(registry.client(), schema, conf=framing) for schema in (first, second))
    common = {"at": datetime(2026, 3, 4, tzinfo=UTC), "total": Decimal("-9.50")}

    registry.produce("orders", old, [{"id": 1, "note": "é", **common}])
    follow(broker)
    broker.maintain("orders")
    registry.produce("orders", old, [{"id": 2, "note": "", **common}])
    registry.produce("orders", new, [{"id": 2**40, "due": date(2026, 12, 6), **common}])
    registry.produce("orders", old, [{"id": 4, "note": "late", **common}])

    with pytest.raises(SchemaRegistryError, match="field `added`") as refusal:
        registry.client().register_schema(
            "orders-value", Schema(record({"name": "added", "type": "int"}), "AVRO")
        )
    assert refusal.value.http_status_code == 409
    consumed = registry.consume("orders", AvroDeserializer(registry.client(), second), 4)
    assert [(each["id"], "due" in each) for each in consumed] == [
        (number, True) for number in (1, 2, 2**40, 4)
    ]
    assert shown(broker)[0] == {"id": 1, "note": "é", "at": "2026-03-04T00:00:00Z", "total": -9.5}
    assert rows(broker, "id, note, due, total::varchar") == [
        (1, "é", None, "-9.50"),
        (2, "", None, "-9.50"),
        (2**40, None, "2026-12-06", "-9.50"),
        (4, "late", "1970-01-02", "-9.50"),
    ]
    assert broker.sql("SELECT count(*) AS n FROM orders WHERE id < 3") == [{"n": 2}]


def test_avro_with_a_reference(broker, registry):
    client = registry.client()
    client.register_schema("money", Schema(record({"name": "cents", "type": "long"}, name="Money"), "AVRO"))
    schema = Schema(
        record({"name": "total", "type": "shop.Money"}), "AVRO", [SchemaReference("shop.Money", "money", 1)]
    )
    registry.produce("orders", AvroSerializer(client, schema), [{"total": {"cents": 950}}])
    follow(broker)
    assert registry.consume("orders", AvroDeserializer(registry.client()), 1) == [{"total": {"cents": 950}}]
    assert rows(broker, "total") == [({"cents": 950},)]


def order_class(fields):
    """`shop.Order`, which is its file's second message and imports another file."""
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    money = """name: "common/money.proto" package: "common" syntax: "proto3"
        message_type { name: "Money" field { name: "cents" number: 1 type: TYPE_SINT64 } }"""
    order = f"""name: "order.proto" package: "shop" syntax: "proto3"
        dependency: ["google/protobuf/timestamp.proto", "common/money.proto"]
        message_type {{ name: "Line"
            field {{ name: "sizes" number: 1 type: TYPE_INT32 label: LABEL_REPEATED }} }}
        message_type {{ name: "Order" {fields}
            field {{ name: "at" number: 7 type_name: ".google.protobuf.Timestamp" type: TYPE_MESSAGE }}
            field {{ name: "total" number: 8 type_name: ".common.Money" type: TYPE_MESSAGE }}
            field {{ name: "lines" number: 9 type_name: ".shop.Line" type: TYPE_MESSAGE
                label: LABEL_REPEATED }}
        }}"""
    for text in (money, order):
        file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
        for field in (field for message in file.message_type for field in message.field):
            field.label = field.label
        pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


@FRAMINGS
def test_protobuf_evolves_in_both_directions(broker, registry, framing):
    first = order_class('field { name: "id" number: 1 type: TYPE_INT32 }')
    second = order_class(
        'field { name: "id" number: 1 type: TYPE_INT64 } field { name: "note" number: 2 type: TYPE_STRING }'
    )
    old, new = (ProtobufSerializer(each, registry.client(), framing) for each in (first, second))

    registry.produce(
        "orders", old, [first(id=1, at={"seconds": 86400}, total={"cents": -5}, lines=[{"sizes": [1, 2]}])]
    )
    follow(broker)
    registry.produce("orders", new, [second(id=2**40, note="new")])
    registry.produce("orders", old, [first()])

    unfit = order_class('field { name: "id" number: 1 type: TYPE_STRING }')
    with pytest.raises(SchemaRegistryError, match=r"shop\.Order\.id"):
        registry.produce("orders", ProtobufSerializer(unfit, registry.client()), [unfit()])
    for reader, ids in [(first, [1, 0, 0]), (second, [1, 2**40, 0])]:
        consumed = registry.consume("orders", ProtobufDeserializer(reader, {}, registry.client()), 3)
        assert [each.id for each in consumed] == ids
    assert "int64 id = 1;" in broker.cli("schema", "show", "orders-value")
    assert shown(broker)[1] == {"id": 2**40, "note": "new", "at": None, "total": None, "lines": []}
    assert rows(broker, "id, note, at, total, lines") == [
        (1, None, "1970-01-02T00:00:00Z", {"cents": -5}, [{"sizes": [1, 2]}]),
        (2**40, "new", None, None, []),
        (0, None, None, None, []),
    ]


@FRAMINGS
def test_json_schema_evolves_in_both_directions(broker, registry, framing):
    def schema(**properties):
        return json.dumps(
            {"title": "Order", "type": "object", "properties": properties, "additionalProperties": False}
        )

    first = schema(id={"type": "integer"})
    second = schema(id={"type": "number"}, due={"type": "string", "format": "date"})
    old, new = (JSONSerializer(each, registry.client(), conf=framing) for each in (first, second))
    values = [{"id": 1}, {"id": 2.5, "due": "2026-12-06"}, {"id": 3}]

    registry.produce("orders", old, values[:1])
    follow(broker)
    registry.produce("orders", new, values[1:2])
    registry.produce("orders", old, values[2:])

    with pytest.raises(SchemaRegistryError, match="field `id`"):
        registry.client().register_schema("orders-value", Schema(schema(id={"type": "string"}), "JSON"))
    assert registry.consume("orders", JSONDeserializer(second, None, registry.client()), 3) == values
    assert shown(broker) == values
    assert rows(broker, "id, due") == [(1, None), (2.5, "2026-12-06"), (3, None)]


def test_franz_go(broker, registry):
    broker.cli("expansion", "create", "orders", "--into", "orders", "--registry", "--evolve")
    run([str(CACHE / "go/registry"), broker.bootstrap, registry.url, "orders"])
    assert rows(broker, "id, note") == [(1, None), (2**40, "new"), (3, "none")]


def test_debeziums_types_in_avro_become_times_and_exact_numbers(broker, registry):
    def named(field, kind, name):
        return {"name": field, "type": ["null", {"type": kind, "connect.name": f"io.debezium.time.{name}"}]}

    parts = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    decimal = {"type": "record", "name": "io.debezium.data.VariableScaleDecimal", "fields": parts}
    schema = record(
        named("due", "int", "Date"),
        named("at", "long", "MicroTimestamp"),
        named("zoned", "string", "ZonedTimestamp"),
        {"name": "price", "type": decimal},
    )
    price = {"scale": 25, "value": (-(10**30) - 1).to_bytes(13, "big", signed=True)}
    event = {"due": 20793, "at": 1, "zoned": "2026-03-04T02:00:00.000000+02:00", "price": price}
    registry.produce("orders", AvroSerializer(registry.client(), schema), [event])
    follow(broker)
    columns = """due = DATE '2026-12-06' AS a, "at" = '1970-01-01T00:00:00.000001Z' AS b,
        zoned = '2026-03-04T00:00:00Z' AS c"""
    assert rows(broker, f"{columns}, price") == [(True, True, True, "-100000." + "1".zfill(25))]
