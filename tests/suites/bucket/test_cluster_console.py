"""A cluster in the console."""

import pytest
from playwright.sync_api import expect

from harness.browser import cell, console

pytestmark = [pytest.mark.stoa_only, pytest.mark.long]


def test_the_health_page_follows_the_nodes(nodes):
    one, two = nodes.add(), nodes.add()
    nodes.await_balance(one, two)
    with console(f"{one.url}/#/health") as page:
        expect(cell(page, two.url)).to_be_visible()
        two.kill()
        expect(cell(page, two.url)).to_be_hidden()
        expect(cell(page, one.url)).to_be_visible()
