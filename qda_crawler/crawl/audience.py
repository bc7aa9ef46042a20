"""Whether anything of the user's would see a site's requests being scheduled, or its items.

Where nothing would, a page goes straight to Scrapy's downloader and its rows straight to the store. The scheduler,
the callback and the item signals cost more than reading a small page does.
"""

from pydispatch.dispatcher import getAllReceivers, liveReceivers
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.settings import default_settings

_OWN_RECEIVERS = ("qda_crawler.", "scrapy.extensions.corestats", "scrapy.downloadermiddlewares.offsite")
_SIGNALS = (signals.request_scheduled, signals.item_scraped, signals.item_dropped)


def items_may_change(crawler: Crawler) -> bool:
    return any(_is_set(crawler, name) for name in ("ITEM_PIPELINES", "SPIDER_MIDDLEWARES", "ITEM_PROCESSOR"))


def has_audience(crawler: Crawler) -> bool:
    """A component, a feed, a console, or a log that shows the stats. Ask once the spider is open."""
    settings = crawler.settings
    receivers = (receiver for signal in _SIGNALS for receiver in liveReceivers(getAllReceivers(crawler, signal)))
    return (
        items_may_change(crawler)
        or any(_is_set(crawler, name) for name in ("EXTENSIONS", "DOWNLOADER_MIDDLEWARES", "SCHEDULER", "STATS_CLASS"))
        or any(map(settings.getbool, ("TELNETCONSOLE_ENABLED", "REMOTE_CONTROL_ENABLED")))
        or settings["LOG_LEVEL"] not in ("WARNING", "ERROR", "CRITICAL")
        or any(not str(getattr(receiver, "__module__", "")).startswith(_OWN_RECEIVERS) for receiver in receivers)
    )


def _is_set(crawler: Crawler, name: str) -> bool:
    default = getattr(default_settings, name)
    return bool(crawler.settings.getdict(name) if default == {} else crawler.settings[name] != default)
