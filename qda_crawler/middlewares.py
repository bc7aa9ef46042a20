"""The downloader middleware that sends requests through a browser. See docs/browser.md."""

import sys
from typing import TYPE_CHECKING, Self
from weakref import WeakSet

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.asyncio import sleep
from scrapy.utils.defer import deferred_from_coro

if TYPE_CHECKING:
    from qda_crawler.browser.renderer import Renderer

SELENIUM_ARGUMENTS = ("wait_time", "wait_until", "screenshot", "script")
# Scrapy has no signal for the end of a callback.
CALLBACK_POLL = 0.01


class SeleniumMiddleware:
    """Renders scrapy-selenium's ``SeleniumRequest`` and any request with ``meta["browser"]``.

    It only gets the request a browser. Rendering takes the place of the download, inside the download slot:
    a response returned from here would skip the slot's delay and concurrency.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._renderer: Renderer | None = None
        self._scheduled: WeakSet[Request] = WeakSet()
        # Before a JOBDIR's queue is read.
        _selenium_request_class()
        crawler.signals.connect(self._note_scheduled, signals.request_scheduled)
        crawler.signals.connect(self._close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        if not needs_browser(request):
            return
        request.meta["dont_cache"] = True
        renderer = self._renderer or self._install()
        # Waiting here and not in the slot leaves the slot to static requests. A request that a callback
        # downloads itself cannot wait at all, as that callback may hold the last browser.
        inline = request not in self._scheduled and any(map(renderer.holds, self._being_scraped()))
        await renderer.seat(request, urgent=inline)
        deferred_from_coro(self._release_when_done(renderer, request))

    def _install(self) -> "Renderer":
        from qda_crawler.browser.renderer import Renderer

        renderer = self._renderer = Renderer.from_crawler(self._crawler)
        handlers = self._crawler.engine.downloader.handlers
        download = handlers.download_request_async

        async def render_or_download(request: Request) -> Response:
            return await (renderer.render if needs_browser(request) else download)(request)

        # DOWNLOAD_HANDLERS is frozen by now, and setting it would take a second line in every project.
        handlers.download_request_async = render_or_download  # type: ignore[method-assign]
        return renderer

    async def _release_when_done(self, renderer: "Renderer", request: Request) -> None:
        downloading = self._crawler.engine.downloader.active
        while request in downloading or (renderer.holds(request) and request in self._being_scraped()):
            await sleep(CALLBACK_POLL)
        await renderer.release(request)

    def _being_scraped(self) -> set[Request]:
        slot = self._crawler.engine.scraper.slot
        return slot.active if slot else set()

    def _note_scheduled(self, request: Request) -> None:
        if needs_browser(request):
            self._scheduled.add(request)
            # A cached response would come with no browser behind it.
            request.meta["dont_cache"] = True
            for key in ("driver", "browser_result"):
                request.meta.pop(key, None)

    async def _close(self) -> None:
        if self._renderer:
            await self._renderer.close()


def needs_browser(request: Request) -> bool:
    if request.meta.get("browser") not in (None, False):
        return True
    cls = _selenium_request_class()
    return cls is not None and isinstance(request, cls)


def _selenium_request_class() -> type[Request] | None:
    """SeleniumRequest, mended so that a copy keeps its arguments; None if no spider has imported it."""
    cls: type[Request] | None = getattr(sys.modules.get("scrapy_selenium"), "SeleniumRequest", None)
    if cls is not None and "wait_until" not in cls.attributes:
        cls.attributes = (*cls.attributes, *SELENIUM_ARGUMENTS)
    return cls
