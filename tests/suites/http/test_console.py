"""The console, in headless Chromium."""

import json

import pytest
from playwright.sync_api import expect

from harness.browser import console

pytestmark = pytest.mark.stoa_only

MARKUP = '<img src="x" onerror="alert(1)"><b>, "bold"</b>'


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def cell(page, text):
    return page.get_by_role("cell", name=text, exact=True)


def test_a_topic_is_made_tailed_expanded_queried_changed_and_deleted(broker):
    with console(broker.url) as page:
        page.get_by_label("Name").fill("no spaces")
        press(page, "Create")
        expect(page.get_by_text("is not a valid name")).to_be_visible()
        page.get_by_label("Name").fill("orders")
        press(page, "Create")
        expect(page.get_by_text("No events")).to_be_visible()

        page.get_by_label("Tail").check()
        event = json.dumps({"id": 9007199254740993, "note": MARKUP})
        broker.cli("produce", "orders", "--partition", "0", stdin=f"{event}\n{MARKUP}\n")
        expect(cell(page, MARKUP)).to_be_visible()
        expect(page.locator("main img, main b")).to_have_count(0)
        page.get_by_label("Tail").uncheck()
        page.get_by_label("From offset").fill("1")
        press(page, "Show")
        expect(page.locator("tbody tr")).to_have_count(1)

        follow(page, "Expansion")
        expect(page.get_by_label("Columns")).to_have_value("id BIGINT, note VARCHAR")
        page.get_by_label("Also the earlier events").uncheck()
        press(page, "Expand")
        expect(page.get_by_text("No event has an error")).to_be_visible()
        broker.cli("produce", "orders", stdin=f"{event}\n{MARKUP}\n")
        page.reload()
        expect(cell(page, MARKUP)).to_be_visible()

        follow(page, "Query it")
        press(page, "Run")
        expect(cell(page, "9007199254740993")).to_be_visible()
        expect(cell(page, MARKUP)).to_be_visible()
        page.locator("textarea").fill("SELECT nothing")
        page.locator("textarea").press("Control+Enter")
        expect(page.get_by_role("alert")).to_contain_text("nothing")

        follow(page, "Topics")
        follow(page, "orders")
        follow(page, "Settings")
        page.get_by_label("retention.ms", exact=True).fill("2d")
        press(page, "Save")
        expect(page.get_by_label("retention.ms", exact=True)).to_have_value("172800000")
        press(page, "Delete topic")
        expect(page.get_by_text("No topics")).to_be_visible()


def test_throughput_and_lag_are_live(broker):
    broker.cli("topic", "create", "t", "--partitions", "1")
    broker.cli("group", "reset", MARKUP, "--topic", "t", "--to", "earliest")
    with console(broker.url) as page:
        expect(page.locator("output").first).to_have_text("0")
        broker.cli("produce", "t", stdin="event\n" * 1234)
        # A chart's highest point is drawn at this height.
        page.locator('td polyline[points*=",10.7"]').wait_for(state="attached")
        follow(page, "Groups")
        expect(cell(page, "1,234")).to_be_visible()
        follow(page, MARKUP)
        expect(page.get_by_role("heading", name="Empty, lag 1,234")).to_be_visible()
        press(page, "Delete group")
        expect(page.get_by_text("No groups")).to_be_visible()
