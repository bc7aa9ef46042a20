"""The baselines of `benchmarks.crawl`: spiders that are written as Scrapy's manual recommends."""

import sqlite3

import scrapy
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

SETTINGS = {
    "ROBOTSTXT_OBEY": True,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}


class Links(CrawlSpider):
    """Follows every link, and stores nothing."""

    name = "links"
    custom_settings = SETTINGS
    allowed_domains = ("127.0.0.1",)
    rules = (Rule(LinkExtractor(allow=r"^http://127\.0\.0\.1:.*\.html(#|$)"), "page", follow=True),)

    async def start(self):
        yield scrapy.Request(self.url)

    def page(self, response):
        yield {"url": response.url, "title": response.css("title::text").get()}


class CommitEachPage:
    def open_spider(self):
        self.db = sqlite3.connect("stock.sqlite")
        self.db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS rows (name TEXT PRIMARY KEY, region TEXT, price REAL, volume INTEGER)"
        )
        self.count = 0

    def process_item(self, item):
        self.db.execute("INSERT OR REPLACE INTO rows VALUES (:name, :region, :price, :volume)", item)
        self.count += 1
        if self.count % 50 == 0:
            self.db.commit()
        return item

    def close_spider(self):
        self.db.commit()


class Tables(scrapy.Spider):
    name = "tables"
    custom_settings = SETTINGS | {"ITEM_PIPELINES": {CommitEachPage: 300}}

    async def start(self):
        for number in range(1, int(self.pages) + 1):
            yield scrapy.Request(f"{self.url}/{number}")

    def parse(self, response):
        for row in response.css("#t tbody tr"):
            name, region, price, volume = row.css("td::text").getall()
            yield {"name": name, "region": region, "price": float(price.replace(",", "")), "volume": int(volume)}


class Nothing(Tables):
    """Fetches the same pages and does not look at them, which is the least that a Scrapy spider can cost."""

    name = "nothing"
    custom_settings = SETTINGS | {"CONCURRENT_ITEMS": 1}

    def parse(self, response):
        pass


class Bare(Nothing):
    """It has no retries, redirects, cookies or robots.txt either."""

    name = "bare"

    @classmethod
    def update_settings(cls, settings):
        super().update_settings(settings)
        for name in ("DOWNLOADER_MIDDLEWARES", "SPIDER_MIDDLEWARES", "EXTENSIONS"):
            settings.set(name, dict.fromkeys(settings[f"{name}_BASE"]), "spider")
