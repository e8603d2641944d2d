"""`--evolve` and `rebuild` beside producers and readers, and what the commands say."""

import json
import subprocess
import threading

import pytest
from confluent_kafka import KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.schema_registry.avro import AvroSerializer

from harness.registry import record
from harness.waiting import PATIENCE_S, wait_for

pytestmark = [pytest.mark.stoa_only, pytest.mark.usefixtures("registry")]


def produce(broker, values):
    broker.cli(
        "produce", "orders", "--partition", "0", stdin="".join(json.dumps(each) + "\n" for each in values)
    )


def attempt(broker, *arguments, stdin=""):
    command = [broker.binary, *arguments, "--url", broker.url]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_S)


def create(broker, *options):
    return broker.cli("expansion", "create", "orders", "--into", "orders", *options)


def show(broker):
    return json.loads(broker.cli("expansion", "show", "orders", "--json"))


def test_each_new_field_is_in_its_first_row_whoever_brings_it(broker):
    create(broker, "--evolve")

    def write(partition):
        producer = Producer({"bootstrap.servers": broker.bootstrap, "enable.idempotence": True})
        for number in range(20):
            name = f"f{partition}_{number}"
            producer.produce(
                "orders", json.dumps({"name": name, name: 1, "o": {name: 1}}), partition=partition
            )
            producer.flush(PATIENCE_S)

    produce(broker, [{"name": "first", "first": 1, "o": {"first": 1}}])
    writers = [threading.Thread(target=write, args=[partition]) for partition in (0, 1)]
    for writer in writers:
        writer.start()
    while True:
        is_done = not any(writer.is_alive() for writer in writers)
        rows = broker.sql("SELECT * FROM orders")
        assert all(row["o"] is not None for row in rows)
        if is_done:
            break
    assert len(rows) == 41
    assert all(row[row["name"]] == row["o"][row["name"]] == 1 and row["_excess"] is None for row in rows)


def test_a_rebuild_leaves_no_gap_and_carries_expired_rows_over(broker):
    create(broker, "--columns", "id INT, price VARCHAR")
    produce(broker, [{"id": number, "price": "1.5", "extra": number} for number in range(20_000)])
    broker.sql("INSERT INTO orders (id, price) VALUES (-1, 'free')")
    admin = AdminClient({"bootstrap.servers": broker.bootstrap})
    for deletion in admin.delete_records([TopicPartition("orders", 0, 5000)]).values():
        deletion.result()
    added = broker.cli("expansion", "add-columns", "orders", "extra INT")
    assert "null" in added
    assert "rebuild" in added

    broker.cli(
        "expansion",
        "rebuild",
        "orders",
        "--columns",
        "id BIGINT, price DECIMAL(9, 2), extra INT",
        "--no-wait",
    )
    broker.crash_and_restart()
    total, is_over = 20_001, False
    while not is_over:
        is_over = show(broker)["rebuild"] is None
        produce(broker, [{"id": total, "price": 1.5, "extra": 0}])
        total += 1
        assert broker.sql("SELECT count(*) AS n, count(DISTINCT id) AS ids FROM orders") == [
            {"n": total, "ids": total}
        ]
    [found] = broker.sql(
        "SELECT sum(price) AS price, count(extra) AS extra, max(_error) AS error FROM orders"
    )
    assert found == {
        "price": 1.5 * (total - 1),
        "extra": total - 5001,
        "error": 'price: "free" is not a number',
    }
    assert "1 row has an error" in broker.cli("expansion", "show", "orders")


def test_a_rebuild_waits_for_an_open_transaction_and_can_be_cancelled(broker):
    create(broker, "--columns", "id INT")
    producer = Producer({"bootstrap.servers": broker.bootstrap, "transactional.id": "t"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("orders", '[{"id": 1}, {"id": 2}]')
    producer.flush()
    rebuild = ["expansion", "rebuild", "orders", "--explode", "--no-wait"]
    broker.cli(*rebuild)
    for change in ["INSERT INTO orders (id) VALUES (9)", "ALTER TABLE orders ADD COLUMN x INT"]:
        assert "being rebuilt" in attempt(broker, "sql", change).stderr
    broker.cli("expansion", "rebuild", "orders", "--cancel")
    assert show(broker)["rebuild"] is None
    broker.cli(*rebuild)
    producer.commit_transaction()
    wait_for("the swap", lambda: show(broker)["explode"])
    assert broker.sql("SELECT id, _index FROM orders ORDER BY 1") == [
        {"id": 1, "_index": 0},
        {"id": 2, "_index": 1},
    ]


def test_a_strict_expansion_stores_nothing_of_a_bad_batch(broker):
    create(broker, "--columns", "id INT NOT NULL", "--strict")
    producer, errors = Producer({"bootstrap.servers": broker.bootstrap}), []
    producer.produce("orders", "{}", on_delivery=lambda error, _: errors.append(error))
    producer.flush(PATIENCE_S)
    assert [error.code() for error in errors] == [KafkaError.INVALID_RECORD]
    lines = "".join(f'{key}:{{"id": 1}}\n' for key in range(9)) + '9:{"id": "x"}\n'
    assert (
        'record 9: id: "x"'
        in attempt(broker, "produce", "orders", "--key-separator", ":", stdin=lines).stderr
    )
    assert broker.sql("SELECT count(*) AS n FROM kafka_topics.orders") == [{"n": 0}]


def test_inference_reads_all_that_it_will_backfill(broker):
    produce(broker, [{"score": 0.5, "_value": 21.5}] * 3000 + [{"score": 1}] * 3000)
    assert '"_value_2"' in create(broker, "--infer", "--backfill")
    found = broker.sql(
        "SELECT sum(score) AS total, count(_value_2) AS kept, count(_error) AS errors FROM orders"
    )
    assert found == [{"total": 4500, "kept": 3000, "errors": 0}]


@pytest.mark.parametrize(
    ("value", "option"),
    [
        ([{"n": 1}], "--explode"),
        (
            {"schema": {"type": "struct", "fields": [{"field": "n", "type": "int8"}]}, "payload": {"n": 1}},
            "--connect",
        ),
    ],
)
def test_inference_names_the_option_that_the_events_need(broker, value, option):
    produce(broker, [value])
    assert option in attempt(broker, "expansion", "create", "orders", "--into", "orders", "--infer").stderr
    create(broker, "--infer", "--backfill", option)
    assert broker.sql("SELECT n FROM orders") == [{"n": 1}]


def test_columns_take_paths_and_units(broker):
    columns = "who VARCHAR PATH '$key', day DATE PATH 'a.\"b.c\"' UNIT days NOT NULL, unit VARCHAR, path INT"
    create(broker, "--columns", columns)
    broker.cli(
        "produce",
        "orders",
        "--key-separator",
        "|",
        stdin='ada|{"a": {"b.c": 20793}, "unit": "m", "path": 1}\n',
    )
    assert broker.sql('SELECT who, day, unit, "path" FROM orders') == [
        {"who": "ada", "day": "2026-12-06", "unit": "m", "path": 1}
    ]


def test_blank_lines_are_counted_or_skipped(broker):
    assert "2 blank lines" in attempt(broker, "produce", "orders", stdin="a\n\r\n \n").stderr
    assert attempt(broker, "produce", "orders", "--skip-blank-lines", stdin="a\n\r\n \n").stderr == ""
    assert broker.sql("SELECT count(*) AS n FROM kafka_topics.orders") == [{"n": 4}]


def test_a_rebuild_that_infers_keeps_what_was_declared_and_what_was_dropped(broker):
    columns = (
        "id INT NOT NULL, at TIMESTAMP UNIT seconds, total DECIMAL(9, 2), city VARCHAR PATH 'a.city', pii INT"
    )
    create(broker, "--evolve", "--columns", columns)
    broker.cli("expansion", "drop-columns", "orders", "pii")
    produce(broker, [{"id": id, "at": 1, "total": 1.5, "a": {"city": "x"}, "pii": 1} for id in (1, 1.5)])
    broker.cli("expansion", "rebuild", "orders", "--infer")
    found = {each["name"]: (each["type"], each.get("not_null")) for each in show(broker)["columns"]}
    types = {"at": "TIMESTAMP", "total": "DECIMAL(9, 2)", "city": "VARCHAR"}
    assert found == {"id": ("DOUBLE", True)} | {name: (kind, None) for name, kind in types.items()}
    assert "lacks the columns" in broker.cli("expansion", "rebuild", "orders", "--columns", "id DOUBLE")


def test_a_rebuild_keeps_the_rows_of_events_whose_schema_is_gone(broker, registry):
    schema = record({"name": "s", "type": json.loads(record({"name": "x", "type": "int"}, name="S"))})
    registry.produce("orders", AvroSerializer(registry.client(), schema), [{"s": {"x": 7}}])
    create(broker, "--registry", "--backfill")
    broker.cli("schema", "delete", "orders-value", "--permanent")
    broker.cli("expansion", "rebuild", "orders", "--columns", "x BIGINT PATH 's.x'")
    assert broker.sql("SELECT x, _error FROM orders") == [{"x": 7, "_error": None}]


def test_a_strict_expansion_that_evolves_takes_a_request_whole(broker):
    create(broker, "--strict", "--evolve")
    lines = "".join(f'{key}|{{"x": {json.dumps(key or "text")}}}\n' for key in range(9))
    broker.cli("produce", "orders", "--key-separator", "|", stdin=lines)
    assert broker.sql("SELECT count(x) AS n FROM orders") == [{"n": 9}]
