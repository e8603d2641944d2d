"""A topic's events in the console."""

import json
import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from harness.browser import cell, console, downloaded, follow, press
from harness.cluster import send
from harness.ports import free_ports
from harness.records import Record
from harness.registry import Registry, record

pytestmark = pytest.mark.stoa_only


def expect_values(page, numbers):
    expect(page.locator("td.fills")).to_have_text([f"e{number}" for number in numbers])


def test_pages_jumps_and_searches_keep_their_place(broker, cluster):
    topic = cluster.create_topic(2)
    cluster.produce(topic, [Record(1, f"k{n}", f"e{n}") for n in range(60)])
    time.sleep(0.01)
    between = datetime.now(UTC).isoformat(timespec="milliseconds")
    broker.maintain(topic)
    cluster.produce(topic, [Record(0, "it's", f"e{n}", (("n", f"={n}"),)) for n in range(60, 120)])
    with console(f"{broker.url}/#/topics/{topic}") as page:
        expect_values(page, range(119, 69, -1))
        for button, first, last in ("Older", 69, 20), ("Older", 19, 0), ("Newer", 69, 20), ("Newer", 119, 70):
            press(page, button)
            expect_values(page, range(first, last - 1, -1))
        page.get_by_label("Jump").fill("2026-02-30")
        press(page, "Show")
        expect(page.get_by_role("alert")).to_contain_text("Write the time")
        page.get_by_label("Jump").fill(between)
        press(page, "Show")
        expect_values(page, range(60, 10, -1))
        page.get_by_label("Jump").fill("7")
        page.get_by_label("Partition", exact=True).fill("1")
        press(page, "Show")
        expect_values(page, range(7, -1, -1))
        page.reload()
        expect_values(page, range(7, -1, -1))

        page.get_by_label("Partition", exact=True).fill("")
        searches = [("Key is", "k5", [5]), ("Value contains", "e11", [*range(119, 109, -1), 11])]
        searches += [
            ("Header, as NAME or NAME=VALUE", "n==61", [61]),
            ("Key contains", "'", range(119, 69, -1)),
        ]
        for where, text, found in searches:
            page.get_by_label("Where").select_option(where)
            page.get_by_label("Text").fill(text)
            press(page, "Show")
            expect_values(page, found)


def test_large_binary_and_avro_events_are_shown_whole(broker, cluster):
    topic, registry = cluster.create_topic(1), Registry(broker)
    large = [json.dumps({"n": n, "text": "x" * 200_000, "id": 2**63 + 1}).encode() for n in range(60)]
    schema = {"schema": record({"name": "id", "type": "int"})}
    avro = (
        b"\0" + registry.call("POST", f"/subjects/{topic}-value/versions", schema)["id"].to_bytes(4) + b"\x54"
    )
    registry.produce(topic, lambda value, _: value, [*large, avro, b"\xff\x00\xfe"])
    with console(f"{broker.url}/#/topics/{topic}") as page:
        expect(page.locator("td.fills").nth(2)).to_contain_text("59")
        value = page.get_by_role("group", name="Value")
        for row, text in enumerate(["ff 00 fe", '"id": 42', '"id": 9223372036854775809']):
            page.locator("tbody a").nth(row).click()
            expect(value.locator("pre")).to_contain_text(text)
            assert downloaded(page, value, "Download") == [b"\xff\x00\xfe", avro, large[-1]][row]
            press(page, "Close")


def test_a_tail_misses_nothing_without_a_marker_and_keeps_a_selection(broker, cluster):
    topic = cluster.create_topic(4)

    def produce(numbers):
        broker.cli("produce", topic, "--partition", "2", stdin="".join(f"e{number}\n" for number in numbers))

    produce([0])
    with console(f"{broker.url}/#/topics/{topic}?tail=1") as page:
        expect_values(page, [0])
        produce(range(1, 61))
        expect_values(page, range(60, -1, -1))
        cell(page, "e58").locator("code").dblclick(position={"x": 5, "y": 5})
        produce(range(61, 300))
        expect(page.get_by_text("Paused")).to_be_visible()
        assert page.evaluate("getSelection().toString()") == "e58"
        page.get_by_role("heading", name=topic).click()
        expect_values(page, [*range(299, 199, -1), *range(60, -1, -1)])
        page.get_by_role("link", name="Show them").click()
        expect_values(page, range(199, 149, -1))


def test_a_tail_shows_a_transaction_that_commits_after_many_later_events(broker, cluster):
    topic, producer = cluster.create_topic(2), cluster.transactional_producer("slow")
    producer.begin_transaction()
    send(producer, topic, [Record(0, None, "e0")])
    cluster.produce(topic, [Record(1, None, f"e{number}") for number in range(1, 201)])
    with console(f"{broker.url}/#/topics/{topic}?tail=1") as page:
        expect_values(page, range(200, 150, -1))
        producer.commit_transaction()
        expect_values(page, [0, *range(200, 150, -1)])


def test_an_address_leads_to_its_view(broker):
    broker.cli("view", "create", "other", "--listen", f"127.0.0.1:{free_ports()}")
    for view, event in ("default", "e1"), ("other", "e2"):
        broker.cli("--view", view, "topic", "create", "t", "--partitions", "1")
        broker.cli("--view", view, "produce", "t", stdin=f"{event}\n")
    with console(f"{broker.url}/#/topics/t?view=other") as page:
        expect_values(page, [2])
        follow(page, "Topics")
        page.get_by_label("View").select_option("default")
        follow(page, "t")
        expect_values(page, [1])
        page.go_back()
        page.go_back()
        expect_values(page, [2])


def test_an_event_is_sent_with_headers(broker, cluster):
    topic = cluster.create_topic(1)
    with console(f"{broker.url}/#/topics/{topic}") as page:
        page.get_by_label("Value", exact=True).fill("e1")
        page.get_by_label("Headers").fill("trace")
        press(page, "Send")
        expect(page.get_by_role("alert")).to_contain_text("name=value")
        page.get_by_label("Headers").fill("trace=a=b\n\ntrace=\nnäme= x\n")
        press(page, "Send")
        expect_values(page, [1])
    [event] = cluster.read(topic)
    assert event.headers() == [("trace", b"a=b"), ("trace", b""), ("näme", b" x")]
