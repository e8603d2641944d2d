"""The rights that `DELETE` and `UPDATE` take."""

import subprocess
from urllib.parse import quote

import pytest

from harness.secured import password

pytestmark = pytest.mark.stoa_only


def test_each_statement_takes_read_and_a_right_of_its_own(broker):
    broker.sql("CREATE TABLE shop.notes AS SELECT 1 AS id")
    statements = [
        "DELETE FROM kafka_topics.orders WHERE false",
        "DELETE FROM shop.notes WHERE false",
        "UPDATE shop.notes SET id = 2",
        "DELETE FROM shop.notes WHERE id + 9 IN (SELECT id FROM shop.private)",
    ]
    allowed = {("read", "delete"): [0, 1], ("read", "write"): [2], ("delete", "write"): []}
    for operations, expected in allowed.items():
        user = "-".join(operations)
        resources = "--topic orders", "--table shop.notes"
        broker.create_user(user, *(f"{operation} {on}" for operation in operations for on in resources))
        url = f"https://{user}:{quote(password(user))}@{broker.http_address}"
        command = [broker.binary, "sql", "--url", url, f"--ca-cert={broker.certificate}"]
        outcomes = [subprocess.run([*command, text], capture_output=True) for text in statements]
        assert [at for at, done in enumerate(outcomes) if done.returncode == 0] == expected, outcomes
