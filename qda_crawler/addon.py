"""Brings in our components below Scrapy's `_BASE` settings, where a site's own lists add to them."""

import logging
from typing import Self

from scrapy.crawler import Crawler
from scrapy.settings import Settings

from qda_crawler.errors import InputError
from qda_crawler.spiders.base import StoringSpider
from qda_crawler.spiders.site import SiteSpider

logger = logging.getLogger(__name__)

_DOWNLOADER_MIDDLEWARES = {
    "qda_crawler.crawl.exchange.StopGuard": 30,
    "qda_crawler.crawl.redirects.HostGuard": 40,
    "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": None,
    "qda_crawler.crawl.robots.RobotsMiddleware": 100,
    "qda_crawler.crawl.pace.PaceMiddleware": 560,
    "scrapy.downloadermiddlewares.redirect.MetaRefreshMiddleware": None,
    "qda_crawler.crawl.redirects.RefreshMiddleware": 580,
    "qda_crawler.middlewares.SeleniumMiddleware": 950,
}
_PIPELINES = {
    "qda_crawler.pipelines.CleaningPipeline": 10_000,
    "qda_crawler.pipelines.StoragePipeline": 10_001,
}
# Scrapy imports these, and with them a web server and an SSH stack, only to learn that they are off.
_SWITCHED_EXTENSIONS = {
    "REMOTE_CONTROL_ENABLED": "scrapy.extensions.remote_control.RemoteControl",
    "TELNETCONSOLE_ENABLED": "scrapy.extensions.telnet.TelnetConsole",
}
# A site's walk judges statuses, depth and length itself, and no request comes out of its callbacks.
_SITE_SPIDER_MIDDLEWARES = {
    "qda_crawler.crawl.exchange.ItemCounter": 0,
    "scrapy.spidermiddlewares.start.StartSpiderMiddleware": None,
    "scrapy.spidermiddlewares.httperror.HttpErrorMiddleware": None,
    "scrapy.spidermiddlewares.urllength.UrlLengthMiddleware": None,
    "scrapy.spidermiddlewares.depth.DepthMiddleware": None,
    "scrapy.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware": None,
}


class Addon:
    def __init__(self, crawler: Crawler) -> None:
        self._spider = crawler.spider

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def update_settings(self, settings: Settings) -> None:
        settings["DOWNLOADER_MIDDLEWARES_BASE"].update(_DOWNLOADER_MIDDLEWARES)
        _use_bundled_suffix_list()
        for switch, extension in _SWITCHED_EXTENSIONS.items():
            if not settings.getbool(switch):
                settings["EXTENSIONS_BASE"][extension] = None
        if isinstance(self._spider, StoringSpider):
            settings["ITEM_PIPELINES_BASE"].update(_PIPELINES)
            if off := [name for name in _PIPELINES if settings.getdict("ITEM_PIPELINES").get(name, 0) is None]:
                raise InputError(f"ITEM_PIPELINES turns off {off[0]}, which a run needs; take that entry out")
            settings["DOWNLOAD_HANDLERS_BASE"].update(dict.fromkeys(("file", "data", "ftp", "s3")))
            if settings["JOBDIR"]:
                logger.warning("JOBDIR is ignored: a run goes on from the database, and JOBDIR would lose pages")
                settings.set("JOBDIR", None, "cmdline")
        if isinstance(self._spider, SiteSpider):
            settings["SPIDER_MIDDLEWARES_BASE"].update(_SITE_SPIDER_MIDDLEWARES)
        if settings["QDA_REDIS_URL"] and isinstance(self._spider, StoringSpider):
            self._use_workers(settings)

    def _use_workers(self, settings: Settings) -> None:
        settings["EXTENSIONS_BASE"]["qda_crawler.cluster.coordinator.Coordinator"] = 0
        for scheme in ("http", "https"):
            settings["DOWNLOAD_HANDLERS_BASE"][scheme] = "qda_crawler.cluster.handler.WorkerHandler"
        # A Python spider's callback may want the driver, so its browser stays in this process.
        if isinstance(self._spider, SiteSpider):
            settings["DOWNLOADER_MIDDLEWARES_BASE"]["qda_crawler.middlewares.SeleniumMiddleware"] = None


def _use_bundled_suffix_list() -> None:
    """Scrapy's cookie middleware would download the public suffix list, and has no setting against it."""
    from scrapy.downloadermiddlewares import cookies
    from tldextract import TLDExtract

    cookies._split_domain = TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)
