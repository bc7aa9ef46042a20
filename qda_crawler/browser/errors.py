"""Failures of a rendered page. Being download errors too, they are retried by Scrapy's own middleware."""

from scrapy.exceptions import DownloadFailedError, DownloadTimeoutError

from qda_crawler.errors import PageError


class RenderError(PageError, DownloadFailedError):
    """The page, a request behind it or the browser failed."""


class StallError(PageError, DownloadTimeoutError):
    """What was waited for did not come in time."""


class BrowserLostError(RenderError):
    """The browser crashed or no longer answers."""
