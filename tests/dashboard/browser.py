"""The dashboard in the system's Chromium."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Locator, Page, Request, expect, sync_playwright

PATIENCE_MS = 60_000
# The browser's own business stays on this machine too.
OFFLINE = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def dashboard() -> Iterator[Page]:
    """At the end, checks all that the page asked for, and that no script failed or was blocked."""
    chromium, origin = shutil.which("chromium"), os.environ["HTTP"] + "/"
    assert chromium, "these tests need chromium on the PATH"
    requests: list[Request] = []
    mishaps: list[str] = []
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=OFFLINE) as browser:
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.context.on("request", lambda request: requests.append(request))
        page.on("pageerror", lambda error: mishaps.append(str(error)))
        page.on("console", lambda message: mishaps.append(message.text))
        response = page.goto(origin)
        assert response and response.headers["content-security-policy"].startswith("default-src 'none';")
        yield page
        assert [said for said in mishaps if "responded with a status of 40" not in said] == []
        urls = [request.url for request in requests] + [page.url]
        assert requests and all(url.startswith(origin) and "gleaner1" not in url for url in urls), urls
        assert page.context.cookies() == [] and page.evaluate("localStorage.length") == 0


def offer(page: Page, bearer: str) -> None:
    page.get_by_label("token").fill(bearer)
    page.keyboard.press("Enter")


@contextmanager
def signed_in(bearer: str) -> Iterator[Page]:
    with dashboard() as page:
        offer(page, bearer)
        expect(page.get_by_label("SQL")).to_be_focused()
        yield page


def run(page: Page, sql: str) -> None:
    page.get_by_label("SQL").fill(sql)
    page.keyboard.press("Control+Enter")


def machine(page: Page, name: str) -> Locator:
    return page.locator("#machines tr", has=page.get_by_text(name, exact=True))


def tips(page: Page, shapes: str) -> Locator:
    return page.locator(f"#query {shapes} > title")
