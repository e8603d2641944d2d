"""The console's pages, in headless Chromium."""

import json
import time

import pytest
from playwright.sync_api import expect

from harness.broker import Stoa
from harness.browser import cell, console, follow, press, type_sql
from harness.registry import record
from harness.waiting import settles

pytestmark = pytest.mark.stoa_only

MARKUP = '<img src="x" onerror="alert(1)"><b>, "bold"</b>'


def test_a_topic_is_made_tailed_expanded_queried_changed_and_deleted(broker):
    with console(broker.url) as page:
        expect(page.get_by_text(f"point a Kafka client at {broker.bootstrap}")).to_be_visible()
        page.get_by_label("Name").fill("no spaces")
        press(page, "Create")
        expect(page.get_by_text("is not a valid name")).to_be_visible()
        page.get_by_label("Name").fill("2024-events")
        press(page, "Create")
        expect(page.get_by_text(f"kcat -P -b {broker.bootstrap} -t 2024-events")).to_be_visible()

        event = json.dumps({"id": 9007199254740993, "note": MARKUP})
        page.get_by_label("Value", exact=True).fill(event)
        page.get_by_role("button", name="Send").dblclick()
        expect(cell(page, event)).to_be_visible()
        expect(page.get_by_text("Sent 1 event.")).to_be_visible()
        broker.cli("produce", "2024-events", stdin=f"{MARKUP}\n")
        expect(cell(page, MARKUP)).to_be_visible()
        expect(page.locator("main img, main b")).to_have_count(0)

        follow(page, "Expansion")
        columns = page.get_by_label("Columns", exact=True)
        expect(columns).to_have_value("id BIGINT, note VARCHAR")
        expect(cell(page, "9007199254740993")).to_be_visible()
        columns.fill("id BIGINT, note VARCHAR, copy VARCHAR PATH 'id'")
        expect(cell(page, "9007199254740993")).to_have_count(2)
        press(page, "Expand")
        expect(page.get_by_role("heading", name="Errors: 1,")).to_be_visible()
        expect(cell(page, MARKUP)).to_be_visible()

        follow(page, "Query it")
        expect(page.locator(".CodeMirror")).to_contain_text("public.topic_2024_events")
        press(page, "Run")
        expect(cell(page, "9007199254740993")).to_have_count(2)
        type_sql(page, "SELECT nothing")
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("alert")).to_contain_text("nothing")
        follow(page, "Tables")
        follow(page, "public.topic_2024_events")
        expect(cell(page, "9007199254740993")).to_have_count(2)

        follow(page, "Topics")
        follow(page, "2024-events")
        follow(page, "Settings")
        expect(page.get_by_label("segment.ms", exact=True)).to_be_hidden()
        setting = page.get_by_role("form", name="Change retention.ms", exact=True)
        setting.get_by_role("textbox").fill("soon")
        press(setting, "Save")
        expect(setting.get_by_role("alert")).to_be_in_viewport()
        setting.get_by_role("textbox").fill("2d")
        press(setting, "Save")
        expect(setting.get_by_role("textbox")).to_have_value("172800000")
        press(page, "Delete topic")
        expect(page.get_by_text("No topics yet")).to_be_visible()


def test_throughput_and_lag_are_live_and_offsets_are_reset(broker):
    broker.cli("topic", "create", "t", "--partitions", "1")
    broker.cli("group", "reset", MARKUP, "--topic", "t", "--to", "earliest")
    with console(broker.url) as page:
        row = page.locator("tbody tr").element_handle()
        broker.cli("produce", "t", stdin="event\n" * 1234)
        # A chart's highest point is drawn at this height.
        page.locator('td polyline[points*=",10.7"]').wait_for(state="attached")
        assert row.evaluate("row => row.isConnected")
        follow(page, "Groups")
        expect(cell(page, "1,234")).to_be_visible()
        page.get_by_role("link", name=MARKUP).hover()
        page.mouse.down()
        broker.cli("produce", "t", stdin="event\n")
        expect(cell(page, "1,235")).to_be_visible()
        page.mouse.up()
        expect(page.get_by_role("heading", name="Empty, lag 1,235")).to_be_visible()
        page.get_by_label("To", exact=True).select_option("An offset")
        page.get_by_label("Offset, or time").fill("1200")
        press(page, "Reset")
        expect(page.get_by_role("heading", name="Empty, lag 35")).to_be_visible()
        press(page, "Delete group")
        expect(page.get_by_text("No groups yet")).to_be_visible()


def test_a_backfills_count_moves_and_a_table_is_rebuilt(broker):
    broker.cli("topic", "create", "t", "--partitions", "1")
    broker.cli("produce", "t", stdin='{"id": 1, "note": "kept"}\n')
    broker.cli("expansion", "create", "t", "--into", "public.t", "--columns", "id BIGINT", "--backfill")
    with console(broker.url) as page:
        # A real backfill can end between two looks, so the server's answer gets these counts.
        slow = {}
        page.route("**/t/expansion?*", lambda route: route.fulfill(json=route.fetch().json() | slow))
        page.goto(f"{broker.url}/#/topics/t/expansion")
        for remaining in 2000, 1000:
            slow["backfill_remaining"] = remaining
            expect(page.get_by_text(f"Backfilling: {remaining:,} earlier events")).to_be_visible()
        slow.clear()
        expect(page.get_by_text("Backfilling")).to_be_hidden()

        page.get_by_text("Rebuild the table").click()
        page.get_by_label("Or these").fill("id BIGINT, note TEXT")
        press(page, "Rebuild")
        expect(cell(page, "VARCHAR")).to_be_visible()
    settles(lambda: broker.sql("SELECT id, note FROM public.t"), [{"id": 1, "note": "kept"}])


def test_the_console_outlasts_a_restart_during_a_backfill(broker):
    broker.cli("topic", "create", "t", "--partitions", "1")
    broker.cli("produce", "t", stdin='{"id": 1}\n' * 300_000)
    with console(f"{broker.url}/#/topics/t/expansion") as page:
        press(page, "Expand")
        expect(page.get_by_text("No event has an error")).to_be_visible()
        broker.kill()
        expect(page.get_by_text("The server does not answer")).to_be_visible()
        follow(page, "Health")
        broker.start()
        expect(cell(page, "Serving")).to_have_count(2)
        expect(page.get_by_text("The server does not answer")).to_be_hidden()


def test_schemas_have_versions(broker):
    with console(f"{broker.url}/#/schemas") as page:
        expect(page.get_by_text(f"schema.registry.url={broker.url}/registry")).to_be_visible()
        page.get_by_label("Subject").fill("a/b-value")
        page.get_by_label("Schema").fill(record(first := {"name": "id", "type": "int"}))
        press(page, "Register")
        expect(page.get_by_role("link", name="Version 1")).to_be_visible()
        page.get_by_label("Schema").fill(record(first, added := {"name": "note", "type": "string"}))
        press(page, "Register")
        expect(page.get_by_role("alert")).to_contain_text("note")
        page.get_by_label("Schema").fill(record(first, added | {"default": ""}))
        press(page, "Register")
        expect(page.locator("pre")).to_contain_text("note")
        follow(page, "Version 1")
        expect(page.locator("pre")).not_to_contain_text("note")


def test_a_mirror_is_made_and_promoted(broker, tmp_path):
    (tmp_path / "source").mkdir()
    source = Stoa(tmp_path / "source", shards=1)
    source.start()
    try:
        source.cli("topic", "create", "t", "--partitions", "1")
        source.cli("produce", "t", stdin="event\n" * 77)
        with console(f"{broker.url}/#/mirrors") as page:
            page.get_by_label("Name").fill("old")
            page.get_by_label("From").fill(source.bootstrap)
            press(page, "Create")
            expect(cell(page, "77")).to_be_visible()
            press(page, "Promote")
            expect(cell(page, "promoted")).to_be_visible()
    finally:
        source.kill()


def test_no_page_is_wider_than_a_phone(broker):
    broker.cli("demo", "--duration", "0s")
    pages = ["topics", "topics/demo_orders", "topics/demo_orders/expansion", "topics/demo_orders/settings"]
    with console(broker.url) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        for name in [*pages, "tables/demo/orders", "sql", "groups", "schemas", "mirrors", "access", "health"]:
            page.goto(f"{broker.url}/#/{name}")
            page.locator("main section").first.wait_for()
            time.sleep(0.5)
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, name
