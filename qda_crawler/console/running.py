"""Running one spider to its end, with progress on a terminal and a summary after it."""

import asyncio
import gc
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from scrapy import signals
from scrapy.crawler import AsyncCrawlerProcess, Crawler

from qda_crawler.crawl.failures import describe
from qda_crawler.crawl.outcome import Outcome
from qda_crawler.crawl.recorder import Recorder
from qda_crawler.errors import InputError, QdaError
from qda_crawler.seen.options import Options
from qda_crawler.store.runs import Figures
from qda_crawler.wording import plural, printable

logger = logging.getLogger(__name__)


def run_spider(process: object, crawler: Crawler, arguments: Mapping[str, Any]) -> Outcome:
    """Raises QdaError where the run could not begin."""
    if not isinstance(process, AsyncCrawlerProcess):
        raise InputError("sites need Scrapy's asyncio reactor; leave TWISTED_REACTOR and FORCE_CRAWLER_PROCESS alone")
    Options.from_settings(crawler.settings)  # Scrapy would hide what is wrong with them behind an error of its own.
    gc.disable()
    crawler.signals.connect(_collect_from_here, signals.spider_opened)
    task = process.crawl(crawler, **arguments)
    with _progress(crawler):
        process.start()
    recorder: Recorder | None = getattr(crawler.spider, "recorder", None)
    if error := _error_of(task):
        if not isinstance(error, QdaError):
            logger.info("The crawl could not start", exc_info=error)
            kind = QdaError if recorder else InputError  # Without one, there was no run and no request.
            error = kind(f"the crawl could not start: {describe(error)}; check the settings (-L INFO shows more)")
        if recorder:
            recorder.troubles.fatal = str(error)
            recorder.finish()
        raise error
    if recorder is None:
        raise QdaError("the crawl ended before its storage pipeline had started")
    return recorder.finish(stop="forced")


def _collect_from_here() -> None:
    """What start-up has made lives to the end. Looking through it again and again took a tenth of a crawl's time."""
    gc.freeze()
    gc.set_threshold(5000)
    gc.enable()


def _error_of(task: asyncio.Task[None]) -> BaseException | None:
    return task.exception() if task.done() and not task.cancelled() else None


def counts(figures: Figures) -> str:
    pages = {
        "unchanged": figures.pages_unchanged,
        "skipped": figures.pages_skipped,
        "failed": figures.pages_failed,
    }
    return (
        f"{plural(figures.pages_fetched, 'page')} fetched"
        + "".join(f", {count:,} {word}" for word, count in pages.items() if count)
        + f"; {plural(figures.rows_added, 'row')} added, {figures.rows_changed:,} changed,"
        + f" {figures.rows_removed:,} removed; {plural(figures.rejects, 'reject')}"
    )


def summary(outcome: Outcome) -> str:
    links = "".join(f"; {plural(count, 'link')} {cause}" for cause, count in sorted(outcome.passed_over.items()))
    return printable(f"{outcome.site}: {outcome.status} in {outcome.seconds:.1f} s; {counts(outcome.figures)}{links}")


@contextmanager
def _progress(crawler: Crawler) -> Iterator[None]:
    settings = crawler.settings
    if not sys.stderr.isatty() or (settings["LOG_LEVEL"] in ("DEBUG", "INFO") and not settings["LOG_FILE"]):
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")

    def line() -> Spinner:
        recorder, walk = (getattr(crawler.spider, name, None) for name in ("recorder", "walk"))
        waiting = f"; {plural(walk.waiting, 'link')} waiting" if walk and walk.waiting else ""
        state = counts(recorder.figures) + waiting if recorder else "starting"
        spinner.update(text=Text(printable(f"{crawler.spidercls.name}: {state}")))
        return spinner

    # Scrapy makes its log handler anew as the crawl starts, so warnings print above the line.
    with Live(console=Console(stderr=True), get_renderable=line, transient=True, redirect_stdout=False):
        yield
