"""`/metrics` and the OpenAPI description, read by the parsers that their users have."""

import json

import pytest
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from harness.broker import http
from harness.records import Record

pytestmark = pytest.mark.stoa_only


def test_metrics_count_what_happened(broker, cluster):
    topic, group = cluster.create_topic(1), 'a "group"\\\n'
    broker.cli("expansion", "create", topic, "--into", "e", "--columns", "id INT")
    cluster.produce(topic, [Record(0, None, value) for value in ['{"id": 1}', '{"id": "x"}', "{"]])
    cluster.read(topic)
    broker.cli("group", "reset", group, "--topic", topic, "--to", "1")
    families = text_string_to_metric_families(http.open(f"{broker.url}/metrics").read().decode())
    samples = [sample for family in families for sample in family.samples]

    def total(name, **labels):
        found = [s.value for s in samples if s.name == f"stoa_{name}" and labels.items() <= s.labels.items()]
        assert found, name
        return sum(found)

    assert total("written_rows_total", table=topic) == 3
    assert total("expansion_errors_total", table=topic) == 2
    assert total("group_lag", group=group) == 2
    assert total("sealing_backlog_segments") == 0
    assert total("commit_seconds_bucket", le="+Inf") == total("commit_seconds_count") > 0
    assert total("request_seconds_count", request="Produce") > 0
    assert all(map(total, ["fetched_bytes_total", "disk_free_bytes", "resident_memory_bytes", "connections"]))


def test_the_openapi_description_is_valid(broker):
    description = json.load(http.open(f"{broker.url}/api/v1/openapi.json"))
    validate(description)
    assert "/api/v1/topics/{name}/expansion" in description["paths"]
