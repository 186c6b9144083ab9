from urllib.parse import urldefrag

import pytest

from Testing.helpers import requirements
from Testing.report.html.browsers import BROWSER_NAMES, start_browser


@pytest.fixture(scope="session", params=BROWSER_NAMES)
def browser_page(request, tmp_path_factory):
    with start_browser(request.param) as driver:
        page_module = requirements.require_module("Testing.report.html.page")
        yield page_module.ReportPage(driver, tmp_path_factory.mktemp(request.param))


@pytest.fixture
def open_report(browser_page):
    """Yield a function that opens a copy of report.html alone.

    A request, an error or a console message fails the test.
    """
    browser_page.requested_urls.clear()
    browser_page.messages.clear()
    yield browser_page.open_report
    browser_page.driver.get("about:blank")
    urls = {urldefrag(url).url for url in browser_page.requested_urls} - set(
        browser_page.opened_urls
    )
    assert [url for url in urls if not url.startswith(("data:", "blob:", "about:"))] == []
    assert browser_page.messages == []
