"""One visit to a page in a tab: load it, do the steps, then turn its pages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qda_crawler.browser.config import Plan
from qda_crawler.browser.errors import RenderError
from qda_crawler.browser.selector import for_page
from qda_crawler.browser.tab import Tab
from qda_crawler.browser.waiting import Goal, Look, RequestFailedError, Waiter
from qda_crawler.errors import PageError
from qda_crawler.throttle import BrowserPace

# Seconds of calm after which rows that have not changed are taken as final.
BRIEF_GRACE = 0.1
LOAD_GRACE = 1.0
STEP_GRACE = 0.5
END_GRACE = 1.5
VERBS = ("click", "fill", "select", "wait")


@dataclass(frozen=True)
class Rendered:
    url: str
    html: str
    status: int
    headers: Mapping[str, str]
    more: bool = False
    options: list[list[Any]] | None = None
    #: The selector that never appeared, if the page was taken for empty.
    absent: str | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)


class ErrorStatus(Exception):
    """The tab shows an error page. That ends the visit, and Scrapy judges the status."""


class Visit:
    def __init__(self, tab: Tab, plan: Plan) -> None:
        self.tab = tab
        self.page = 0
        self._plan = plan
        self._waiter = Waiter(tab, plan)
        self._content = for_page(plan.content)
        self._more = False
        self._absent: str | None = None

    def show(self, url: str, page: int, pace: BrowserPace) -> Rendered:
        """Go on to ``page``, from wherever the visit stands."""
        options = None
        try:
            if not self.page:
                options = self._open(url, pace)
            while self.page < page and options is None:
                if not self._more and self.page < page - 1:
                    raise RenderError(f"on the way back to page {page}, the list ended at page {self.page}")
                self._more = self._more and (self._scroll(pace) if self._plan.scroll else self._click_next(pace))
                self.page += 1
        except ErrorStatus:
            self._more = False
        except RequestFailedError as error:
            pace.obey_retry_after(error.exchange.headers)
            raise
        return self._snapshot(options)

    def _open(self, url: str, pace: BrowserPace) -> list[list[Any]] | None:
        plan = self._plan
        with pace:
            self.tab.navigate(url, plan.timeout)
        if plan.steps:
            look = self._settle(Goal("after loading", BRIEF_GRACE, expects_rows=False))
        else:
            look = self._settle(Goal("after loading", LOAD_GRACE, needs=plan.wait))
        pace.touch()
        # `wait` may name the form that the steps use, or the results that they bring.
        needs = plan.wait if plan.steps and plan.wait and not self._waiter.ask("has", for_page(plan.wait)) else None
        for number, step in enumerate(plan.steps, 1):
            if "each" in step:
                return self._options(step["select"])
            is_last = number == len(plan.steps)
            look = self._step(step, f"step {number}", pace, is_last=is_last, needs=needs if is_last else None)
        self.page, self._more = 1, look.more or plan.scroll
        self._absent = None if look.present else plan.wait or plan.steps[-1]["wait"]
        return None

    def _step(self, step: Mapping[str, Any], name: str, pace: BrowserPace, *, is_last: bool, needs: str | None) -> Look:
        verb = next((verb for verb in VERBS if verb in step), None)
        if verb is None:
            raise PageError(f"browser {name} has none of {', '.join(VERBS)}")
        after, grace = f"after {name} ({verb} {step[verb]})", STEP_GRACE if is_last else BRIEF_GRACE
        if verb == "wait":
            look = self._settle(Goal(f"in {name}", grace, is_last, needs=step[verb]))
            return self._settle(Goal(after, grace, needs=needs)) if needs else look
        self._await_target(verb, step[verb], step, name)
        with pace:
            start = self._act(verb, step[verb], step, name, turning=False)
            return self._settle(Goal(after, grace, is_last, needs=needs, **start))

    def _options(self, selector: str) -> list[list[Any]]:
        def read() -> list[list[Any]] | None:
            found: list[list[Any]] | None = self._waiter.ask("options", for_page(selector))
            return found

        def what() -> str:
            return f"the dropdown {selector} to appear"

        if not self._waiter.poll(read, what):
            # It may yet be filled, or be rightly empty after the choice before it.
            waiter = Waiter(self.tab, Plan(self._plan.timeout, content=selector))
            if start := waiter.ask("begin", for_page(selector)):
                waiter.settle(Goal(f"with {selector} empty", LOAD_GRACE, **start))
        return self._waiter.poll(read, what)

    def _click_next(self, pace: BrowserPace) -> bool:
        assert self._plan.click is not None
        with pace:
            start = self._act("click", self._plan.click, {}, f"page {self.page + 1}", turning=True)
            goal = Goal(f"after clicking {self._plan.click} on page {self.page}", END_GRACE, turning=True, **start)
            look = self._settle(goal)
        return look.more and look.digest != goal.digest

    def _scroll(self, pace: BrowserPace) -> bool:
        with pace:
            while True:
                self._begin_action()
                start = self.tab.run("scrollOn", self._content, timeout=self._plan.timeout)
                moved = start.pop("moved")
                grace = BRIEF_GRACE if moved else END_GRACE
                look = self._settle(Goal(f"after scrolling on page {self.page}", grace, turning=True, **start))
                if look.fresh or not moved:
                    return look.fresh > 0

    def _await_target(self, verb: str, selector: str, step: Mapping[str, Any], name: str) -> None:
        def what() -> str:
            if verb == "select" and (found := self._waiter.ask("options", for_page(selector))):
                texts = ", ".join(repr(text) for _, text in found[:20])
                return f"the option of {name} in {selector}; it has {texts}"
            return f"{selector} to be shown and enabled, for {name}"

        self._waiter.poll(lambda: self._waiter.ask("can", verb, for_page(selector), step), what)

    def _act(self, verb: str, selector: str, step: Mapping[str, Any], name: str, *, turning: bool) -> dict[str, Any]:
        """Do it, and return the state that it started from."""
        while True:
            self._begin_action()
            # Not `ask`: if the document goes away here, nobody knows whether the click counted.
            arguments = (verb, for_page(selector), step, self._content, turning)
            start: dict[str, Any] | None = self.tab.run("act", *arguments, timeout=self._plan.timeout)
            if start:
                return start
            self._await_target(verb, selector, step, name)

    def _begin_action(self) -> None:
        self.tab.alert = self.tab.script_error = ""
        with self.tab.changed:
            self.tab.traffic.begin_action()

    def _settle(self, goal: Goal) -> Look:
        if look := self._waiter.settle(goal):
            return look
        document = self.tab.traffic.document
        if goal.digest is not None and not document.broken:
            # Passed on as a status, a 404 here would read as the end of the list.
            raise RenderError(f"{goal.after}, {document}")
        raise ErrorStatus

    def _snapshot(self, options: list[list[Any]] | None) -> Rendered:
        document = self.tab.traffic.document
        page = self.tab.run("snapshot", self._content if self._plan.lease else None, timeout=self._plan.timeout)
        if self.tab.traffic.document is not document:
            raise RenderError("the page left for another address while it was read")
        url, html = (document.url, "") if self.tab.shows_own_error_page else (page["url"], page["html"])
        if self.tab.interceptor and not self.tab.interceptor.admits(url):
            self.tab.check_refusal()
        return Rendered(url, html, document.status, document.headers, self._more, options, self._absent)
