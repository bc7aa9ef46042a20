"""Letting the coordinator have as many requests under way as its workers can take."""

from collections.abc import Collection
from typing import Any

from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES

from qda_crawler._scrapy_compat import set_concurrency
from qda_crawler.spiders.site import SiteSpider

#: A worker that finishes a page should find the next one waiting.
_SLACK = 2


def fit_to_workers(crawler: Crawler, workers: Collection[dict[str, Any]]) -> None:
    """Limits that the site or the command line set stay. Those that nobody chose for this crawl grow."""
    settings, spider = crawler.settings, crawler.spider
    total = per_host = None
    if settings.getpriority("CONCURRENT_REQUESTS_PER_DOMAIN") == SETTINGS_PRIORITIES["default"]:
        per_host = settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN") * (len(workers) or 1)
    own = settings.getint("CONCURRENT_REQUESTS")
    if own and (settings.getpriority("CONCURRENT_REQUESTS") or 0) < SETTINGS_PRIORITIES["spider"]:
        # Each list that is being clicked through keeps a tab open.
        clicks = isinstance(spider, SiteSpider) and (spider.site.pages.click or spider.site.pages.scroll)
        total = max(own, _SLACK * sum(worker["browsers" if clicks else "requests"] for worker in workers))
    set_concurrency(crawler, total=total, per_host=per_host)
