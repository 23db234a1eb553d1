import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSERS = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome", "microsoft-edge"]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


# Not for the whole session: Playwright's event loop would stay running under the other tests.
@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need Chromium: apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page with empty storage, which fails its test on an error or a request to the network."""
    problems = []

    def check_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            problems.append(f"requested {request.url}")

    def check_message(message):
        if message.type == "error":
            problems.append(message.text)

    context = browser.new_context()
    context.set_default_timeout(15_000)
    context.on("request", check_request)
    context.on("console", check_message)
    context.on("weberror", lambda error: problems.append(str(error.error)))
    yield context.new_page()
    context.close()
    assert not problems
