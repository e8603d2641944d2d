"""psycopg 2, asyncpg, SQLAlchemy and pandas. The other files use psycopg 3."""

import asyncio
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal

import asyncpg
import pandas as pd
import psycopg2
import psycopg2.extras
import pytest
import sqlalchemy

pytestmark = pytest.mark.stoa_only

THINGS = "SELECT * FROM things ORDER BY id"
WRITTEN = "id, price, label, raw, born, clock, seen, tags, counts, wide"
ROW = (
    1, Decimal("123456789012345678.901234"), "it's \\", b"\0\\'", date(2026, 1, 2), time(3, 4, 5, 6),
    datetime(2026, 1, 2, 3, 4, 5, 6, UTC), ["a", None, 'b"'], [], 0.1,
)  # fmt: skip


def test_psycopg2(twins, same, table):
    twins.create(table)

    def use(database):
        with closing(psycopg2.connect(database.url)) as connection, connection, connection.cursor() as cursor:
            buyer = psycopg2.extras.Json({"n": 1, "city": "é"})
            cursor.execute(f"INSERT INTO {table} ({WRITTEN}, buyer) VALUES %s", [(*ROW, buyer)])
            cursor.execute(f"SELECT * FROM things UNION ALL SELECT * FROM {table} ORDER BY id, price")
            rows = [[bytes(cell) if isinstance(cell, memoryview) else cell for cell in row] for row in cursor]
            return [column[:2] for column in cursor.description], rows

    assert len(same(use)[1]) == 5


def test_asyncpg(twins, same, table):
    twins.create(table)

    async def use(database):
        async with asyncpg.create_pool(database.url, min_size=1) as pool, pool.acquire() as connection:
            values = ", ".join(f"${number + 1}" for number in range(len(ROW)))
            await connection.executemany(f"INSERT INTO {table} ({WRITTEN}) VALUES ({values})", [ROW] * 3)
            things = await connection.fetch(THINGS)
            schema, name = table.split(".")
            await connection.copy_records_to_table(name, schema_name=schema, records=things)
            changed = await connection.execute(f"UPDATE {table} SET small = $1 WHERE id = ANY($2)", 5, [3, 4])
            statement = await connection.prepare(f"SELECT * FROM {table} WHERE seen > $1 OR id > $2 LIMIT $3")
            async with connection.transaction():
                rows = [
                    repr(row)
                    async for row in statement.cursor(
                        datetime.min.replace(year=1900, tzinfo=UTC), 0, 9, prefetch=2
                    )
                ]
            return things, changed, statement.get_parameters(), statement.get_attributes(), sorted(rows)

    assert len(same(lambda each: asyncio.run(use(each)))[-1]) == 7


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy_reflects_the_tables(same, driver):
    def reflect(database):
        engine = sqlalchemy.create_engine(database.url.replace("postgresql", f"postgresql+{driver}"))
        tables, inspector = sqlalchemy.MetaData(), sqlalchemy.inspect(engine)
        tables.reflect(engine, views=True)
        tables.reflect(engine, schema="shop")
        things = tables.tables["things"]
        with engine.connect() as connection:
            rows = connection.execute(
                sqlalchemy.select(things.c.tags, things.c.buyer).where(things.c.id == 1)
            ).all()
        facts = [
            inspector.get_view_names(),
            inspector.has_table("missing"),
            "shop" in inspector.get_schema_names(),
        ]
        engine.dispose()
        return {name: repr(table) for name, table in tables.tables.items()}, rows, facts

    assert sorted(same(reflect)[0]) == ["labels", "shop.orders", "things"]


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_pandas_writes_and_reads(same, table, driver):
    frame = pd.DataFrame(
        {
            "n": range(1500),
            "Ratio": [1 / 3, None, 1e300] * 500,
            "text": ["it's", None, "é"] * 500,
            "at": pd.date_range("2026-01-01", periods=1500, freq="1001ms", tz="UTC"),
            "ok": [True, False] * 750,
        }
    )

    def use(database):
        engine = sqlalchemy.create_engine(database.url.replace("postgresql", f"postgresql+{driver}"))
        schema, name = table.split(".")
        for how in ["fail", "replace", "append"]:
            frame.to_sql(name, engine, schema=schema, if_exists=how)
        frames = [
            pd.read_sql(f"SELECT * FROM {table} ORDER BY n", engine),
            pd.read_sql_table(name, engine, schema=schema).sort_values("n"),
            pd.read_sql("SELECT id, price, seen, tags FROM things ORDER BY id", engine),
        ]
        engine.dispose()
        return [(str(each.dtypes), each.to_csv(index=False)) for each in frames]

    assert same(use)[0][1].count("\n") == 3001
