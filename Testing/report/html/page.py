"""Reads and operates report.html in a browser. Every `selector` is a CSS selector."""

import base64
import shutil

from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.print_page_options import PrintOptions
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

VIEWPORT = {"width": 1366, "height": 768}
TIMEOUT_SECONDS = 30
# A request that the Content-Security-Policy blocks raises no network event.
LOG_POLICY_VIOLATIONS = """() => addEventListener("securitypolicyviolation",
    (event) => console.error(`${event.violatedDirective} blocked ${event.blockedURI}`))"""


class ReportPage:
    """A browser tab that records its `requested_urls`, and its errors and logs in `messages`."""

    def __init__(self, driver, directory):
        self.driver, self.directory = driver, directory
        self.opened_urls, self.requested_urls, self.messages = [], [], []
        self.download_directory = directory / "downloads"
        self.download_directory.mkdir()
        driver.browser.set_download_behavior(True, str(self.download_directory))
        driver.browsing_context.set_viewport(driver.current_window_handle, VIEWPORT)
        driver.script.add_preload_script(LOG_POLICY_VIOLATIONS)
        driver.script.add_console_message_handler(self.messages.append)
        driver.script.add_javascript_error_handler(self.messages.append)
        driver.network.add_event_handler(
            "before_request", lambda event: self.requested_urls.append(event["request"]["url"])
        )

    def open_report(self, result):
        """Open a copy of the report of `result`, without the result's other files."""
        copy = self.directory / f"copy{len(self.opened_urls)}.html"
        self.opened_urls.append(shutil.copy(result.folder / "report.html", copy).as_uri())
        self.driver.get(self.opened_urls[-1])
        return self

    def wait_until(self, condition):
        """Return the first true value of `condition()`."""
        return WebDriverWait(self.driver, TIMEOUT_SECONDS, 0.02).until(lambda _: condition())

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def find_all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector, text=None):
        """Wait for and return the first match of `selector`, with exactly `text` if not None."""
        expression = """[...document.querySelectorAll(arguments[0])]
            .find((x) => arguments[1] === null || x.textContent.trim() === arguments[1])"""
        return self.wait_until(lambda: self.evaluate(expression, selector, text))

    def read_property(self, selector, name):
        """Return the DOM property `name` of each match of `selector`."""
        expression = "[...document.querySelectorAll(arguments[0])].map((x) => x[arguments[1]])"
        return self.evaluate(expression, selector, name)

    def read_texts(self, selector):
        return self.read_property(selector, "innerText")

    def read_text(self, selector):
        return self.read_texts(selector)[0]

    def read_column(self, column_number=1):
        self.wait_until(lambda: not self.find_all("[aria-busy=true]"))
        return self.read_texts(f".features td:nth-child({column_number})")

    def click(self, selector, text=None):
        element = self.find(selector, text)
        # WebDriver would scroll it to an edge, where a sticky heading can cover it.
        self.evaluate("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()

    def press_keys(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def search_features(self, text):
        self.find("[type=search]").send_keys(text)

    def open_feature(self, name):
        self.click(".features td button", name)

    def find_menu(self, label):
        return Select(self.find(f"select[aria-label='{label}']"))

    def select_option(self, label, text):
        self.find_menu(label).select_by_visible_text(text)

    def download_file(self, selector, text):
        """Click a button, and return the name and the content of the file that it saves."""

        def find_finished_file():
            files = list(self.download_directory.iterdir())
            is_finished = len(files) == 1 and files[0].suffix in (".csv", ".png", ".svg", ".txt")
            return files[0] if is_finished and files[0].stat().st_size else None

        self.click(selector, text)
        file = self.wait_until(find_finished_file)
        content = file.read_bytes()
        file.unlink()
        return file.name, content

    def print_pdf(self):
        """Return the page printed on A4, with the margins of print.css."""
        options = PrintOptions()
        options.set_page_size(PrintOptions.A4)
        options.margin_left = options.margin_right = 1.2
        options.margin_top = options.margin_bottom = 1.4
        options.background = True
        return base64.b64decode(self.driver.print_page(options))
