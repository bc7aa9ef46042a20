"""One request's way through Scrapy's engine, as something to await.

Scrapy has no end-of-page event. A page is complete when its callback's output has ended and each of its
items has signalled scraped, dropped or error.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any, Self, TypeVar

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

from qda_crawler.crawl.audience import has_audience
from qda_crawler.crawl.failures import StoppedError, describe
from qda_crawler.errors import PageError

_EXCHANGE = "qda_exchange"
T = TypeVar("T")


class Exchange:
    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.response: asyncio.Future[Response] = loop.create_future()
        self._items: asyncio.Future[list[Any]] = loop.create_future()
        self._kept: asyncio.Future[list[Any]] = loop.create_future()
        self._passed: list[Any] = []
        # One for the callback's output, and one for each item on its way.
        self._open = 1
        self._error: BaseException | None = None

    async def emit(self, items: list[Any]) -> list[Any]:
        """Yield items from the callback, and give those that came through every pipeline."""
        self._items.set_result(items)
        kept = await self._kept
        if self._error:
            raise PageError(f"a pipeline or middleware failed on its rows: {describe(self._error)}")
        return kept

    def opened(self) -> None:
        self._open += 1

    def closed(self, item: Any = None, error: BaseException | None = None) -> None:
        if item is not None:
            self._passed.append(item)
        self._error = self._error or error
        self._open -= 1
        if not self._open:
            _resolve(self._kept, self._passed)

    def abort(self, error: BaseException) -> None:
        if not self.response.done():
            self.response.set_exception(error)
        elif self._items.done():
            self._error = self._error or error
            _resolve(self._kept, [])

    async def callback(self, response: Response) -> list[Any]:
        _resolve(self.response, response)
        return await self._items

    def errback(self, failure: Failure) -> None:
        assert failure.value is not None
        self.abort(failure.value)

    def release(self) -> None:
        _resolve(self._items, [])


def _resolve(future: asyncio.Future[T], result: T) -> None:
    if not future.done():
        future.set_result(result)


def _exchange_of(response: object) -> Exchange | None:
    return response.meta.get(_EXCHANGE) if isinstance(response, Response) else None


def is_closing(crawler: Crawler) -> bool:
    slot = crawler.engine._slot
    return slot is None or slot.closing is not None


class Courier:
    """Sends a site's requests through the engine, and sees that none is waited for in vain."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._open: set[Exchange] = set()
        self._downloads: set[asyncio.Task[None]] = set()
        self._idle_ticks = 0

    @property
    def stopped(self) -> bool:
        return is_closing(self._crawler)

    @cached_property
    def has_audience(self) -> bool:
        return has_audience(self._crawler)

    @asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[tuple[Response, Exchange]]:
        if self.stopped:
            raise StoppedError
        exchange = Exchange()
        request.meta[_EXCHANGE] = exchange
        request.callback, request.errback = exchange.callback, exchange.errback
        # The dupefilter has been asked already, and a redirect to the same address must get through.
        request.dont_filter = True
        self._open.add(exchange)
        self._idle_ticks = 0
        try:
            if self.has_audience or "browser" in request.meta:
                self._crawler.engine.crawl(request)
            else:
                self._downloads.add(task := asyncio.create_task(self._download(request, exchange)))
                task.add_done_callback(self._downloads.discard)
            yield await exchange.response, exchange
        finally:
            exchange.release()
            self._open.discard(exchange)
            del request.meta[_EXCHANGE]

    async def _download(self, request: Request, exchange: Exchange) -> None:
        """A task of its own, since a retry or redirect that begins as the engine closes may never end."""
        try:
            _resolve(exchange.response, await self._crawler.engine.download_async(request))
        except Exception as error:
            exchange.abort(StoppedError() if self.stopped else error)

    def item_left(self, response: object, item: Any, error: BaseException | None = None) -> None:
        if exchange := _exchange_of(response):
            exchange.closed(item, error)

    def check(self) -> None:
        """Call this now and then. A user's component can swallow a request without calling it back."""
        engine = self._crawler.engine
        busy = engine.downloader.active or (engine.scraper.slot and not engine.scraper.slot.is_idle())
        waiting = engine.scheduler is not None and engine.scheduler.has_pending_requests()
        self._idle_ticks = 0 if busy or waiting else self._idle_ticks + 1
        if self._idle_ticks > 4:
            self._abort(PageError("a middleware or signal handler dropped the request"))

    def stop(self) -> None:
        """Call this when the engine has closed."""
        self._abort(StoppedError())
        for task in self._downloads:
            task.cancel()

    def _abort(self, error: Exception) -> None:
        for exchange in self._open:
            exchange.abort(error)


class StopGuard:
    """A downloader middleware. Retries and redirects that skip the scheduler would go on after a stop."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        if _EXCHANGE in request.meta and is_closing(self._crawler):
            raise StoppedError


class ItemCounter:
    """The spider middleware nearest the engine, where it is known which items really go to the pipelines."""

    async def process_spider_output(self, response: Response, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        exchange = _exchange_of(response)
        try:
            async for output in result:
                if exchange and output is not None and not isinstance(output, Request):
                    exchange.opened()
                yield output
        except Exception as error:
            if exchange:
                exchange.closed(error=error)
            raise
        if exchange:
            exchange.closed()
