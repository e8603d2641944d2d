"""Stoa on PostgreSQL's port, and a real PostgreSQL, with the same tables and rows."""

from dataclasses import dataclass
from typing import Any

import psycopg

# Each column's name, its type in Stoa, and the type that PostgreSQL's port must give it.
COLUMNS = [
    ("id", "INT", "integer"),
    ("flag", "BOOLEAN", "boolean"),
    ("tiny", "TINYINT", "smallint"),
    ("small", "SMALLINT", "smallint"),
    ("big", "BIGINT", "bigint"),
    ("positive", "INT UNSIGNED", "bigint"),
    ("huge", "BIGINT UNSIGNED", "numeric(20,0)"),
    ("single", "REAL", "real"),
    ("wide", "DOUBLE", "double precision"),
    ("price", "DECIMAL(30,6)", "numeric(30,6)"),
    ("label", "VARCHAR", "text"),
    ("raw", "BYTEA", "bytea"),
    ("born", "DATE", "date"),
    ("clock", "TIME", "time"),
    ("seen", "TIMESTAMP(6)", "timestamptz"),
    ("tags", "VARCHAR[]", "text[]"),
    ("counts", "BIGINT[]", "bigint[]"),
    ("buyer", "STRUCT<n INT, city VARCHAR>", "jsonb"),
    ("scores", "MAP(VARCHAR, DOUBLE)", "jsonb"),
    ("items", "STRUCT<sku VARCHAR>[]", "jsonb[]"),
]

ROWS = r"""
(1, true, 1, 2, 3, 4, 5, 1.5, 0.1, 12.5, 'plain', '\x0001ff', '2026-01-31', '12:34:56.789',
 '2026-07-01 12:00:00.123456+00', '{a,b}', '{1,2}', '{"n": 1, "city": "Oslo"}', '{"a": 1.5, "b": null}',
 '{"{\"sku\": \"x\"}",NULL}'),
(2, false, -128, -32768, -9223372036854775808, 4294967295, 18446744073709551615, '1e-7', '1.5e300',
 '-123456789012345678901234.000001', E'tab\there "q" \\ ,é\n😀', '', '1969-12-31', '00:00:00',
 '1969-12-31 23:59:59.999999+00', '{"",NULL,"NULL","a b","q\"\\","{,}"}', '{}',
 '{"n": null, "city": "a\"\\\n"}', '{}', '{}'),
(3, NULL, 127, 32767, 9223372036854775807, 0, 0, 1234567, 100, '0.0001', '', 'ab', '9999-12-30',
 '23:59:59.999999', '2026-01-01 00:00:00+05:30', '{}', '{NULL,-1}', NULL, NULL, NULL),
(4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
 NULL, NULL)
"""


@dataclass(frozen=True)
class Database:
    port: int
    name: str = "default"
    user: str = "test"

    @property
    def url(self) -> str:
        return f"postgresql://{self.user}@127.0.0.1:{self.port}/{self.name}"

    @property
    def jdbc_url(self) -> str:
        return f"jdbc:postgresql://127.0.0.1:{self.port}/{self.name}?user={self.user}"

    def connect(self, autocommit: bool = True, **settings: Any) -> psycopg.Connection[Any]:
        return psycopg.connect(self.url, autocommit=autocommit, **settings)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self.connect() as connection:
            return connection.execute(query).fetchall()


@dataclass(frozen=True)
class Twins:
    stoa: Database
    postgres: Database

    def create(self, table: str) -> None:
        """An empty table with a column of each type."""
        for position, database in enumerate([self.stoa, self.postgres], 1):
            columns = ", ".join(f"{column[0]} {column[position]}" for column in COLUMNS)
            with database.connect() as connection:
                connection.execute(f"CREATE TABLE {table} ({columns})")

    def fill(self) -> None:
        self.run("CREATE SCHEMA shop", "CREATE TABLE shop.orders (id BIGINT, note TEXT)")
        self.create("things")
        self.run(f"INSERT INTO things VALUES {ROWS}", "CREATE VIEW labels AS SELECT id, label FROM things")

    def run(self, *statements: str) -> None:
        for database in [self.stoa, self.postgres]:
            with database.connect() as connection:
                for statement in statements:
                    connection.execute(statement)
