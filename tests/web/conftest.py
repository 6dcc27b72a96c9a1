from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.web.rig import chromium

VIEWPORT = {"width": 1400, "height": 1000}


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as launched:
        yield launched


@contextmanager
def watched_page(browser):
    errors = []
    with browser.new_context(viewport=VIEWPORT) as context:
        context.set_default_timeout(60_000)
        opened = context.new_page()
        opened.on("pageerror", lambda error: errors.append(error.stack))
        opened.on("console", lambda line: errors.append(line.text) if "Content Security" in line.text else None)
        yield opened, errors


@pytest.fixture
def page(browser):
    """It fails its test on an uncaught error or a breach of the content security policy."""
    with watched_page(browser) as (opened, errors):
        yield opened
    assert not errors


@pytest.fixture(scope="module")
def lasting_page(browser):
    with watched_page(browser) as opened:
        yield opened


@pytest.fixture
def tab(lasting_page):
    """As `page`, but one for all of a module's tests: loading the page is most of what a test costs."""
    opened, errors = lasting_page
    yield opened
    opened.unroute_all()
    opened.set_viewport_size(VIEWPORT)
    opened.evaluate(
        "() => { delete document.hidden; localStorage.removeItem('patternry-name'); location.hash = '#/none' }"
    )
    found, errors[:] = errors[:], []
    assert not found
