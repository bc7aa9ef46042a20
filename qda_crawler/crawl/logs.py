"""Keeps secrets and control codes out of the log, and shows tracebacks only from level INFO on."""

import logging
import traceback
import warnings
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.logformatter import LogFormatter
from twisted.logger import globalLogBeginner

from qda_crawler.sitefile.secrets import Secrets
from qda_crawler.wording import printable


class QuietLogFormatter(LogFormatter):
    """Skips the debug record for each page and item, which Scrapy would build even when it is not shown."""

    debug = True

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        formatter = cls()
        formatter.debug = crawler.settings["LOG_LEVEL"] in ("DEBUG", logging.DEBUG)
        return formatter

    def crawled(self, *args: Any, **kwargs: Any) -> Any:
        return super().crawled(*args, **kwargs) if self.debug else None

    def scraped(self, *args: Any, **kwargs: Any) -> Any:
        return super().scraped(*args, **kwargs) if self.debug else None


class _Scrubber(logging.Filter):
    def __init__(self, secrets: Secrets, tracebacks: bool) -> None:
        super().__init__()
        self._mask, self._tracebacks = secrets.mask, tracebacks

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if not self._tracebacks:
            message = message.partition("\nTraceback (most recent call last)")[0]
        if record.exc_info and (error := record.exc_info[1]):
            if self._tracebacks:
                message += "\n" + "".join(traceback.format_exception(error)).rstrip()
            else:
                frames = traceback.extract_tb(error.__traceback__)
                place = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
                message += f": {type(error).__name__}: {error}{place} (-L INFO shows more)"
        record.msg, record.args = printable(self._mask(message)), None
        record.exc_info = record.exc_text = None
        return True


def scrub_logs(secrets: Secrets) -> None:
    """Call this once Scrapy has installed its handler for the crawl."""
    # Until this is called, Twisted prints its critical errors past Python's logging. The call takes over warnings.
    with warnings.catch_warnings():
        globalLogBeginner.beginLoggingTo([], discardBuffer=True, redirectStandardIO=False)
    for handler in logging.root.handlers:
        handler.addFilter(_Scrubber(secrets, tracebacks=handler.level <= logging.INFO))
