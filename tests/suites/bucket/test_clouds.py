"""What real stores do to a cluster, and what its nodes tell clients that ask the wrong one."""

import json
import socket
import struct
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import raw
from harness.cluster import Cluster
from harness.ledger import Ledger
from harness.nodes import Node
from harness.process import run
from harness.store import KEY, Fault
from harness.waiting import wait_for

pytestmark = [pytest.mark.stoa_only, pytest.mark.long]

FETCH, HEARTBEAT, LIST_GROUPS, INIT_PRODUCER_ID, END_TXN, LIST_TRANSACTIONS = 1, 12, 16, 22, 26, 66
LOADING, NOT_COORDINATOR = 14, 16


def goes_on_untroubled(node, ledger, trouble):
    """A write that meets the trouble is acknowledged, with no recovery and no lost lease."""
    ledger.write()
    before = node.log.read_text()
    trouble()
    assert ledger.write() == 20
    assert node.metric("cluster_lease") == 1
    ledger.check()
    added = node.log.read_text().removeprefix(before)
    assert not [word for word in ["recovered", "a commit failed", "cannot reach"] if word in added], added


def test_a_heartbeat_or_a_commit_that_stalls_is_sent_again(nodes):
    node = nodes.add()

    def stall():
        node.gateway.stalls = {"/cluster/beat-", "/log/"}
        wait_for("the heartbeat", lambda: "/cluster/beat-" not in node.gateway.stalls)

    goes_on_untroubled(node, Ledger(node), stall)
    assert not node.gateway.stalls


def test_a_few_seconds_of_throttling_slow_commits_and_fail_none(nodes):
    node = nodes.add()

    def throttle():
        node.gateway.fault = Fault.THROTTLED
        threading.Timer(3.5, setattr, [node.gateway, "fault", Fault.NONE]).start()

    goes_on_untroubled(node, Ledger(node), throttle)


def test_a_store_that_takes_one_write_a_second_for_a_key_will_do(nodes, store, tmp_path):
    node = Node(tmp_path / "node", store, nodes.url, 2)
    nodes.all.append(node)
    node.gateway.fault = Fault.ONE_WRITE_A_SECOND
    node.start()
    goes_on_untroubled(
        node, Ledger(node), lambda: [Cluster(node.bootstrap).create_topic(1) for _ in range(3)]
    )


class Role(BaseHTTPRequestHandler):
    """Stands in for a container's source of keys. They are always due to be renewed."""

    def do_GET(self):
        expiry = (datetime.now(UTC) + timedelta(minutes=2)).isoformat()
        keys = {"AccessKeyId": KEY, "SecretAccessKey": KEY, "Token": "", "Expiration": expiry}
        self.send_response_only(500 if self.server.is_broken else 200)
        self.end_headers()
        self.wfile.write(json.dumps(keys).encode())


def test_keys_that_are_still_valid_are_used_while_new_ones_cannot_be_had(nodes, store, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Role) as role:
        role.is_broken = False
        threading.Thread(target=role.serve_forever, daemon=True).start()
        (tmp_path / "token").write_text("token")
        node = Node(tmp_path / "node", store, nodes.url, 2)
        nodes.all.append(node)
        node.launcher += [
            *["env", "-u", "AWS_ACCESS_KEY_ID", "-u", "AWS_SECRET_ACCESS_KEY"],
            f"AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:{role.server_port}/",
            f"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE={tmp_path}/token",
            f"AWS_METADATA_ENDPOINT=http://127.0.0.1:{role.server_port}",
        ]
        node.start()

        def break_role():
            role.is_broken = True
            wait_for("a failure to renew", lambda: "could not be renewed" in node.log.read_text())

        goes_on_untroubled(node, Ledger(node), break_role)
        role.shutdown()


def code(port, api, body=b"", at=0):
    return struct.unpack_from(">h", raw.call(port, api, 0, body), at)[0]


def test_every_port_of_every_node_gives_old_librdkafka_a_producer_id(nodes):
    members = [nodes.add(), nodes.add()]
    nodes.await_balance(*members)
    topic = Cluster(nodes.bootstrap).create_topic(nodes.shards)
    ports = [node.port + shard for node in members for shard in range(nodes.shards)]
    answers = [raw.call(port, INIT_PRODUCER_ID, 0, struct.pack(">hi", -1, 0)) for port in ports]
    given = {struct.unpack_from(">hq", answer, 4) for answer in answers}
    assert [error for error, _ in given] == [0] * len(ports)
    for port in ports:
        run(
            ["kcat", "-P", "-b", f"127.0.0.1:{port}", "-t", topic, "-X", "enable.idempotence=true"],
            f"{port}\n",
        )
    assert sorted(int(each.value()) for each in Cluster(nodes.bootstrap).read(topic)) == sorted(ports)


def test_a_port_whose_shard_is_elsewhere_gives_the_errors_that_clients_act_on(nodes):
    nodes.shards = 1
    members = [nodes.add(), nodes.add()]
    nodes.await_balance(*members)
    [idle] = [node for node in members if code(node.port, LIST_GROUPS) != 0]
    assert code(idle.port, LIST_GROUPS) == LOADING
    assert code(idle.port, LIST_TRANSACTIONS, b"\0\1\1\0", at=5) == LOADING
    assert code(idle.port, INIT_PRODUCER_ID, struct.pack(">hi", -1, 0), at=4) == LOADING
    assert code(idle.port, HEARTBEAT, raw.text("g") + bytes(4) + raw.text("m")) == NOT_COORDINATOR
    assert code(idle.port, END_TXN, raw.text("id") + bytes(11), at=4) == NOT_COORDINATOR
    assert (
        code(idle.port, INIT_PRODUCER_ID, raw.text("id") + struct.pack(">i", 1000), at=4) == NOT_COORDINATOR
    )


def test_a_request_that_waits_is_cut_off_when_the_lease_ends(nodes):
    nodes.shards = 1
    node = nodes.add()
    topic = Cluster(node.bootstrap).create_topic(1)
    partition = struct.pack(">iiqi", 1, 0, 0, 1 << 20)
    fetch = struct.pack(">iiiibi", -1, 600_000, 1, 1 << 20, 0, 1) + raw.text(topic) + partition
    with socket.create_connection(("127.0.0.1", node.port), timeout=60) as waiting:
        waiting.sendall(raw.request(FETCH, 4, fetch))
        time.sleep(0.5)
        node.gateway.fault = Fault.DOWN
        with pytest.raises(ConnectionResetError):
            waiting.recv(4)
