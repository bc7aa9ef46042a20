"""The item pipelines that clean rows and store them. The add-on puts them after all of a user's own."""

import asyncio
from dataclasses import replace
from typing import Any, Self

from itemadapter import ItemAdapter
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem, NotConfigured
from scrapy.utils.asyncio import create_looping_call
from twisted.python.failure import Failure

from qda_crawler.crawl.exchange import is_closing
from qda_crawler.crawl.failures import StoppedError
from qda_crawler.crawl.logs import scrub_logs
from qda_crawler.crawl.recent import Recent
from qda_crawler.crawl.recorder import Recorder
from qda_crawler.project import database_path
from qda_crawler.spiders.base import StoringSpider

#: Seconds between commits, and so about the most work that a kill can cost.
COMMIT_INTERVAL = 0.25


class _HeldBack(DropItem):
    """Keeps a row whose key is empty, or was met before in this run, out of feeds. The store still gets it."""

    def __init__(self, item: Any, reason: str) -> None:
        super().__init__(reason, log_level="DEBUG")
        self.item = item


class _Pipeline:
    def __init__(self, crawler: Crawler) -> None:
        if not isinstance(crawler.spider, StoringSpider):
            raise NotConfigured
        self._crawler, self._spider = crawler, crawler.spider

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)


class CleaningPipeline(_Pipeline):
    """Types the values of a Python spider's items. A site file's rows are typed as they are read."""

    def process_item(self, item: Any) -> Any:
        return self._spider.storage_clean(item)


class StoragePipeline(_Pipeline):
    """Holds the site's lock and its run from start to end, and commits the rows of finished pages."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings, spider = crawler.settings, self._spider
        brief = replace(
            spider.storage_brief(),
            rebuild=settings.getbool("QDA_REBUILD"),
            accept_drop=settings.getbool("QDA_ACCEPT_DROP"),
        )
        scrub_logs(brief.secrets)
        self._key, self._recent = brief.shape.key, Recent()
        self._ticker = create_looping_call(self._tick)
        self._closing: asyncio.Task[None] | None = None
        spider.recorder = Recorder(database_path(settings) if spider.keeps_data else None, brief)
        spider.storage_opened()
        crawler.signals.connect(self._scraped, signals.item_scraped)
        crawler.signals.connect(self._dropped, signals.item_dropped)
        crawler.signals.connect(self._error, signals.item_error)
        crawler.signals.connect(self._closed, signals.spider_closed)

    def open_spider(self) -> None:
        self._ticker.start(COMMIT_INTERVAL, now=False)

    def process_item(self, item: Any) -> Any:
        values = item if isinstance(item, dict) else ItemAdapter(item)
        key = [values.get(name) for name in self._key]
        if None in key:
            raise _HeldBack(item, "its key is empty")
        if self._recent.seen(repr(key)):
            raise _HeldBack(item, "its key was met before in this run")
        return item

    def _scraped(self, item: Any, response: object) -> None:
        self._spider.storage_item(item, response)

    def _dropped(self, response: object, exception: DropItem) -> None:
        self._spider.storage_item(exception.item if isinstance(exception, _HeldBack) else None, response)

    def _error(self, failure: Failure, response: object) -> None:
        self._spider.storage_error(failure, response)

    def _tick(self) -> None:
        engine, recorder = self._crawler.engine, self._spider.recorder
        recorder.flush()
        self._spider.storage_tick()
        if is_closing(self._crawler):
            # Scrapy would wait out each queued request's delay before it stops.
            for slot in engine.downloader.slots.values():
                while slot.queue:
                    slot.queue.popleft()[1].errback(StoppedError())
        elif recorder.troubles.fatal and not self._closing:
            self._closing = asyncio.create_task(engine.close_spider_async(reason="qda_fatal"))

    async def _closed(self, reason: str) -> None:
        if self._ticker.running:
            self._ticker.stop()
        finished = reason in ("finished", "start_error")
        await self._spider.storage_closing(finished)
        recorder, stats = self._spider.recorder, self._crawler.stats
        recorder.figures.duplicates = stats.get_value("dupefilter/filtered", 0)
        recorder.figures.false_positives = stats.get_value("hsdbf/false_positives", 0)
        outcome = recorder.finish(stop=None if finished else reason)
        for name, value in {**vars(outcome.figures), "status": outcome.status}.items():
            stats.set_value(f"qda/{name}", value)
