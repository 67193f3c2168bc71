"""Headless Chromium, and short ways to use the dashboard in it."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.needs import require

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script><b>bold</b>'
_OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
_OFFLINE += ["--disable-component-update", "--disable-sync"]


@contextmanager
def chromium(program="chromium"):
    require(shutil.which("chromium"), "Chromium is not on the PATH")
    expect.set_options(timeout=60_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which(program), args=_OFFLINE) as browser,
    ):
        yield browser


@contextmanager
def strict_page(browser):
    """It fails the test on a script's error, a breach of the page's policy, or a request to another host."""
    with browser.new_page() as page:
        faults = []
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
        assert faults == []


def row(page, text):
    return page.get_by_role("treeitem").filter(has_text=text)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel")


def has_no_markup(page):
    return page.locator("main img, aside img, body script, b:text-is('bold')").count() == 0
