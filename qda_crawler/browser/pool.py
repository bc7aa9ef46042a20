"""The browsers, and the tabs that they lend. Any thread may call; all but park and resume may block."""

import contextlib
import threading
from dataclasses import dataclass, field

from scrapy.statscollectors import StatsCollector
from selenium.webdriver.remote.webdriver import WebDriver

from qda_crawler.browser import launch
from qda_crawler.browser.config import Config
from qda_crawler.browser.devtools import DevTools
from qda_crawler.browser.errors import BrowserLostError, RenderError, StallError
from qda_crawler.browser.tab import Tab
from qda_crawler.errors import FatalError

HEALTH_TIMEOUT = 5.0
SPARE_TABS = 2


@dataclass(eq=False)
class Browser:
    """``working`` counts the tabs being rendered or held for a callback; ``lent`` has parked ones too."""

    driver: WebDriver | None = None
    devtools: DevTools | None = None
    spare: list[Tab] = field(default_factory=list)
    lent: int = 0
    working: int = 0
    pages: int = 0

    def answers(self) -> bool:
        if self.devtools is None:
            return False
        try:
            self.devtools.send("Browser.getVersion").result(HEALTH_TIMEOUT)
        except (TimeoutError, RenderError):
            return False
        return True

    def stop(self, *, save_profile: bool) -> None:
        if self.devtools:
            self.devtools.close()
        if self.driver:
            launch.stop(self.driver, save_profile=save_profile)


@dataclass
class Loan:
    browser: Browser
    tab: Tab
    parked: bool = False


class Pool:
    """Starts a browser only when all are working. Callers keep to ``config.size`` at a time."""

    def __init__(self, config: Config, stats: StatsCollector) -> None:
        self._config, self._stats = config, stats
        self._lock = threading.Lock()
        self._browsers: list[Browser] = []
        self._retired: list[Browser] = []
        self._refusal: FatalError | None = None
        self._ever_started = False

    def lend(self, proxy: str | None, *, scripted: bool) -> Loan:
        """A clean tab. A browser that died while idle costs the page no attempt."""
        for _ in range(self._config.size):
            with contextlib.suppress(BrowserLostError):
                return self._lend(proxy, scripted)
        return self._lend(proxy, scripted)

    def park(self, loan: Loan) -> None:
        with self._lock:
            loan.parked = True
            loan.browser.working -= 1

    def resume(self, loan: Loan) -> None:
        with self._lock:
            loan.parked = False
            loan.browser.working += 1
            loan.browser.pages += 1

    def take_back(self, loan: Loan, *, reusable: bool) -> None:
        browser, tab = loan.browser, loan.tab
        if reusable and len(browser.spare) < SPARE_TABS:
            tab.leave()
            browser.spare.append(tab)
        else:
            tab.close()
        self._release(browser, healthy=reusable or browser.answers(), working=not loan.parked)

    def discard(self, browser: Browser) -> None:
        with self._lock:
            known = [group for group in (self._browsers, self._retired) if browser in group]
            for group in known:
                group.remove(browser)
        if known:
            browser.stop(save_profile=self._config.has_profile)

    def close(self) -> None:
        self._refusal = FatalError("the browsers have been closed")
        for browser in (*self._browsers, *self._retired):
            self.discard(browser)

    def _lend(self, proxy: str | None, scripted: bool) -> Loan:
        if self._refusal:
            raise FatalError(*self._refusal.args)
        with self._lock:
            browser = next((browser for browser in self._browsers if not browser.working), None)
            if browser is None:
                self._browsers.append(browser := Browser())
            browser.lent += 1
            browser.working += 1
            browser.pages += 1
        try:
            return Loan(browser, self._tab(browser, proxy, scripted))
        except Exception:
            self._release(browser, healthy=False, working=True)
            raise

    def _tab(self, browser: Browser, proxy: str | None, scripted: bool) -> Tab:
        if browser.devtools and not browser.answers():
            raise BrowserLostError("the browser crashed or hung")
        devtools = browser.devtools or self._start(browser)
        for tab in [tab for tab in browser.spare if (tab.proxy, tab.scripted) == (proxy, scripted)]:
            browser.spare.remove(tab)
            with contextlib.suppress(StallError, RenderError):
                tab.make_ready()
                return tab
            tab.close()
        if len(browser.spare) >= SPARE_TABS:
            browser.spare.pop(0).close()
        return Tab(devtools, proxy, scripted=scripted)

    def _start(self, browser: Browser) -> DevTools:
        try:
            browser.driver = launch.start(self._config)
            browser.devtools = DevTools(launch.devtools_address(browser.driver, self._config))
        except (FatalError, BrowserLostError) as error:
            if self._ever_started:
                # What worked once may work again, when memory or a Grid node is free.
                raise RenderError(*error.args) from None
            self._refusal = FatalError(*error.args)
            raise self._refusal from None
        self._ever_started = True
        self._stats.inc_value("browser/started")
        return browser.devtools

    def _release(self, browser: Browser, *, healthy: bool, working: bool) -> None:
        with self._lock:
            browser.lent -= 1
            browser.working -= working
            worn = browser.pages >= self._config.recycle_after or len(self._browsers) > self._config.size
            # A worn browser first sees out the lists that it is in the middle of. One at a time may do so.
            if worn and browser in self._browsers and not (browser.lent and self._retired):
                self._browsers.remove(browser)
                self._retired.append(browser)
            finished = browser in self._retired and not browser.lent
        if finished or not healthy:
            self.discard(browser)
