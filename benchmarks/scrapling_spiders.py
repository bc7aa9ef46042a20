"""The Scrapling side of `benchmarks.crawl`, which runs in an environment of its own: JOB URL [PAGES]"""

import logging
import sqlite3
import sys

from scrapling.spiders import LinkExtractor, Request, Spider

JOB, URL, *PAGES = sys.argv[1:]


class Base(Spider):
    robots_txt_obey = True
    logging_level = logging.WARNING
    concurrent_requests = 8


class Links(Base):
    """Follows every link, and stores nothing."""

    name = "links"
    start_urls = (URL,)
    extractor = LinkExtractor(allow=r"^http://127\.0\.0\.1:.*\.html(#|$)")

    async def parse(self, response):
        yield {"url": response.url, "title": response.css("title::text").get()}
        for url in self.extractor.extract(response):
            yield response.follow(url)


class Tables(Base):
    """Casts the cells and commits them once a page, with no history."""

    name = "tables"

    async def start_requests(self):
        self.db = sqlite3.connect("stock.sqlite")
        self.db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS rows (name TEXT PRIMARY KEY, region TEXT, price REAL, volume INTEGER)"
        )
        for number in range(1, int(PAGES[0]) + 1):
            yield Request(f"{URL}/{number}")

    async def parse(self, response):
        cells = (row.css("td::text").getall() for row in response.css("#t tbody tr"))
        rows = [(name, region, float(price.replace(",", "")), int(volume)) for name, region, price, volume in cells]
        with self.db:
            self.db.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?)", rows)
        yield None


{"links": Links, "tables": Tables}[JOB]().start()
