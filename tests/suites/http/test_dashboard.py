"""The dashboard and the alert rules in `deploy/`, through Prometheus's own `promtool`."""

import json
import re

import pytest
import yaml

from harness.broker import http
from harness.cache import SOURCE
from harness.nodes import Node
from harness.process import run

pytestmark = pytest.mark.stoa_only

ALERTS = SOURCE.parent / "deploy/alerts.yml"
DASHBOARD = SOURCE.parent / "deploy/grafana-dashboard.json"


def test_every_expression_is_promql(tmp_path):
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [
        target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]
    ]
    records = [{"record": f"panel_{number}", "expr": each} for number, each in enumerate(queries)]
    rules = {"groups": [{"name": "panels", "rules": records}]}
    (tmp_path / "panels.yml").write_text(json.dumps(rules))
    checked = run(["promtool", "check", "rules", str(ALERTS), str(tmp_path / "panels.yml")]).stdout
    assert f"{len(queries)} rules found" in checked


def test_every_metric_is_one_that_a_server_has(broker, store, tmp_path):
    pages = http.open(f"{broker.url}/metrics").read().decode()
    for flag in ["--replicate-to", "--cluster"]:
        pages += metrics_with(flag, store, tmp_path / flag.lstrip("-"))
    named = set(re.findall(r"\b(stoa_\w+?)(?:_bucket|_count)?\b", ALERTS.read_text() + DASHBOARD.read_text()))
    assert len(named) > 20
    assert named <= set(re.findall(r"^# TYPE (\w+)", pages, re.MULTILINE))


def metrics_with(flag, store, directory):
    node = Node(directory, store, store.new_url(), shards=1)
    node.flags[0] = flag
    node.start()
    try:
        return http.open(f"{node.url}/metrics").read().decode()
    finally:
        node.kill()
        node.gateway.close()


def test_each_alert_fires_for_its_fault_and_not_before(tmp_path):
    """Each series is sound for an hour, and then faulty for one."""
    series = {
        'up{job="stoa"}': "1+0x60 0+0x60",
        "stoa_shard_available": "1+0x60 0+0x60",
        "stoa_damaged_files": "0+0x60 1+0x60",
        "stoa_disk_bytes": "100+0x121",
        "stoa_disk_free_bytes": "50+0x60 5+0x60",
        "stoa_sealing_lag_seconds": "3+0x60 60+60x60",
        'stoa_commit_seconds_bucket{le="0.1"}': "0+100x60 6000+0x60",
        'stoa_commit_seconds_bucket{le="1"}': "0+100x121",
        'stoa_commit_seconds_bucket{le="+Inf"}': "0+100x121",
        "stoa_replica_stopped": "0+0x60 1+0x60",
        "stoa_replica_lag_seconds": "1+0x60 60+60x60",
        "stoa_cluster_lease": "1+0x60 0+0x60",
        "stoa_cluster_unserved_shards": "0+0x60 2+0x60",
        "stoa_written_rows_total": "0+1000x121",
        "stoa_expansion_errors_total": "0+1x60 60+500x60",
        "stoa_mirror_problems": "0+0x60 1+0x60",
        "stoa_group_lag": "50+0x60 1000+1000x60",
        "stoa_failed_logins_total": "0+1x60 60+600x60",
    }
    count = len(yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"])
    firing = 'count(count by (alertname) (ALERTS{alertstate="firing"})) or vector(0)'
    checks = [
        {"expr": firing, "eval_time": time, "exp_samples": [{"labels": "{}", "value": value}]}
        for time, value in [("60m", 0), ("120m", count)]
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {
        "rule_files": [str(ALERTS)],
        "tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}],
    }
    (tmp_path / "test.yml").write_text(json.dumps(test))
    assert "SUCCESS" in run(["promtool", "test", "rules", str(tmp_path / "test.yml")]).stdout
