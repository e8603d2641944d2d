"""The console's login."""

import pytest
from playwright.sync_api import expect

from harness.browser import console
from harness.secured import password

pytestmark = pytest.mark.stoa_only


def test_a_user_sees_their_topics_until_they_log_out(broker):
    with console(broker.url) as page:
        page.get_by_label("User").fill("ana")
        page.get_by_label("Password").fill("wrong")
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("alert")).to_contain_text("password is wrong")
        page.get_by_label("Password").fill(password("ana"))
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("tbody tr td:first-child")).to_have_text(["orders"])
        token = page.evaluate("JSON.parse(sessionStorage.getItem('stoa')).token")
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("Password")).to_be_visible()
        again = page.request.get(f"{broker.url}/api/v1/topics", headers={"Authorization": f"Bearer {token}"})
        assert again.status == 401
