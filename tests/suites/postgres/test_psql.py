import signal
import subprocess

import pytest

from harness.process import run
from harness.waiting import wait_for

pytestmark = pytest.mark.stoa_only


def psql(database, *commands):
    given = [word for command in commands for word in ("-c", command)]
    done = run(["psql", "-X", "-v", "ON_ERROR_STOP=1", "-A", database.url, *given])
    assert not done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "command", [r"\d things", r"\d labels", r"\d shop.orders", r"\df", "SELECT * FROM things ORDER BY id"]
)
def test_it_shows_what_it_shows_of_postgresql(same, command):
    same(lambda each: psql(each, command))


def test_it_lists_databases_schemas_tables_and_views(stoa):
    assert psql(stoa, r"\l", r"\l+").count("\ndefault|stoa|UTF8|") == 2
    assert {"kafka_topics|stoa", "public|stoa", "shop|stoa"} <= set(psql(stoa, r"\dn").splitlines())
    assert psql(stoa, r"\dt").splitlines()[2:-1] == ["public|things|table|stoa"]
    assert psql(stoa, r"\dt shop.*").splitlines()[2:-1] == ["shop|orders|table|stoa"]
    assert psql(stoa, r"\dv").splitlines()[2:-1] == ["public|labels|view|stoa"]
    assert "SELECT id, label FROM things" in psql(stoa, r"\d+ labels")
    assert "things" in psql(stoa, r"\dt+", r"\d+ things", r"\du", r"\dn+", r"\l+", r"\dx", r"\d")
    assert "shop|orders" in psql(stoa, "SET search_path = shop", r"\dt")


@pytest.mark.parametrize(
    "options",
    [
        "",
        "csv header",
        "binary",
        "(format csv, delimiter ';', quote '''', escape '\\', null 'nil', force_quote *)",
    ],
)
def test_copy_writes_postgresqls_file_and_reads_it(twins, same, tmp_path, table, options):
    twins.create(table)

    def there_and_back(database):
        path = tmp_path / str(database.port)
        psql(database, rf"\copy (SELECT * FROM things ORDER BY id) TO '{path}' {options}")
        tag = psql(database, rf"\copy {table} FROM '{path}' {options.replace(', force_quote *', '')}")
        assert psql(database, f"SELECT * FROM {table} ORDER BY id") == psql(
            database, "SELECT * FROM things ORDER BY id"
        )
        return path.read_bytes(), tag

    assert same(there_and_back)[1] == "COPY 4\n"


def test_ctrl_c_cancels_the_query(broker, stoa):
    slow = "SELECT count(*) FROM generate_series(1, 1000000000000) g WHERE g % 7 = 9"
    with subprocess.Popen(["psql", "-X", stoa.url, "-c", slow], stderr=subprocess.PIPE, text=True) as client:
        wait_for("the query to run", lambda: "1000000000000" in broker.cli("query", "list", "--json"))
        client.send_signal(signal.SIGINT)
        assert "the query was cancelled" in client.communicate(timeout=30)[1]
    assert "1000000000000" not in broker.cli("query", "list", "--json")
