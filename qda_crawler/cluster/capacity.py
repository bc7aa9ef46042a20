"""Raises the coordinator's concurrency to what its workers can handle."""

from collections.abc import Collection
from typing import Any

from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES

from qda_crawler._scrapy_compat import set_concurrency
from qda_crawler.spiders.site import SiteSpider

#: More requests are queued than the workers have slots, so that a free worker finds its next page waiting.
_REQUESTS_PER_SLOT = 2


def fit_to_workers(crawler: Crawler, workers: Collection[dict[str, Any]]) -> None:
    """Scale the concurrency limits with the workers, except for those that the site or the command line set."""
    settings, spider = crawler.settings, crawler.spider
    total = per_host = None
    if settings.getpriority("CONCURRENT_REQUESTS_PER_DOMAIN") == SETTINGS_PRIORITIES["default"]:
        per_host = settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN") * (len(workers) or 1)
    configured = settings.getint("CONCURRENT_REQUESTS")
    if configured and (settings.getpriority("CONCURRENT_REQUESTS") or 0) < SETTINGS_PRIORITIES["spider"]:
        # Each listing that is paged by clicks or scrolling keeps a tab open, so browsers are the limit.
        keeps_tabs = isinstance(spider, SiteSpider) and (spider.site.pages.click or spider.site.pages.scroll)
        total = max(
            configured, _REQUESTS_PER_SLOT * sum(worker["browsers" if keeps_tabs else "requests"] for worker in workers)
        )
    set_concurrency(crawler, total=total, per_host=per_host)
