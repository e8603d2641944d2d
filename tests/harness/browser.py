"""Headless Chromium."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

from harness.waiting import PATIENCE_S


@contextmanager
def console(url: str) -> Iterator[Page]:
    """The console's page. It must raise no error, and load nothing from elsewhere."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install chromium, and put it on PATH"
    faults: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
        page = browser.new_page(ignore_https_errors=True, viewport={"width": 1200, "height": 800})
        page.set_default_timeout(PATIENCE_S * 1000)
        expect.set_options(timeout=PATIENCE_S * 1000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        own = re.compile(f"(blob:)?{re.escape(url.partition('/#')[0])}")
        page.on("request", lambda request: faults.extend([] if own.match(request.url) else [request.url]))
        page.on("console", lambda line: faults.extend([line.text] if "Security Policy" in line.text else []))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        yield page
        browser.close()
    assert not faults, faults


def press(within: Page | Locator, name: str) -> None:
    within.get_by_role("button", name=name, exact=True).click()


def follow(page: Page, name: str) -> None:
    page.get_by_role("link", name=name, exact=True).click()


def cell(page: Page, text: str) -> Locator:
    return page.get_by_role("cell", name=text, exact=True)


def type_sql(page: Page, text: str) -> None:
    """In place of what the editor has."""
    page.locator(".CodeMirror").click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(text)


def downloaded(page: Page, within: Page | Locator, button: str) -> bytes:
    with page.expect_download() as download:
        press(within, button)
    return Path(download.value.path()).read_bytes()
