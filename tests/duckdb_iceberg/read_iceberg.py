"""Writes each query's result as Parquet. Arguments: the catalog, a login, a directory, and the queries."""

import sys
from importlib.resources import files
from pathlib import Path

import duckdb


def main(url: str, user: str, password: str, directory: str, *queries: str) -> None:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in "httpfs", "avro", "iceberg":
        [path] = Path(str(files(f"duckdb_extension_{name}"))).rglob("*.duckdb_extension")
        database.load_extension(str(path))
    login = f"CLIENT_ID '{user}', CLIENT_SECRET '{password}'"
    database.execute(f"ATTACH 'default' AS stoa (TYPE iceberg, ENDPOINT '{url}', {login})")
    # Each snapshot is then younger than the transaction that reads it.
    database.begin()
    for number, query in enumerate(queries):
        database.sql(query).write_parquet(f"{directory}/{number}")


if __name__ == "__main__":
    main(*sys.argv[1:])
