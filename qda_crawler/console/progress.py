"""Shows on a terminal what the running crawls are doing, and prints what each has printed when it ends."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from qda_crawler.crawl.outcome import describe_figures
from qda_crawler.wording import printable

if TYPE_CHECKING:
    from qda_crawler.api.crawling import CrawlJob, CrawlResult


@contextmanager
def live_progress(read_lines: Callable[[], list[str]], *, has_feeds: bool = False) -> Iterator[None]:
    """Keep the lines up to date below all other output, if standard error is a terminal.

    With `has_feeds`, standard output is left alone, since a feed may write bytes to it.
    """
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")

    def render() -> Group:
        first, *others = (Text(printable(line), no_wrap=True, overflow="ellipsis") for line in read_lines())
        spinner.update(text=first)
        return Group(spinner, *others)

    redirect = sys.stdout.isatty() and not has_feeds
    with Live(console=Console(stderr=True), get_renderable=render, transient=True, redirect_stdout=redirect):
        yield


def describe_job(job: "CrawlJob") -> str:
    return f"{job.entry.name}: {describe_figures(job.figures) if job.figures else 'starting'}"


def print_result(result: "CrawlResult", *, quiet: bool = False, stdout_has_json: bool = False) -> None:
    """With `quiet`, only alerts and trouble are printed."""
    file = sys.stderr if stdout_has_json else sys.stdout
    print("" if quiet else result.stdout, end="", file=file, flush=True)
    print(result.stderr, end="", file=sys.stderr, flush=True)
    print("".join(f"{alert}\n" for alert in result.alerts), end="", file=file, flush=True)


def stop_on_signals(stop: threading.Event) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
