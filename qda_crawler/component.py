"""The base class of the middlewares, pipelines and extensions."""

from typing import Self

from scrapy.crawler import Crawler


class Component:
    """Scrapy builds a component by calling `from_crawler`."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)
