"""Starts the browsers on the PATH through Selenium, with host name resolution disabled."""

import shutil

from Testing.helpers import requirements

BROWSER_NAMES = ("chromium", "firefox")
CHROMIUM_ARGUMENTS = (
    "--headless",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
    "--no-proxy-server",
    "--no-sandbox",  # Chromium refuses its sandbox to root, the user of most containers.
)
# geckodriver's profile already disables updates, telemetry and Safe Browsing.
FIREFOX_PREFERENCES = {
    "browser.download.alwaysOpenPanel": False,
    "dom.push.connection.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}


def start_browser(name):
    """Return the WebDriver of the headless browser `name`, one of `BROWSER_NAMES`.

    Given the path of a driver, Selenium does not run Selenium Manager, which would download one
    and send usage statistics.
    """
    webdriver = requirements.require_module("selenium.webdriver")
    if name == "chromium":
        options, driver_class = webdriver.ChromeOptions(), webdriver.Chrome
        service = webdriver.ChromeService(find_program("chromedriver"))
        options.arguments.extend(CHROMIUM_ARGUMENTS)
    else:
        options, driver_class = webdriver.FirefoxOptions(), webdriver.Firefox
        service = webdriver.FirefoxService(find_program("geckodriver"))
        # geckodriver answers /shutdown with an error that Selenium leaves unclosed, which raises
        # a ResourceWarning. Selenium terminates the process afterward in any case.
        service.send_remote_shutdown_command = lambda: None
        options.add_argument("-headless")
        options.preferences.update(FIREFOX_PREFERENCES)
    options.binary_location = find_program(name)
    options.enable_bidi = True
    return driver_class(options=options, service=service)


def find_program(name):
    return shutil.which(name) or requirements.skip_or_fail(f"{name} is not on the PATH")
