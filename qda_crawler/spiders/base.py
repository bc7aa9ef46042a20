"""What site-file spiders and Python spiders share. `scrapy list` imports this package, so it stays light."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scrapy import Spider

if TYPE_CHECKING:
    from twisted.python.failure import Failure

    from qda_crawler.crawl.recorder import Brief, Recorder


class StoringSpider(Spider):
    """A spider whose runs go into the database. The storage pipeline calls these methods."""

    #: Set by the storage pipeline, before the first request.
    recorder: Recorder
    #: False for a trial, which records into a database that ends with it.
    keeps_data = True

    def storage_brief(self) -> Brief:
        raise NotImplementedError

    def storage_opened(self) -> None:
        """`recorder` is there."""

    def storage_tick(self) -> None:
        """Called a few times a second."""

    def storage_clean(self, item: Any) -> Any:
        return item

    def storage_item(self, item: Any, response: object) -> None:
        """An item has left the pipelines. It is None where one of the user's dropped it."""

    def storage_error(self, failure: Failure, response: object) -> None:
        """A pipeline raised."""

    async def storage_closing(self, finished: bool) -> None:
        """The engine has closed, and the run is about to be judged."""
