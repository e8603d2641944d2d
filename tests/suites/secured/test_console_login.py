"""The console's login, and its page of users and ACLs."""

import pytest
from playwright.sync_api import expect

from harness.browser import cell, console, follow, press, type_sql
from harness.secured import password

pytestmark = pytest.mark.stoa_only


def log_in(page, user, secret=None):
    page.get_by_label("User").fill(user)
    page.get_by_label("Password").fill(secret or password(user))
    press(page, "Log in")


def test_a_user_has_their_topics_and_their_sql_until_they_log_out(broker):
    with console(broker.url) as page:
        log_in(page, "ana", "wrong")
        expect(page.get_by_role("alert")).to_contain_text("password is wrong")
        log_in(page, "ana")
        expect(page.locator("tbody tr td:first-child")).to_have_text(["orders"])
        follow(page, "SQL")
        type_sql(page, "SELECT 'private'")
        press(page, "Run")
        expect(cell(page, "private")).to_be_visible()
        token = page.evaluate("JSON.parse(sessionStorage.getItem('stoa')).token")
        press(page, "Log out")
        log_in(page, "root")
        expect(page.locator(".CodeMirror")).to_be_visible()
        assert "'private'" not in page.content() + page.evaluate("JSON.stringify(sessionStorage)")
        again = page.request.get(f"{broker.url}/api/v1/topics", headers={"Authorization": f"Bearer {token}"})
        assert again.status == 401


def test_an_admin_gives_access_with_their_password(broker):
    with console(f"{broker.url}/#/access") as page:
        log_in(page, "root")
        user, rule = (page.get_by_role("form", name=name) for name in ("New user", "New ACL"))
        for form, label, fields in [
            (user, "Create user", {"Name": "bo", "New password": "secret"}),
            (rule, "Add ACL", {"User": "bo", "Name": "private"}),
        ]:
            for name, value in (fields | {"Your own password": password("root")}).items():
                form.get_by_label(name, exact=True).fill(value)
            press(form, label)
        expect(cell(page, "bo")).to_have_count(2)
        assert "bo" in broker.cli("acl", "list")
        press(page.get_by_role("row").filter(has_text="private"), "Remove")
        expect(cell(page, "bo")).to_have_count(1)
