"""A real PostgreSQL, streamed by a real Debezium while it and the broker are killed."""

import datetime as dt
import json
import random
import uuid
from decimal import Decimal

import pytest
from adbc_driver_flightsql import dbapi

from harness.cache import CACHE
from harness.connect import Worker
from harness.postgres import postgres
from harness.waiting import settles, wait_for

pytestmark = [pytest.mark.long, pytest.mark.stoa_only, pytest.mark.timeout(900)]

TOPIC = "shop.public.things"
# As Kafka ships them, but that it stores its offsets more often.
WORKER = {
    "key.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "plugin.path": str(CACHE / "debezium"),
    "offset.flush.interval.ms": "10000",
}


def words(dice, count):
    return [dice.randbytes(8).hex() for _ in range(count)]


def instant(dice):
    return dt.datetime(1900, 1, 1) + dt.timedelta(microseconds=dice.randrange(6 * 10**15))


def unbounded(dice, value):
    return dice.choice([str(value)] * 6 + ["infinity", "-infinity"])


# Each column's type, and how to make a value with so many items.
COLUMNS = {
    "flag": ("boolean", lambda dice, _: dice.random() < 0.5),
    "small": ("smallint", lambda dice, _: dice.randrange(-32768, 32768)),
    "big": ("bigint", lambda dice, _: dice.randrange(-(2**63), 2**63)),
    "ratio": ("double precision", lambda dice, _: dice.choice([dice.random(), 1e300, float("-inf")])),
    "price": ("numeric(12, 2)", lambda dice, _: Decimal(dice.randrange(-(10**11), 10**11)).scaleb(-2)),
    "any_scale": (
        "numeric",
        lambda dice, _: Decimal(dice.randrange(-(10**25), 10**25)).scaleb(-dice.randrange(20)),
    ),
    "day": ("date", lambda dice, _: unbounded(dice, instant(dice).date())),
    "clock": ("time", lambda dice, _: instant(dice).time()),
    "at": ("timestamp", lambda dice, _: unbounded(dice, instant(dice))),
    "zoned": ("timestamptz", lambda dice, _: unbounded(dice, f"{instant(dice)}+05:30")),
    "uuid": ("uuid", lambda dice, _: uuid.UUID(bytes=dice.randbytes(16))),
    "text": ("text", lambda dice, count: 'é"\n'.join(words(dice, count))),
    "bytes": ("bytea", lambda dice, count: dice.randbytes(16 * count)),
    "document": ("jsonb", lambda dice, count: json.dumps({"words": words(dice, count)})),
    "numbers": ("integer[]", lambda dice, count: [dice.randrange(2**31) for _ in range(4 * count)]),
    "longs": ("bigint[]", lambda dice, count: [dice.randrange(2**63) for _ in range(2 * count)]),
    "words": ("text[]", lambda dice, count: [*words(dice, count), None]),
    "uuids": ("uuid[]", lambda dice, count: [uuid.UUID(bytes=dice.randbytes(16)) for _ in range(count)]),
}
# How PostgreSQL gives the value that Stoa should have. An infinity is the furthest that Python has.
FURTHEST = (
    "CASE WHEN isfinite({0}) IS NOT false THEN {0} "
    "WHEN {0} > 'epoch' THEN '9999-12-31 23:59:59.999999' ELSE '0001-01-01' END"
)
SHOWN = {
    "any_scale": "trim_scale(any_scale)::text",
    "uuid": "uuid::text",
    "uuids": "uuids::text[]",
    "document": "document::text",
    "day": FURTHEST.format("day"),
    "at": FURTHEST.format("at") + " AT TIME ZONE 'UTC'",
    "zoned": FURTHEST.format("zoned"),
}


class Table:
    def __init__(self, database):
        self.database, self.dice, self.columns = database, random.Random(1), dict(COLUMNS)
        declared = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
        database.execute(f"SET TIME ZONE 'UTC'; CREATE TABLE things (id integer PRIMARY KEY, {declared})")

    def values(self, names):
        dice = self.dice
        # A value of 500 items is stored apart, and so is left out of the log when it does not change.
        return [
            None if dice.random() < 0.1 else self.columns[name][1](dice, dice.choice([0, 2, 500]))
            for name in names
        ]

    def change(self):
        dice, run = self.dice, self.database.execute
        key, other, kind = dice.randrange(150), dice.randrange(150), dice.random()
        if kind < 0.3:
            marks = ", ".join(f"%s::{kind}" for kind, _ in self.columns.values())
            run(
                f"INSERT INTO things VALUES (%s, {marks}) ON CONFLICT DO NOTHING",
                [key, *self.values(self.columns)],
            )
        elif kind < 0.8:
            names = dice.sample(list(self.columns), 2)
            changes = ", ".join(f"{name} = %s::{self.columns[name][0]}" for name in names)
            run(
                f"UPDATE things SET {changes} WHERE id BETWEEN %s AND %s", [*self.values(names), key, key + 2]
            )
        elif kind < 0.9:
            run(
                "UPDATE things SET id = %s WHERE id = %s AND NOT EXISTS (SELECT FROM things WHERE id = %s)",
                [other, key, other],
            )
        else:
            run("DELETE FROM things WHERE id = %s", [key])

    def work(self, transactions):
        for _ in range(transactions):
            with self.database.transaction(force_rollback=self.dice.random() < 0.1):
                for _ in range(self.dice.randrange(1, 4)):
                    self.change()

    def rows(self):
        shown = ", ".join(SHOWN.get(name, name) for name in self.columns)
        return self.database.execute(f"SELECT id, {shown} FROM things ORDER BY id").fetchall()


def differences(broker, table):
    """The first few, each as a key, a column and the two values."""
    names, expected = ["id", *table.columns], table.rows()
    with dbapi.connect(f"grpc://{broker.http_address}", autocommit=True) as link, link.cursor() as cursor:
        cursor.execute("SELECT * FROM shop.things ORDER BY id")
        found = cursor.fetch_arrow_table().to_pylist()
    if [row["id"] for row in found] != [row[0] for row in expected]:
        return [("keys", sorted({row["id"] for row in found} ^ {row[0] for row in expected}))]
    pairs = [
        (row["id"], name, row.get(name), value)
        for row, values in zip(found, expected, strict=True)
        for name, value in [*zip(names, values, strict=True), ("_error", None)]
    ]
    return [(key, name, str(own)[:200], str(its)[:200]) for key, name, own, its in pairs if own != its][:5]


@pytest.mark.parametrize("partitions", [1, 4])
def test_the_two_tables_end_equal(broker, processes, tmp_path, partitions):
    broker.cli("view", "set", "default", "auto.create.topics.enable=true", f"num.partitions={partitions}")
    worker = Worker(broker, processes, tmp_path, WORKER)
    with postgres() as database:
        table = Table(database)
        table.work(150)
        connector = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "topic.prefix": "shop",
            "database.hostname": "127.0.0.1",
            "database.port": str(database.info.port),
            "database.user": "test",
            "database.dbname": "postgres",
        }
        # By default Debezium sends no truncates.
        connector |= {"skipped.operations": "none"} if partitions > 1 else {}
        worker.start()
        worker.call("PUT", "/connectors/shop/config", connector)
        wait_for("the snapshot", lambda: TOPIC in broker.cli("topic", "list"), timeout_s=120)
        broker.cli("expansion", "create", TOPIC, "--into", "shop.things", "--debezium", "--backfill")
        settles(lambda: differences(broker, table), [], timeout_s=120)
        # Until then, a restart takes a second snapshot, and the deletes in between are never sent.
        wait_for("an offset", lambda: worker.call("GET", "/connectors/shop/offsets")["offsets"], timeout_s=60)

        for round_number in range(6):
            table.work(100)
            if round_number == 1 and partitions > 1:
                database.execute("TRUNCATE things")
            if round_number == 2:
                database.execute("ALTER TABLE things ADD COLUMN added text, ALTER COLUMN small TYPE integer")
                table.columns |= {
                    "added": COLUMNS["text"],
                    "small": ("integer", lambda dice, _: dice.randrange(2**31)),
                }
            if round_number % 2:
                worker.process.kill()
                broker.maintain(TOPIC)
                table.work(50)
                worker.start()
            else:
                broker.crash_and_restart()
            table.work(100)
            settles(lambda: differences(broker, table), [], timeout_s=240)

        events = broker.sql(f'SELECT text(value) AS v FROM kafka_topics."{TOPIC}" WHERE value IS NOT NULL')
        changes = [json.loads(event["v"])["payload"] for event in events]
        positions = [(change["source"]["lsn"], change["op"]) for change in changes if change["op"] != "r"]
        assert len(set(positions)) < len(positions), "no event was sent again"
        assert {"c", "u"} == {change["op"] for change in changes if "unavailable_value" in str(change)}
        for command in ["topic", "maintain", TOPIC], ["expansion", "rebuild", TOPIC]:
            broker.cli(*command)
            assert differences(broker, table) == []
