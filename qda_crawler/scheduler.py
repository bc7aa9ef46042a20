"""The queue that Scrapy's scheduler uses for site files, so that memory stays flat however many links wait."""

from collections import deque
from itertools import count
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.request import request_from_dict

from qda_crawler.store.tempmap import TempMap

MAX_REQUESTS_IN_MEMORY = 1000


class SpillingFifoQueue:
    """A first-in, first-out queue whose later requests wait in a temporary file.

    The file need not outlast the run: a page's links are committed with the page, and the next run replays them.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._spider = crawler.spider
        self._memory: deque[Request] = deque()
        self._file: TempMap[dict[str, Any]] | None = None
        self._order = count()

    @classmethod
    def from_crawler(cls, crawler: Crawler, key: str = "") -> Self:
        return cls(crawler)

    def __len__(self) -> int:
        return len(self._memory) + len(self._file or ())

    def push(self, request: Request) -> None:
        if not self._file and len(self._memory) < MAX_REQUESTS_IN_MEMORY:
            self._memory.append(request)
            return
        try:
            data = request.to_dict(spider=self._spider)
        except ValueError:  # Its callback is no method of the spider.
            self._memory.append(request)
            return
        if self._file is None:
            self._file = TempMap()
        self._file.put(f"{next(self._order):012d}", data)

    def peek(self) -> Request | None:
        if not self._memory and self._file:
            self._memory.append(request_from_dict(next(self._file.drain()), spider=self._spider))
        return self._memory[0] if self._memory else None

    def pop(self) -> Request | None:
        return self._memory.popleft() if self.peek() else None

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
