"""Letting the coordinator have as many requests under way as its workers can take."""

from collections.abc import Collection
from typing import Any

from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES

#: A worker that finishes a page should find the next one waiting.
_SLACK = 2


def fit_to_workers(crawler: Crawler, workers: Collection[dict[str, Any]]) -> None:
    """Limits that the site or the command line set stay. Those that nobody chose for this crawl grow."""
    settings, downloader = crawler.settings, crawler.engine.downloader
    if settings.getpriority("CONCURRENT_REQUESTS_PER_DOMAIN") == SETTINGS_PRIORITIES["default"]:
        limit = downloader.domain_concurrency = settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN") * (len(workers) or 1)
        for name, slot in downloader.slots.items():
            if "concurrency" not in downloader.per_slot_settings.get(name, {}):
                slot.concurrency = limit
    own = settings.getint("CONCURRENT_REQUESTS")
    if not own or (settings.getpriority("CONCURRENT_REQUESTS") or 0) >= SETTINGS_PRIORITIES["spider"]:
        return
    walk = getattr(crawler.spider, "walk", None)
    # Each list that is being clicked through keeps a tab open.
    clicks = walk and (walk.plan.site.pages.click or walk.plan.site.pages.scroll)
    total = max(own, _SLACK * sum(worker["browsers" if clicks else "requests"] for worker in workers))
    downloader.total_concurrency = total
    if walk:
        walk.resize(total)
