"""Whether anything of the user's would see a site's items. Scrapy spends more on passing one than we on reading it."""

from pydispatch.dispatcher import getAllReceivers, liveReceivers
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.settings import default_settings

from qda_crawler.crawl.logs import QuietLogFormatter

_OWN_RECEIVERS = ("qda_crawler.pipelines", "scrapy.extensions.corestats")


def items_may_change(crawler: Crawler) -> bool:
    settings = crawler.settings
    listed = any(settings.getdict(name) for name in ("ITEM_PIPELINES", "SPIDER_MIDDLEWARES"))
    return listed or bool(settings["ITEM_PROCESSOR"] != default_settings.ITEM_PROCESSOR)


def items_are_watched(crawler: Crawler) -> bool:
    """By a feed, an extension or the log. Ask for each page, since a receiver can connect at any time."""
    formatter = crawler.logformatter
    if type(formatter) is not QuietLogFormatter or formatter.debug:
        return True
    return any(
        getattr(receiver, "__module__", None) not in _OWN_RECEIVERS
        for signal in (signals.item_scraped, signals.item_dropped)
        for receiver in liveReceivers(getAllReceivers(crawler, signal))
    )
