"""A worker's browsers: the usual renderer, with the crawl's cookies and with turns taken in Redis."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response

from qda_crawler.browser import cookies
from qda_crawler.browser.renderer import Renderer
from qda_crawler.cluster.turns import Turns
from qda_crawler.throttle import BrowserPace

_TURNS = "qda_turns"
Cookies = list[dict[str, Any]]


class _SharedPace(BrowserPace):
    """Made on the event loop, and used from a browser's thread."""

    def __init__(self, turns: Turns) -> None:
        self._turns, self._loop = turns, asyncio.get_running_loop()

    def __enter__(self) -> None:
        self._wait(self._turns.take())

    def touch(self, ahead: float = 0) -> None:
        self._wait(self._turns.hold(ahead + self._turns.delay))

    def _wait(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()


class WorkerRenderer(Renderer):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        middleware = crawler.get_downloader_middleware(CookiesMiddleware)
        assert middleware
        self._jars = middleware.jars

    async def render_with(self, request: Request, given: Cookies | None, turns: Turns) -> tuple[Response, Cookies]:
        """The response, and what the page did to the `given` cookies, which are None where the crawl keeps none."""
        lease = request.meta["browser"].get("lease")
        name = lease or object()
        request.meta.update({_TURNS: turns, "cookiejar": name, "dont_merge_cookies": given is None})
        # A list's tab keeps the jar of its first page.
        jar = self._jars[name]
        jar.clear()
        cookies.store(jar, given or [])
        before = cookies.for_browser(jar, request)
        try:
            response = await self.render(request)
        finally:
            if not lease:
                del self._jars[name]
        return response, cookies.changes(before, cookies.for_browser(jar, request))

    def forget(self, lease: str) -> None:
        self.end_lease(lease)
        self._jars.pop(lease, None)

    def _pace(self, request: Request) -> BrowserPace:
        return _SharedPace(request.meta[_TURNS])
