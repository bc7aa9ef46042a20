"""Telling when a page has finished with a load or an action, and whether that went well.

The page is looked at whenever its document, its timers or its requests stir. Time passes unprompted only
where the rows have not changed, since nothing announces that nothing more will come.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import urlsplit

from qda_crawler.browser.config import Plan
from qda_crawler.browser.devtools import CommandError
from qda_crawler.browser.errors import RenderError, StallError
from qda_crawler.browser.selector import for_page
from qda_crawler.browser.tab import Tab
from qda_crawler.browser.traffic import Exchange

logger = logging.getLogger(__name__)
T = TypeVar("T")

# A ticker never comes to rest. Timers are waited for this long after the list last grew.
TIMER_PATIENCE = 5.0
LONG_TIMER_PATIENCE = 11.0
# A style can change with no event in the document, as at the end of a transition.
LOOK_AGAIN = 0.5
BLOCK_HINT = "if the data does not need that request, match it in QDA_BROWSER_BLOCK"


class RequestFailedError(RenderError):
    def __init__(self, exchange: Exchange, alert: str) -> None:
        said = f" and the page said {alert[:200]!r}" if alert else ""
        super().__init__(f"the page's request to {exchange}{said}; {BLOCK_HINT}")
        self.exchange = exchange


@dataclass(frozen=True)
class Look:
    """The page at one moment. ``fresh`` rows came since the action; ``solid`` ones also look like data."""

    digest: str
    more: bool
    ready: str
    present: bool
    rows: int
    fresh: int
    solid: int
    notices: int
    working_timer: bool
    short_timer: bool
    any_timer: bool


@dataclass(frozen=True)
class Goal:
    """After ``grace`` seconds of calm, unchanged rows are final. ``digest`` is of the rows before."""

    after: str
    grace: float
    expects_rows: bool = True
    turning: bool = False
    needs: str | None = None
    digest: str | None = None
    notices: int = 0

    def met_by(self, look: Look) -> bool:
        return look.rows > 0 and look.digest != self.digest


class Waiter:
    def __init__(self, tab: Tab, plan: Plan) -> None:
        self._tab = tab
        self._timeout = plan.timeout
        self._empty = plan.empty
        self._content = for_page(plan.content)
        self._button = for_page(plan.click)
        # Endpoints that hung, and failures, that the rows have once done without: long polls, analytics.
        self._excused: set[str] = set()

    def ask(self, function: str, *arguments: Any) -> Any:
        """A page-side helper's answer, or None while one document replaces another."""
        try:
            return self._tab.run(function, *arguments, timeout=self._timeout)
        except CommandError:
            return None

    def poll(self, probe: Callable[[], T | None], what: Callable[[], str]) -> T:
        """The first answer of ``probe`` that is not None or False."""
        deadline = monotonic() + self._timeout
        while True:
            stirs = self._tab.stirs
            self._look(None)
            if (answer := probe()) is not None and answer is not False:
                return answer
            self._tab.check_refusal()
            if monotonic() >= deadline:
                raise StallError(f"waited {self._timeout:g} s for {what()}")
            self._rest(stirs, deadline)

    def settle(self, goal: Goal) -> Look | None:
        """Wait until the page is done. None means that its document came with an error status."""
        traffic = self._tab.traffic
        started = calm_since = grew = monotonic()
        events, most, digest = traffic.events, 0, goal.digest
        while True:
            with self._tab.changed:
                self._tab.changed.wait_for(self._network_is_idle, LOOK_AGAIN)
                stirs, events_before = self._tab.stirs, traffic.events
            look = self._look(goal.needs)
            self._tab.check_refusal()
            if traffic.document.status >= 400:
                return None
            if traffic.document.error:
                raise RenderError(f"{goal.after}, {traffic.document}")
            now = monotonic()
            if look and look.rows > most:
                most, grew = look.rows, now
            obstacle = self._obstacle(goal, look, now - started, now - grew)
            if obstacle or traffic.events != events or (look and look.digest != digest):
                calm_since, events, digest = now, traffic.events, look.digest if look else digest
            if look and not obstacle:
                done_at = calm_since + self._calm_needed(goal, look)
                if now >= done_at and traffic.events == events_before:
                    self._judge(goal, look)
                    return look
            else:
                done_at = started + self._timeout
            if now >= started + self._timeout and obstacle:
                self._judge_failures(goal, look)
                raise StallError(f"{goal.after}, waited {self._timeout:g} s for {obstacle}")
            if now >= started + self._timeout + goal.grace and look:
                # All that is left is a page that keeps changing.
                self._judge(goal, look)
                return look
            self._rest(stirs, done_at)

    def _network_is_idle(self) -> bool:
        return all(exchange.endpoint in self._excused for exchange in self._tab.traffic.pending.values())

    def _look(self, needs: str | None) -> Look | None:
        state = self.ask("look", self._content, for_page(needs), self._button)
        return Look(**state) if state else None

    def _rest(self, stirs: int, until: float) -> None:
        self._tab.watch_document()
        with self._tab.changed:
            self._tab.changed.wait_for(lambda: self._tab.stirs != stirs, min(LOOK_AGAIN, until - monotonic()))

    def _obstacle(self, goal: Goal, look: Look | None, waited: float, since_growth: float) -> str | None:
        with self._tab.changed:
            pending = list(self._tab.traffic.pending.values())
        if look is None or look.ready == "loading" or any(exchange.kind == "Document" for exchange in pending):
            return "the page to finish loading"
        met = goal.met_by(look)
        convincing = met and (look.solid > 1 or bool(goal.needs and look.present))
        impatient = waited > self._timeout / 2 and (convincing or not goal.expects_rows)
        for exchange in pending:
            if not impatient and not (met and exchange.endpoint in self._excused):
                return f"an answer from {exchange.endpoint}" + (f"; {BLOCK_HINT}" if met else "")
        if timer := self._timer(goal, look, waited, since_growth):
            return timer
        if self._failure(goal, look, sure=True):
            return None
        return self._unfinished(goal, look, waited)

    def _timer(self, goal: Goal, look: Look, waited: float, since_growth: float) -> str | None:
        if goal.expects_rows and not look.solid and look.any_timer:
            busy = waited < LONG_TIMER_PATIENCE
        else:
            # A timer that leaves the rows alone may still be the one that frees the button.
            at_end = self._button is not None and not look.more
            busy = look.short_timer if at_end else look.working_timer
            busy &= since_growth < min(TIMER_PATIENCE, self._timeout / 2)
        return "the page's scripts to finish" if busy else None

    def _unfinished(self, goal: Goal, look: Look, waited: float) -> str | None:
        traffic = self._tab.traffic
        if not look.present and not self._may_be_empty(goal, look):
            return f"{goal.needs} to appear"
        if look.ready != "complete" and not look.solid and waited < self._timeout / 2:
            return "the page to finish loading"
        if not goal.expects_rows or goal.met_by(look):
            return None
        # An endless list may leave its notice standing after an empty answer.
        if look.notices > goal.notices and not (look.rows and traffic.answered):
            return "the page's loading notice to give way to rows"
        insist = look.more if goal.turning else waited < min(TIMER_PATIENCE, self._timeout / 2)
        if traffic.socket_busy and insist and not (goal.turning and traffic.answered):
            return "an answer on the page's web socket"
        return None

    def _may_be_empty(self, goal: Goal, look: Look) -> bool:
        allowed = self._empty == "calm" or (self._empty == "answered" and self._tab.traffic.answered > 0)
        # The one row may say that there are none.
        return allowed and goal.expects_rows and look.rows <= 1 and not self._tab.script_error

    def _calm_needed(self, goal: Goal, look: Look) -> float:
        if not look.present and not self._failure(goal, look, sure=True):
            return max(goal.grace, self._timeout / 10)
        if not goal.met_by(look):
            return goal.grace
        return 0.0 if goal.turning and (look.more or self._button is None) else 0.05

    def _failure(self, goal: Goal, look: Look | None, *, sure: bool = False) -> Exchange | None:
        """A failed request that the rows may depend on. With ``sure``, only one that ends all waiting."""
        traffic = self._tab.traffic
        with self._tab.changed:
            failed = list(traffic.failed.values())
        met = look is not None and goal.met_by(look)
        # An error message takes one row, and rows that came with the document say nothing of its requests.
        if look and met and look.solid > 1 and (goal.digest is not None or traffic.answered):
            return None
        for exchange in failed:
            if str(exchange) in self._excused and (met or not goal.turning):
                continue
            grave = exchange.broken and _same_site(exchange.url, traffic.document.url)
            if grave or (goal.expects_rows and not met and (goal.turning or not sure)):
                return exchange
        return None

    def _judge_failures(self, goal: Goal, look: Look | None) -> None:
        if exchange := self._failure(goal, look):
            raise RequestFailedError(exchange, self._tab.alert)

    def _judge(self, goal: Goal, look: Look) -> None:
        traffic = self._tab.traffic
        self._judge_failures(goal, look)
        if (
            goal.digest is not None
            and goal.expects_rows
            and not goal.met_by(look)
            and traffic.answered
            and self._tab.script_error
        ):
            problem = self._tab.script_error[:200]
            raise RenderError(f"{goal.after}, the page's script could not use the answer it got: {problem}")
        with self._tab.changed:
            for exchange in traffic.pending.values():
                if exchange.endpoint not in self._excused:
                    logger.warning("Went on without an answer from %s; %s", exchange.endpoint, BLOCK_HINT)
                    self._excused.add(exchange.endpoint)
            self._excused.update(map(str, traffic.failed.values()))
            traffic.pending.clear()
            traffic.failed.clear()


def _same_site(first: str, second: str) -> bool:
    one, other = ((urlsplit(url).hostname or "").split(".")[-2:] for url in (first, second))
    return one == other
