"""Each reader gets what Stoa's own SQL does."""

import json
import operator
import tarfile

import polars as pl
import pyarrow.parquet as pq
import pytest
from pyiceberg.exceptions import BadRequestError

from harness import iceberg
from harness.broker import Stoa
from harness.cache import CACHE, SOURCE, fetch_jars
from harness.cluster import Cluster, unique
from harness.iceberg import assert_same
from harness.process import run

pytestmark = pytest.mark.stoa_only


def pyiceberg(broker, cases, _):
    catalog = iceberg.catalog(broker)
    return [catalog.load_table(name).scan(where).to_arrow() for name, where in cases]


def polars(broker, cases, _):
    def read(name, where):
        table = iceberg.catalog(broker).load_table(name)
        rows = pl.scan_iceberg(table).filter(polars_filter(where)).collect()
        return rows.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(table.schema().as_arrow())

    return [read(*case) for case in cases]


def polars_filter(where):
    """Its SQL does not take a text for a date or an instant."""
    if not where.startswith(("day", "ms", "ns", "timestamp")):
        return pl.sql_expr(where)
    name, sign, text = where.replace("'", "").split()
    time = pl.lit(text).str.to_date() if name == "day" else pl.lit(text).str.to_datetime(time_zone="UTC")
    return {"<": operator.lt, "<=": operator.le, ">": operator.gt}[sign](pl.col(name), time)


def through_files(command, broker, cases, directory):
    """The program gets the catalog, a login, a directory and queries, and writes each result there."""
    queries = [f"SELECT * FROM stoa.{name} WHERE {where}" for name, where in cases]
    queries.append(f"SELECT count(*) AS n, min(_offset) AS least FROM stoa.{cases[0][0]}")
    (results := directory / (user := unique("reader"))).mkdir()
    broker.cli("user", "create", user, "--admin", stdin="secret")
    run([*command, f"{broker.url}/iceberg", user, "secret", str(results), *queries], timeout_s=600)
    # Readers answer this from the manifests where they can.
    assert pq.read_table(results / str(len(cases))).to_pylist() == broker.sql(
        queries[-1].replace("stoa.", "")
    )
    return [pq.read_table(results / str(number)) for number in range(len(cases))]


def duckdb(broker, cases, directory):
    # The extension is built for one version of DuckDB, which is not that of the other tests.
    python = CACHE / "duckdb-iceberg/bin/python"
    if not python.exists():
        run(["python3", "-m", "venv", str(python.parent.parent)])
    run(
        [str(python), "-m", "pip", "install", "-q", "-r", f"{SOURCE}/duckdb_iceberg/requirements.txt"],
        timeout_s=600,
    )
    return through_files([str(python), f"{SOURCE}/duckdb_iceberg/read_iceberg.py"], broker, cases, directory)


def spark(broker, cases, directory):
    home = CACHE / "spark-iceberg"
    fetch_jars("spark/iceberg-pom.xml", home / "jars")
    (home / "RELEASE").touch()
    opened = ["java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"]
    command = [
        *("env", f"SPARK_HOME={home}", "SPARK_SCALA_VERSION=2.13", "SPARK_LOCAL_IP=127.0.0.1", "java"),
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in opened),
        f"-Dlog4j2.configurationFile={SOURCE}/java/log4j2.properties",
        f"--class-path={home}/jars/*",
        f"{SOURCE}/spark/ReadIceberg.java",
    ]
    tables = through_files(command, broker, cases, directory)
    return [table.rename_columns([name.removesuffix("_") for name in table.column_names]) for table in tables]


SLOW = [pytest.mark.long, pytest.mark.timeout(1800)]
READERS = [pyiceberg, polars, pytest.param(duckdb, marks=SLOW), pytest.param(spark, marks=SLOW)]


@pytest.mark.parametrize("reader", READERS)
def test_every_type_and_kind_of_table_while_maintenance_runs(broker, catalog, reader, tmp_path):
    # Spark cannot read a nested column of a file that has a time of day.
    cases = iceberg.fill(
        broker, iceberg.COLUMNS.replace(", clock TIME", "" if reader is spark else ", clock TIME")
    )
    names = {name for name, _ in cases}
    assert all(catalog.load_table(name).inspect.delete_files().num_rows for name in names)

    def maintain(_):
        for name in names:
            broker.cli("table", "maintain", name)

    quiet = reader(broker, cases, tmp_path)
    with iceberg.repeating(maintain):
        busy = reader(broker, cases, tmp_path)
    for read, case in zip(quiet + busy, cases * 2, strict=True):
        assert read.num_rows > 0, case
        assert_same(read, broker, *case)


@pytest.fixture
def released(tmp_path):
    with tarfile.open(SOURCE / "releases/format-1/files.tar.xz") as archive:
        archive.extractall(tmp_path / "files", filter="data")
    server = Stoa(tmp_path)
    server.data = tmp_path / "files/directory"
    server.start()
    yield server
    server.kill()


@pytest.mark.parametrize("reader", READERS)
def test_a_released_directory_is_refused_until_its_files_are_written_again(released, reader, tmp_path):
    iceberg.enable(released)
    catalog = iceberg.catalog(released)
    with pytest.raises(
        BadRequestError, match=r"files have still to be written again.*stoa topic maintain plain"
    ):
        catalog.load_table("kafka_topics.plain")
    assert json.loads(released.cli("topic", "describe", "plain", "--json"))["files_to_convert"] > 0

    for number in range(2, 6):
        Cluster(released.bootstrap).transactional_producer(f"open {number}")
    names = [".".join(name) for schema in catalog.list_namespaces() for name in catalog.list_tables(schema)]

    def rows():
        uncompacted = [name for name in names if name != "kafka_topics.latest"]
        return [sorted(map(repr, released.sql(f"SELECT * FROM {name}"))) for name in uncompacted]

    before = rows()
    for name in names:
        released.cli("table", "maintain", name)
    assert rows() == before
    if reader is spark:
        # It cannot read a nested column of a file that has a time of day.
        names = [name for name in names if ": optional time\n" not in f"{catalog.load_table(name).schema()}"]
    cases = [(name, "true") for name in names]
    for read, case in zip(reader(released, cases, tmp_path), cases, strict=True):
        assert_same(read, released, *case)
