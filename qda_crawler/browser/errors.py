"""The errors of a rendered page. They are also Scrapy's download errors, so RetryMiddleware retries them."""

from scrapy.exceptions import DownloadFailedError, DownloadTimeoutError

from qda_crawler.errors import PageError


class RenderError(PageError, DownloadFailedError):
    """The page, one of its own requests or the browser failed."""


class StallError(PageError, DownloadTimeoutError):
    """A wait in the browser timed out."""


class BrowserLostError(RenderError):
    """The browser crashed or no longer responds."""
