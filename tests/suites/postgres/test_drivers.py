"""Each program prints all that its driver gives it, and must print the same of Stoa as of PostgreSQL."""

import pytest

from harness.cache import CACHE, SOURCE, java
from harness.process import run

pytestmark = pytest.mark.stoa_only

PROGRAMS = {
    "pgjdbc": lambda database: java("Postgres", database.jdbc_url, jars="jdbc"),
    "pgx": lambda database: [f"{CACHE}/go/pgx", database.url],
    "node": lambda database: ["node", f"{CACHE}/node/postgres.js", database.url],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_driver_gets_what_it_gets_from_postgresql(twins, same, table, name):
    twins.create(table)
    lines = same(lambda each: run([*PROGRAMS[name](each), table]).stdout.splitlines())
    assert lines[-1] == "42P01"


@pytest.mark.long
@pytest.mark.timeout(900)
def test_spark_reads_through_its_jdbc_source(same):
    jars = CACHE / "spark"
    if not jars.exists():
        pom = SOURCE.parent / "benches/src/broker/spark-pom.xml"
        copy = ["dependency:copy-dependencies", "-Drelease=4.3.0", f"-DoutputDirectory={jars}.part"]
        run(["mvn", "--quiet", "--batch-mode", "-f", str(pom), *copy], timeout_s=600)
        jars.with_suffix(".part").rename(jars)
    opened = ["java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"]
    command = [
        "java",
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in opened),
        f"-Dlog4j2.configurationFile={SOURCE}/java/log4j2.properties",
        f"--class-path={jars}/*:{CACHE}/jars/jdbc/*",
        f"{SOURCE}/spark/ReadJdbc.java",
    ]
    lines = same(lambda each: run([*command, each.jdbc_url], timeout_s=300).stdout.splitlines())
    assert sum(line.startswith("{") for line in lines) == 6
