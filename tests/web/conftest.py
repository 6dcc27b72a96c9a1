import pytest
from playwright.sync_api import expect

from tests.web.rig import chromium


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """It fails its test on an uncaught error or a breach of the content security policy."""
    errors = []
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        context.set_default_timeout(60_000)
        opened = context.new_page()
        opened.on("pageerror", lambda error: errors.append(error.stack))
        opened.on("console", lambda line: errors.append(line.text) if "Content Security" in line.text else None)
        yield opened
    assert not errors
