"""Headless Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, expect, sync_playwright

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
        page.on(
            "request", lambda request: faults.extend([] if request.url.startswith(url) else [request.url])
        )
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        yield page
        browser.close()
    assert not faults, faults
