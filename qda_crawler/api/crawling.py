"""Crawls one site in a process of its own, follows its progress, and says how it ended."""

import json
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any

from qda_crawler.api.folder import ProjectFolder, SiteEntry
from qda_crawler.api.processes import Finished, run_command
from qda_crawler.crawl.run_report import MARK_SETTING, RunReport, report_not_begun, take_from_output
from qda_crawler.errors import InputError, QdaError, SiteBusyError, StorageError
from qda_crawler.extensions.notifications import Print, mark_printed, notify
from qda_crawler.problems import Problem
from qda_crawler.spiders.base import StoringSpider
from qda_crawler.spiders.site import SiteSpider
from qda_crawler.store.database import reading
from qda_crawler.store.runs import Figures, last_runs
from qda_crawler.wording import duration, printable, shorten

_DEFAULT_STALL_TIMEOUT = 3600
_PROGRESS_INTERVAL = 1


@dataclass(kw_only=True, repr=False)
class CrawlResult(Figures):
    """How a crawl went. Once a run has begun, the result has all the columns of its row in `runs`."""

    site: str
    #: `ok`, `partial`, `failed`, `killed` if the process died, or `skipped` if the site was left alone.
    status: str
    #: The exit code of `scrapy crawl`.
    exit_code: int
    reason: str | None = None
    #: The id in `runs`. It is None if no run began.
    id: int | None = None
    started: datetime | None = None
    finished: datetime | None = None
    alerts: list[str] = field(default_factory=list)
    #: What the crawl printed, without the alerts.
    stdout: str = ""
    stderr: str = ""

    def __repr__(self) -> str:
        names = ["site", "status", "id", "rows_added", "rows_changed", "rows_removed", "rejects", "reason"]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


class CrawlJob:
    """`run` blocks. Other threads may read `figures`, and set `stop`."""

    def __init__(
        self, project: ProjectFolder, entry: SiteEntry, options: Sequence[str] = (), stop: threading.Event | None = None
    ) -> None:
        self.entry, self.settings = entry, project.entry_settings(entry)
        self._project, self._options, self._stop = project, options, stop or threading.Event()
        #: The run's counts so far. It is None until the run has begun.
        self.figures: Figures | None = None
        self._earlier_run = 0
        self._stall_timeout = self._looked_at = self._progressed_at = 0.0
        self._has_stalled = False

    def run_and_notify(self, show: Callable[[CrawlResult], None], print_problem: Print) -> CrawlResult:
        """`show` gets the result, and must show its alerts."""
        result, report = self.run()
        show(result)
        if result.status != "skipped":
            mark_printed(report, self.settings, print_problem)
            notify([(report, self.settings)], print_problem)
        return result

    def run(self) -> tuple[CrawlResult, RunReport]:
        """Return the result, and the report for `extensions.notifications`. The alerts have not been printed."""
        site, mark = self.entry.name, secrets.token_hex(16)
        try:
            if self.entry.error:
                raise self.entry.error
            self._stall_timeout, self._progressed_at = self._read_stall_timeout(), time.monotonic()
            self._earlier_run = (self._own_run() or {"id": 0})["id"]
            arguments = ["crawl", f"--set={MARK_SETTING}={mark}", *self._options, site]
            finished = run_command(self._project, arguments, self._should_stop)
        except QdaError as error:
            failure = CrawlResult(site=site, status="failed", exit_code=error.exit_code, reason=str(error))
            failure.stderr = printable(f"{error}\n")
            return failure, report_not_begun(site, error.problems)
        report, stderr = take_from_output(finished.stderr, mark)
        run = None if finished.code == SiteBusyError.exit_code else self._own_run()
        # A signal can end the process in the moment after it has given its report.
        code = finished.code if 0 <= finished.code <= 3 else 3
        if report is None or self._has_stalled:
            code, report = self._report_for_crawl(finished, stderr, run, report)
            if report.status not in ("ok", "skipped"):
                stderr += printable(f"{site}: {report.problem_texts[0]}\n")
        result = CrawlResult(site=site, status=report.status, exit_code=code, stdout=finished.stdout, stderr=stderr)
        result.reason, result.alerts = "\n".join(report.problem_texts) or None, report.alerts
        if run:
            vars(result).update(vars(_figures(run)), id=run["id"])
            result.started = datetime.fromisoformat(run["started"])
            result.finished = run["finished"] and datetime.fromisoformat(run["finished"])
        return result, report

    def _report_for_crawl(
        self, finished: Finished, stderr: str, run: Mapping[str, Any] | None, own: RunReport | None
    ) -> tuple[int, RunReport]:
        """Return the exit code and the report for a crawl that gave none, or that could not know why it was stopped."""
        site, last_line = self.entry.name, shorten(stderr.strip().rpartition("\n")[2], 300)
        if self._has_stalled:
            cause = (
                f"the crawl made no progress for {duration(timedelta(seconds=self._stall_timeout))} and was stopped; "
                "if the site is only slow, raise QDA_STALL_TIMEOUT"
            )
            alerts = {name: getattr(own, name) for name in ("alerts", "unsent_alerts", "alert_runs") if own}
            return 1, RunReport(site, "failed", f"{site}: the crawl hung", [Problem("hung", cause)], **alerts)
        if finished.code == SiteBusyError.exit_code:
            return finished.code, RunReport(site, "skipped", "", [Problem("error", last_line)])
        if finished.was_stopped:
            problem = Problem("interrupted", "stopped early; the next run goes on from here")
            return 3, RunReport(site, "partial", f"{site}: stopped", [problem])
        if finished.code == 0 and not self._stores_runs:
            return 0, RunReport(site, "ok", "", [])
        if finished.code in (1, 2) and not run:
            return finished.code, report_not_begun(site, [Problem("error", last_line or f"exit {finished.code}")])
        cause = f"the crawl died (exit {finished.code}); the next run goes on from there"
        return 1, RunReport(site, "killed", f"{site}: the crawl died", [Problem("killed", cause)])

    @property
    def _stores_runs(self) -> bool:
        return bool(self.entry.spider and issubclass(self.entry.spider, StoringSpider))

    def _read_stall_timeout(self) -> float:
        with suppress(TypeError, ValueError):
            if 0 <= (seconds := self.settings.getfloat("QDA_STALL_TIMEOUT", _DEFAULT_STALL_TIMEOUT)) < 1e9:
                # A plain Scrapy spider has no run, in which its progress could be seen.
                return seconds if self._stores_runs else 0
        raise InputError("QDA_STALL_TIMEOUT: must be a number of seconds, or 0 for no limit")

    def _should_stop(self) -> bool:
        if (now := time.monotonic()) - self._looked_at >= _PROGRESS_INTERVAL:
            self._looked_at = now
            if (run := self._own_run()) and _figures(run) != self.figures:
                self.figures, self._progressed_at = _figures(run), time.monotonic()
            self._has_stalled = 0 < self._stall_timeout < now - self._progressed_at
        return self._has_stalled or self._stop.is_set()

    def _own_run(self) -> dict[str, Any] | None:
        with suppress(StorageError), reading(self.entry.database) as db:  # The crawl reports such an error.
            return next((dict(run) for run in last_runs(db, self.entry.name, 1) if run["id"] > self._earlier_run), None)
        return None


def _figures(run: Mapping[str, Any]) -> Figures:
    return Figures(**{one.name: run[one.name] for one in fields(Figures)})


def spider_arguments(entry: SiteEntry, values: Mapping[str, object]) -> list[str]:
    """Return the `-a` options for the values of vars. A site file's are JSON lists, because a text may have commas."""
    options = []
    for name, given in values.items():
        listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        texts = list(map(_argument_text, listed))
        is_site_file = entry.spider and issubclass(entry.spider, SiteSpider)
        options.append(f"-a{name}={json.dumps(texts) if is_site_file else ','.join(texts)}")
    return options


def _argument_text(value: object) -> str:
    """pandas gives dates as times at midnight."""
    return str(value.date() if isinstance(value, datetime) and not any(value.timetuple()[3:6]) else value)
