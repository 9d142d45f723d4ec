"""A page in its own browser context. Any script error fails the test."""

import itertools
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import launch_chromium, launch_firefox

_dataset_numbers = itertools.count()
expect.set_options(timeout=30_000)


# Playwright's event loop would interfere with other tests, so it ends with each module.
@pytest.fixture(scope="module")
def browser(request):
    if firefox_program := os.environ.get("FIREFOX_PROGRAM"):
        launcher = launch_firefox(firefox_program)
    else:
        launcher = launch_chromium(request.getfixturevalue("chromium_program"))
    with launcher as launched:
        yield launched


@pytest.fixture
def open_page(browser, server):
    """Return a function that opens a server's page, given the options of a Playwright context."""
    contexts, errors = [], []

    def record_csp_violation(message):
        if "Content Security Policy" in message.text.replace("-", " "):
            errors.append(message.text)

    def open_url(url=server.url, **options):
        context = browser.new_context(**{"viewport": {"width": 1280, "height": 800}, **options})
        contexts.append(context)
        context.add_init_script(path=Path(__file__).with_name("network.js"))
        context.on("weberror", lambda event: errors.append(event.error))
        context.on("console", record_csp_violation)
        page = context.new_page()
        page.goto(url)
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture
def dataset_name():
    return f"page-{next(_dataset_numbers)}"
