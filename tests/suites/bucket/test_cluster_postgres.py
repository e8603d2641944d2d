import psycopg
import pytest

from harness.ports import free_ports
from harness.store import Fault
from harness.twins import Database
from harness.waiting import wait_for

pytestmark = [pytest.mark.stoa_only, pytest.mark.long]


def test_any_node_answers_postgresqls_protocol_while_it_has_its_lease(nodes):
    databases = [Database(free_ports()) for _ in range(2)]
    one, other = (nodes.add(["--postgres", f"127.0.0.1:{database.port}"]) for database in databases)
    nodes.await_balance(one, other)
    with databases[0].connect() as connection:
        connection.execute("CREATE TABLE t (id INT)")
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write("1\n2\n")
        query = "SELECT sum(id), 't'::regclass::oid FROM t"
        assert databases[1].rows(query) == connection.execute(query).fetchall()

        def is_refused():
            try:
                connection.execute("SELECT 1")
            except psycopg.errors.CannotConnectNow:
                return True
            return False

        one.gateway.fault = Fault.HANGING
        wait_for("the node to lose its lease", is_refused)
