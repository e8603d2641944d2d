"""Stoa's answers beside PostgreSQL's and DuckDB's, for the queries in answers/queries.sql."""

from pathlib import Path

import duckdb
import psycopg
import pytest
from adbc_driver_flightsql import dbapi

from answers.compare import answer, arrow_rows, cases, statements
from harness.postgres import postgres

pytestmark = pytest.mark.stoa_only

DIFFERENCES = (Path(__file__).parents[3] / "docs" / "sql-differences.md").read_text()
UNKNOWN_TO_POSTGRES = (
    psycopg.errors.SyntaxError,
    psycopg.errors.UndefinedFunction,
    psycopg.errors.WrongObjectType,
)


class Unknown(Exception):
    pass


@pytest.mark.parametrize("is_sealed", [False, True])
def test_every_answer_is_the_reference_one_or_a_listed_difference(broker, is_sealed):
    duck = duckdb.connect()
    flight = dbapi.connect(f"grpc://{broker.http_address}", autocommit=True)
    with postgres() as reference, flight, flight.cursor() as cursor:

        def ours(query):
            cursor.execute(query)
            return arrow_rows(cursor.fetch_arrow_table())

        def of_postgres(query):
            try:
                return reference.execute(query).fetchall()
            except UNKNOWN_TO_POSTGRES as error:
                raise Unknown from error

        def of_duckdb(query):
            return arrow_rows(duck.sql(query).to_arrow_table())

        def everywhere(statement):
            ours(statement), reference.execute(statement), duck.execute(statement)

        for statement in statements():
            everywhere(statement)
        for table in "nel" if is_sealed else "":
            broker.cli("table", "maintain", table)

        faults = []
        for case in cases():
            everywhere(f"SET TIME ZONE '{case.zone}'")
            got, ducks = answer(ours, case.query, dbapi.Error), answer(of_duckdb, case.query, duckdb.Error)
            try:
                right = answer(of_postgres, case.query, psycopg.Error)
            except Unknown:
                right = ducks
                assert right != "error", f"no reference runs {case.query}"
            is_listed = got == case.answer != right and f"| {case.difference} |" in DIFFERENCES
            if not (is_listed if case.difference else got == right):
                faults.append(
                    f"{case.query} [{case.zone}]\n  Stoa   {got}\n  Right  {right}\n  DuckDB {ducks}"
                )
        assert not faults, "\n".join(faults)
