"""Collects everything that the report shows about one site."""

import re
import sqlite3
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from qda_crawler.analysis.changes import KINDS, Change, run_changes
from qda_crawler.analysis.report.columns import ColumnArrays
from qda_crawler.analysis.report.labels import key_label_in
from qda_crawler.analysis.report.metrics import Metric, MetricReader
from qda_crawler.store.database import reading
from qda_crawler.store.runs import last_ok, latest_runs, runs_with_changes
from qda_crawler.store.sites import StoredSite, all_sites

_MAX_RUNS = 60
_MAX_CHANGES = 10
_MAX_REASONS = 10
_SUMMED_COLUMNS = ("pages_fetched", "pages_unchanged", "pages_skipped", "duplicates", "false_positives", "bytes")
#: Matches the page text that a reject's reason quotes, which would otherwise make every reason different.
_QUOTED = re.compile(r'"[^"]*"(?:, "[^"]*")*(?: and \d+ more)?')


class RunChanges(NamedTuple):
    run: sqlite3.Row
    #: Some of the run's changes, each paired with the label of its row.
    shown: list[tuple[str, Change]]


@dataclass
class RejectReason:
    field: str | None
    text: str
    example: str | None
    count: int = 0


@dataclass(frozen=True)
class SiteReport:
    name: str
    #: The most recent runs, newest first.
    runs: list[dict[str, Any]] = field(default_factory=list)
    #: Totals over all runs: the number of runs, the start of the first run, and the sums of the runs' counters.
    totals: dict[str, Any] = field(default_factory=dict)
    host: str | None = None
    key: tuple[str, ...] = ()
    rows: int = 0
    last_ok: str | None = None
    metrics: list[Metric] = field(default_factory=list)
    changes: list[RunChanges] = field(default_factory=list)
    #: The last run that was ok or partial or had rejects. `rejects` has that run's most common reasons.
    rejects_run: dict[str, Any] | None = None
    rejects: list[RejectReason] = field(default_factory=list)

    @property
    def status(self) -> str:
        return self.runs[0]["status"] if self.runs else "never run"


def read_site(path: Path, name: str) -> SiteReport:
    if not path.exists():
        return SiteReport(name)
    with reading(path) as db:
        if not (site := all_sites(db).get(name)):
            return SiteReport(name)
        runs = latest_runs(db, path, name, _MAX_RUNS)
        sums = ", ".join(f"sum({counter}) AS {counter}" for counter in _SUMMED_COLUMNS)
        totals = db.execute(f"SELECT count(*) AS runs, min(started) AS since, {sums} FROM runs WHERE site = ?", (name,))
        rejects_run = next((run for run in runs if run["rejects"] or run["status"] in ("ok", "partial")), None)
        columns = ColumnArrays(db, site)
        return SiteReport(
            name,
            runs=runs,
            totals=dict(totals.fetchone()),
            host=_host(db, site),
            key=site.shape.key,
            rows=columns.size,
            last_ok=last_ok(db, name),
            metrics=list(MetricReader(columns)),
            changes=recent_changes(db, site),
            rejects_run=rejects_run,
            rejects=reject_reasons(db, rejects_run["id"]) if rejects_run else [],
        )


def _host(db: sqlite3.Connection, site: StoredSite) -> str | None:
    found = db.execute(f"SELECT url FROM urls WHERE id = (SELECT url FROM {site.table} LIMIT 1)").fetchone()
    return urlsplit(found[0]).hostname if found else None


def recent_changes(db: sqlite3.Connection, site: StoredSite) -> list[RunChanges]:
    """Return some changes of each kind from the latest runs, newest run first.

    The first run that stored rows is left out, because all its rows count as added.
    """
    recent, remaining = [], _MAX_CHANGES
    for run in runs_with_changes(db, site.name, _MAX_CHANGES + 1)[:-1]:
        kinds = [list(islice(run_changes(db, run, kinds=[kind]), remaining)) for kind in KINDS]
        while sum(map(len, kinds)) > remaining:
            max(kinds, key=len).pop()
        shown = [(key_label_in(db, site, change.key), change) for changes in kinds for change in changes]
        recent.append(RunChanges(run, shown))
        if (remaining := remaining - len(shown)) < len(KINDS):
            break
    return recent


def reject_reasons(db: sqlite3.Connection, run: int) -> list[RejectReason]:
    """Return the most common reasons for a run's rejects. Reasons that differ only in quoted text count as one."""
    query = """SELECT field, iif(reason LIKE 'duplicate key %', 'duplicate key with other values', reason),
        count(*), min(raw) FROM rejects WHERE run = ? GROUP BY 1, 2"""
    reasons: dict[tuple[str | None, str], RejectReason] = {}
    for name, text, count, example in db.execute(query, (run,)):
        without_quotes = _QUOTED.sub("…", text)
        reason = reasons.setdefault((name, without_quotes), RejectReason(name, text, example))
        if reason.count:
            reason.text = without_quotes
        reason.count += count
    return sorted(reasons.values(), key=lambda reason: -reason.count)[:_MAX_REASONS]
