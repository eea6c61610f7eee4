import pytest
from pages import browsers


# Playwright keeps an event loop running while it is open, which other modules' tests must not meet.
@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with getattr(browsers, request.param)() as opened:
        yield opened


@pytest.fixture
def tab(browser):
    """In each browser. Any script error, or request for anything but the page, fails the test."""
    browser.faults()
    yield browser
    assert browser.faults() == []
