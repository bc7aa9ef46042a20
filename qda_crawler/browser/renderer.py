"""A request in, a response of the rendered page out. Runs on the reactor and hands all waiting to threads."""

from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.http.cookies import CookieJar

from qda_crawler.browser import cookies, dropin, lease_ended
from qda_crawler.browser.config import Config, Plan
from qda_crawler.browser.devtools import Message
from qda_crawler.browser.errors import BrowserLostError, RenderError, StallError
from qda_crawler.browser.intercept import Interceptor
from qda_crawler.browser.pool import Loan, Pool
from qda_crawler.browser.threads import in_thread, outcome, start_thread
from qda_crawler.browser.visit import Rendered, Visit
from qda_crawler.errors import PageError
from qda_crawler.throttle import BrowserPace, host_throttle

# They describe the bytes that were sent, or cookies that the page may have changed since.
STALE_HEADERS = {"content-encoding", "content-length", "transfer-encoding", "set-cookie"}


@dataclass
class Session:
    """A lent tab, and its cookies as Scrapy last saw them."""

    loan: Loan
    jar: CookieJar | None
    visit: Visit | None = None
    cookies: list[Message] = field(default_factory=list)


class Renderer:
    """At most QDA_BROWSERS requests have a seat. A list that waits for its next click keeps only its tab."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._config = Config.from_settings(crawler.settings)
        self._pool = Pool(self._config, crawler.stats)
        self._seated: set[Request] = set()
        self._queue: deque[tuple[Request, Future[None]]] = deque()
        self._leases: dict[str, Session] = {}
        self._held: dict[Request, Session] = {}
        crawler.signals.connect(self.end_lease, lease_ended)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def seat(self, request: Request, *, urgent: bool = False) -> None:
        """Wait for a browser, the request's own until ``release``. An urgent one gets an extra browser."""
        if self.holds(request):
            # Its callback yielded it again.
            await self.release(request)
        if urgent or len(self._seated) < self._config.size:
            self._seated.add(request)
            return
        turn: Future[None] = Future()
        # Finishing a list before starting another keeps few tabs open.
        enqueue = self._queue.appendleft if Plan.of(request).lease in self._leases else self._queue.append
        enqueue((request, turn))
        await outcome(turn)

    def holds(self, request: Request) -> bool:
        """Whether the request's driver is kept on its page, for the callback."""
        return request in self._held

    async def release(self, request: Request) -> None:
        if session := self._held.get(request):
            await self._collect_cookies(session)
            if self._held.pop(request, None):
                await in_thread(partial(self._pool.take_back, session.loan, reusable=True))
        self._seated.discard(request)
        while self._queue and len(self._seated) < self._config.size:
            waiting, turn = self._queue.popleft()
            if turn.set_running_or_notify_cancel():
                self._seated.add(waiting)
                turn.set_result(None)

    async def render(self, request: Request) -> Response:
        """Without ``meta["browser"]`` it is a SeleniumRequest, whose driver stays until ``release``."""
        if request not in self._seated:
            await self.seat(request)
        try:
            return await self._render(request)
        finally:
            if not self.holds(request):
                await self.release(request)

    def end_lease(self, lease: str) -> None:
        if session := self._leases.pop(lease, None):
            start_thread(partial(self._pool.take_back, session.loan, reusable=True))

    async def close(self) -> None:
        await in_thread(self._pool.close)

    async def _render(self, request: Request) -> Response:
        plan, pace = Plan.of(request), self._pace(request)
        scripted = request.meta.get("browser") not in (None, False)
        interceptor = Interceptor(request, self._config.blocked, scripted=scripted)
        session = await self._session(request, plan, scripted)
        started = monotonic()
        try:
            for other in list(self._held.values()):
                # A callback that signed in through its driver may have yielded this very request.
                await self._collect_cookies(other)
            sent = cookies.for_browser(session.jar, request)
            rendered = await in_thread(partial(self._show, request, plan, session, interceptor, sent, pace))
            response = self._response(request, rendered, await self._collect_cookies(session))
        except Exception as error:
            may_hang = isinstance(error, StallError | BrowserLostError)
            await in_thread(partial(self._pool.take_back, session.loan, reusable=not may_hang))
            raise
        request.meta.update(rendered.extras, download_latency=monotonic() - started)
        self._crawler.stats.inc_value("browser/pages")
        if not scripted:
            self._held[request] = session
            return response
        request.meta["browser_result"] = {"more": rendered.more, "options": rendered.options, "absent": rendered.absent}
        await self._put_away(session, plan.lease if rendered.more else None)
        return response

    async def _session(self, request: Request, plan: Plan, scripted: bool) -> Session:
        if plan.lease is not None and (session := self._leases.get(plan.lease)):
            if session.visit and session.visit.page == plan.page - 1 and not session.loan.tab.lost:
                self._pool.resume(session.loan)
                return self._leases.pop(plan.lease)
            self.end_lease(plan.lease)
        if plan.page > 1:
            self._crawler.stats.inc_value("browser/replays")
        loan = await in_thread(partial(self._pool.lend, request.meta.get("proxy"), scripted=scripted))
        return Session(loan, cookies.jar_of(self._crawler, request), Visit(loan.tab, plan) if scripted else None)

    def _show(
        self,
        request: Request,
        plan: Plan,
        session: Session,
        interceptor: Interceptor,
        sent: list[Message],
        pace: BrowserPace,
    ) -> Rendered:
        browser, tab, visit = session.loan.browser, session.loan.tab, session.visit
        if visit is None or not visit.page:
            if not interceptor.admits(request.url):
                raise PageError(interceptor.refusal)
            tab.identify(request, interceptor, self._config.user_agent)
            # As in scrapy-selenium, a spider's driver keeps the cookies that no jar does.
            keep = visit is None and (session.jar is None or self._config.has_profile)
            session.cookies = tab.set_cookies(sent, replace=not keep)
        if visit:
            return visit.show(request.url, plan.page, pace)
        assert browser.driver is not None
        return dropin.show(request, tab, browser.driver, pace, plan.timeout, partial(self._pool.discard, browser))

    async def _put_away(self, session: Session, lease: str | None) -> None:
        if lease is None:
            await in_thread(partial(self._pool.take_back, session.loan, reusable=True))
            return
        self._pool.park(session.loan)
        self._leases[lease] = session
        if len(self._leases) > self._config.max_leases:
            self.end_lease(next(iter(self._leases)))

    async def _collect_cookies(self, session: Session) -> list[Message]:
        """Put what the page did to its cookies into the jar, and return it."""
        try:
            now = await in_thread(session.loan.tab.cookies)
        except RenderError:
            return []
        changed, session.cookies = cookies.changes(session.cookies, now), now
        if session.jar is not None:
            cookies.store(session.jar, changed)
        return changed

    def _pace(self, request: Request) -> BrowserPace:
        return BrowserPace(host_throttle(self._crawler, request))

    def _response(self, request: Request, rendered: Rendered, changed: list[Message]) -> Response:
        body = rendered.html.encode(errors="replace")
        limit = request.meta.get("download_maxsize", self._crawler.settings.getint("DOWNLOAD_MAXSIZE"))
        if 0 < limit < len(body):
            raise PageError(f"the rendered page has {len(body)} bytes, over DOWNLOAD_MAXSIZE ({limit})")
        # DevTools joins the values of a repeated header with line breaks.
        headers = Headers({k: v.split("\n") for k, v in rendered.headers.items() if k.lower() not in STALE_HEADERS})
        if lines := cookies.set_cookie_headers(changed, request.url):
            headers.setlist("Set-Cookie", lines)
        return HtmlResponse(
            rendered.url,
            rendered.status or 200,
            headers,
            body,
            ["browser"],
            request=request,
            encoding="utf-8",
        )
