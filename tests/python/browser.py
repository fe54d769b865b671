"""Headless Chromium with no network, in which a page's errors and requests fail the test."""

import contextlib
import shutil
from pathlib import Path

import pytest


@contextlib.contextmanager
def chromium():
    api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs Chromium")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=offline)
        yield browser
        browser.close()


@contextlib.contextmanager
def opened(browser, path, width=1280, **options):
    url = Path(path).resolve().as_uri()
    problems, requests = [], set()
    viewport = {"width": width, "height": 900}
    with browser.new_context(offline=True, viewport=viewport, **options) as context:
        context.set_default_timeout(120_000)  # The machine may be busy.
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda message: problems.append(message.text))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.add(request.url))
        page.goto(url)
        assert not problems, problems
        yield page
    assert not problems, problems
    assert requests == {url}


def texts(page, selector):
    """Of all such elements, in view or not."""
    found = page.locator(selector).all_text_contents()
    return [text.replace("\N{NO-BREAK SPACE}", " ") for text in found]
