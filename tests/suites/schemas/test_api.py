"""The registry's routes and error codes, and `stoa schema`."""

import base64
import codecs
import json
import uuid
from urllib.request import Request

import pytest
from confluent_kafka.schema_registry import Schema

from harness.broker import http
from harness.registry import Registry, record

pytestmark = pytest.mark.stoa_only

FIRST = {"schema": record({"name": "id", "type": "int"})}
SECOND = {"schema": record({"name": "id", "type": "long"})}
UNFIT = {"schema": record({"name": "id", "type": "string"})}


def converse(registry, steps):
    for method, path, body, expected in steps:
        answer = registry.call(method, path, body)
        if isinstance(expected, dict) and isinstance(answer, dict):
            answer = {name: answer.get(name) for name in expected}
        assert answer == expected, f"{method} {path}"


def test_subjects_and_versions_from_registering_to_deleting(registry):
    subject, versions = "/subjects/a%2Fb", "/subjects/a%2Fb/versions"
    steps = [
        ("GET", "/associations/resources/-/orders", None, "error 404"),
        ("PATCH", "/subjects", None, "error 405"),
        ("GET", versions, None, "error 40401"),
        ("POST", versions, {"schema": "{"}, "error 42201"),
        ("POST", f"/compatibility{versions}/latest", FIRST, {"is_compatible": True}),
        ("POST", versions, FIRST, {"id": 1}),
        ("POST", versions, {"schema": json.dumps(json.loads(FIRST["schema"]), indent=2)}, {"id": 1}),
        ("POST", versions, UNFIT, "error 409"),
        ("POST", f"/compatibility{versions}", UNFIT, {"is_compatible": False}),
        ("POST", subject, SECOND, "error 40403"),
        ("POST", versions, SECOND, {"id": 2, "version": 2}),
        ("POST", subject, FIRST, {"id": 1, "version": 1, "subject": "a/b"}),
        ("GET", "/subjects", None, ["a/b"]),
        ("GET", f"{versions}/-1", None, {"id": 2}),
        ("GET", f"{versions}/1/schema", None, json.loads(FIRST["schema"])),
        ("GET", f"{versions}/3", None, "error 40402"),
        ("GET", f"{versions}/0", None, "error 42202"),
        ("GET", "/schemas/ids/3", None, "error 40403"),
        ("GET", "/schemas/ids/2/versions", None, [{"subject": "a/b", "version": 2}]),
        ("DELETE", f"{versions}/1?permanent=true", None, "error 40407"),
        ("DELETE", f"{versions}/1", None, 1),
        ("DELETE", f"{versions}/1", None, "error 40406"),
        ("GET", versions, None, [2]),
        ("GET", f"{versions}?deleted=true", None, [1, 2]),
        ("GET", "/schemas/ids/1", None, {"id": 1}),
        ("DELETE", f"{subject}?permanent=true", None, "error 40405"),
        ("DELETE", subject, None, [2]),
        ("DELETE", subject, None, "error 40404"),
        ("GET", "/subjects", None, []),
        ("GET", "/subjects?deleted=True", None, ["a/b"]),
        ("DELETE", f"{subject}?permanent=true", None, [1, 2]),
        ("GET", "/schemas/ids/1", None, "error 40403"),
    ]
    converse(registry, steps)


def test_config_and_modes(registry):
    versions = "/subjects/s/versions"
    steps = [
        ("GET", "/config", None, {"compatibilityLevel": "BACKWARD"}),
        ("GET", "/config/s", None, "error 40408"),
        ("PUT", "/config/s", {"compatibility": "SIDEWAYS"}, "error 42203"),
        ("PUT", "/config", {"compatibility": "FULL"}, {"compatibility": "FULL"}),
        ("GET", "/config/s?defaultToGlobal=true", None, {"compatibilityLevel": "FULL"}),
        ("GET", "/mode/s", None, "error 40409"),
        ("PUT", "/mode", {"mode": "OFF"}, "error 42204"),
        ("POST", versions, {**FIRST, "id": 70}, "error 42205"),
        ("PUT", "/mode/s", {"mode": "IMPORT"}, {"mode": "IMPORT"}),
        ("POST", versions, {**FIRST, "id": 70, "version": 5}, {"id": 70, "version": 5}),
        ("PUT", "/mode", {"mode": "IMPORT"}, "error 42205"),
        ("PUT", "/mode/s", {"mode": "READONLY"}, {"mode": "READONLY"}),
        ("POST", versions, SECOND, "error 42205"),
        ("DELETE", "/mode/s", None, {"mode": "READONLY"}),
        ("POST", versions, SECOND, "error 409"),
        ("PUT", "/config/s", {"compatibility": "none"}, {}),
        ("POST", versions, UNFIT, {"id": 71, "version": 6}),
        ("DELETE", "/config/s", None, {"compatibilityLevel": "NONE"}),
    ]
    converse(registry, steps)


def test_the_python_clients_other_calls(registry):
    client = registry.client()
    schema = Schema('{"type": "object", "title": "Order"}', "JSON")
    registered = client.register_schema_full_response("s", schema)
    reordered = Schema('{"title": "Order", "type": "object"}', "JSON")
    assert client.lookup_schema("s", reordered, normalize_schemas=True).version == 1
    client = registry.client()
    assert client.get_schema_by_guid(registered.guid).schema_type == "JSON"
    assert client.get_latest_version("s").schema_id == registered.schema_id
    assert client.test_compatibility("s", reordered)
    client.set_compatibility("s", "FORWARD")
    assert client.get_compatibility("s") == "FORWARD"
    assert (client.get_subjects(), client.get_versions("s")) == (["s"], [1])
    assert client.delete_subject("s") == [1]


def test_each_view_has_its_own_registry(broker, registry):
    broker.cli("view", "create", "team", "--listen", f"127.0.0.1:{broker.spare_port}")
    own = Registry(broker, "/views/team/registry")
    assert own.call("POST", "/subjects/s/versions", FIRST)["id"] == 1
    broker.crash_and_restart()
    assert (own.call("GET", "/subjects"), registry.call("GET", "/subjects")) == (["s"], [])
    assert Registry(broker, "/views/none/registry").call("GET", "/subjects") == "error 404"


def test_the_commands_and_events_without_framing(broker, registry, tmp_path):
    money, order = tmp_path / "money.proto", tmp_path / "Order.PROTO"
    money.write_text('syntax = "proto3"; message Money { int64 cents = 1; }')
    text = 'syntax = "proto3";\r\nimport "money.proto"; message Other {} message Order { Money total = 1; }'
    order.write_bytes(codecs.BOM_UTF16_LE + text.encode("utf-16-le"))
    broker.cli("schema", "register", "money", str(money))
    assert "ID 2" in broker.cli("schema", "register", "shop", str(order), "--reference", "money.proto=money")
    assert [each["subject"] for each in json.loads(broker.cli("schema", "list", "--json"))] == [
        "money",
        "shop",
    ]
    assert registry.call("DELETE", "/subjects/money") == "error 42206"
    assert registry.call("GET", "/subjects/money/versions/1/referencedby") == [2]

    options = ["--registry", "--subject", "shop", "--message", "Order", "--unframed"]
    broker.cli("expansion", "create", "orders", "--into", "orders", *options)
    registry.produce("orders", lambda value, _: value, [b"\x0a\x02\x08\x07", b"\x0a\x7f"])
    good, bad = broker.sql("SELECT total, _error, encode(_value, 'hex') AS kept FROM orders ORDER BY _offset")
    assert (good["total"], bad["kept"]) == ({"cents": 7}, "0a7f")
    assert "cut short" in bad["_error"]
    shown = broker.sql(
        "SELECT value_json(value, 'shop', 'Order') AS v FROM kafka_topics.orders ORDER BY _offset"
    )
    assert shown == [{"v": '{"total":{"cents":7}}'}, {"v": None}]

    broker.cli("schema", "delete", "shop", "--permanent")
    assert registry.call("GET", "/subjects?deleted=true") == ["money"]


def test_a_rebuild_with_another_subject_reads_unframed_events_by_that_one(broker, registry):
    for subject, names in ("wrong", "ba"), ("right", "ab"):
        schema = record(*({"name": name, "type": "int"} for name in names))
        registry.call("POST", f"/subjects/{subject}/versions", {"schema": schema})
    broker.cli("topic", "create", "t", "--partitions", "1")
    broker.cli("expansion", "create", "t", "--into", "t", "--registry", "--subject", "wrong", "--unframed")
    registry.produce("t", lambda value, _: value, [b"\x02\x04"])
    broker.cli("expansion", "rebuild", "t", "--subject", "right")
    assert broker.sql("SELECT a, b FROM t") == [{"a": 1, "b": 2}]


def test_a_strict_expansion_reads_the_schema_that_a_header_of_a_rest_event_names(broker, registry):
    registry.call("POST", "/subjects/t-value/versions", {"schema": record({"name": "a", "type": "int"})})
    guid = uuid.UUID(registry.call("GET", "/subjects/t-value/versions/1")["guid"])
    broker.cli("topic", "create", "t", "--partitions", "1")
    broker.cli("expansion", "create", "t", "--into", "t", "--registry", "--strict")
    header = {"key": "__value_schema_id", "value": base64.b64encode(b"\x01" + guid.bytes).decode()}
    body = json.dumps({"encoding": "base64", "events": [{"value": "Dg==", "headers": [header]}]}).encode()
    http.open(Request(f"{broker.url}/api/v1/topics/t/events", body, {"content-type": "application/json"}))
    assert broker.sql("SELECT a FROM t") == [{"a": 7}]
