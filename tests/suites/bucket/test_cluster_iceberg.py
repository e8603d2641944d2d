import pytest

from harness import iceberg
from harness.iceberg import assert_same

pytestmark = [pytest.mark.stoa_only, pytest.mark.long]


def test_any_node_serves_a_snapshot_that_another_has_made(nodes, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    one, other = nodes.add(), nodes.add()
    nodes.await_balance(one, other)
    iceberg.enable(one)
    cases = iceberg.fill(one)
    for node in one, other:
        for name, where in cases:
            assert_same(iceberg.catalog(node).load_table(name).scan(where).to_arrow(), node, name, where)

    # A reader whose node dies is sent to the other, as a load balancer would do.
    table = iceberg.catalog(one).load_table("public.keyed")
    one.cli("table", "maintain", "keyed")
    one.kill()
    nodes.await_balance(other)
    table.io = iceberg.catalog(other).load_table("public.keyed").io
    assert_same(table.scan().to_arrow(), other, "public.keyed")
