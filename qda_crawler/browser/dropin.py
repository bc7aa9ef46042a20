"""Rendering scrapy-selenium's SeleniumRequest, with a real driver left on the page."""

import threading
from collections.abc import Callable

from scrapy import Request
from selenium.common.exceptions import JavascriptException, TimeoutException
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.support.wait import WebDriverWait

from qda_crawler.browser.errors import BrowserLostError, StallError
from qda_crawler.browser.launch import DRIVER_ERRORS, cause
from qda_crawler.browser.tab import Tab
from qda_crawler.browser.targets import BLANK
from qda_crawler.browser.visit import Rendered
from qda_crawler.errors import PageError
from qda_crawler.throttle import BrowserPace

POLL_INTERVAL = 0.05


class WaitTimeoutError(StallError, TimeoutException):
    """Errbacks written for scrapy-selenium check for Selenium's exception."""

    def __str__(self) -> str:
        return str(self.msg)


def show(
    request: Request, tab: Tab, driver: WebDriver, pace: BrowserPace, timeout: float, kill: Callable[[], None]
) -> Rendered:
    """``kill`` ends a browser whose driver does not come back: nothing else interrupts a Selenium call."""
    tab.accept_dialogs = True
    if "#" in request.url:
        # From another route of the same application, the browser would load nothing.
        tab.navigate(BLANK, timeout)
    with pace:
        tab.navigate(request.url, timeout)
    tab.await_load(timeout)
    # From here on, an alert may be just what the spider waits for.
    tab.accept_dialogs = False
    wait_time = getattr(request, "wait_time", None) or timeout
    watchdog = threading.Timer(wait_time + timeout, kill)
    watchdog.daemon = True
    watchdog.start()
    try:
        return _drive(request, tab, driver, wait_time)
    except JavascriptException as error:
        raise PageError(f"the request's script failed: {cause(error)}") from None
    except DRIVER_ERRORS as error:
        if isinstance(error, StallError):
            raise
        raise BrowserLostError(f"the driver failed: {cause(error)}") from None
    finally:
        watchdog.cancel()


def _drive(request: Request, tab: Tab, driver: WebDriver, wait_time: float) -> Rendered:
    driver.switch_to.window(tab.target)
    extras: dict[str, object] = {"driver": driver}
    # What is waited for will not come on an error page, and the status is the better message.
    is_error = tab.traffic.document.status >= 400
    if (condition := getattr(request, "wait_until", None)) and not is_error:
        try:
            WebDriverWait(driver, wait_time, POLL_INTERVAL).until(condition)
        except TimeoutException:
            name = getattr(condition, "__qualname__", type(condition).__name__).partition(".<locals>")[0]
            raise WaitTimeoutError(f"waited {wait_time:g} s for wait_until ({name})") from None
    if getattr(request, "screenshot", False):
        extras["screenshot"] = driver.get_screenshot_as_png()
    if (script := getattr(request, "script", None)) and not is_error:
        driver.execute_script(script)
    html, url = driver.page_source, driver.current_url
    document = tab.traffic.document
    return Rendered(url, "" if tab.shows_own_error_page else html, document.status, document.headers, extras=extras)
