"""All that the report says of one site."""

import sqlite3
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from qda_crawler.analysis.changes import Change, run_changes
from qda_crawler.analysis.report.columns import Columns
from qda_crawler.analysis.report.metrics import Metric, MetricReader
from qda_crawler.store.database import is_locked, reading
from qda_crawler.store.runs import last_ok, last_runs
from qda_crawler.store.sites import StoredSite, all_sites

_RUNS = 60
_CHANGES = 12
_REASONS = 10
_TOTALS = ("pages_fetched", "pages_unchanged", "pages_skipped", "duplicates", "false_positives", "bytes")


@dataclass(frozen=True)
class SiteReport:
    name: str
    #: The latest, newest first.
    runs: list[dict[str, Any]] = field(default_factory=list)
    #: Over all runs: their number, the first one's start, and the sums of their counts.
    totals: dict[str, Any] = field(default_factory=dict)
    host: str | None = None
    key: tuple[str, ...] = ()
    rows: int = 0
    last_ok: str | None = None
    metrics: list[Metric] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    #: The last run that read something, and its commonest rejects.
    rejects_run: dict[str, Any] | None = None
    rejects: list[sqlite3.Row] = field(default_factory=list)

    @property
    def status(self) -> str:
        return self.runs[0]["status"] if self.runs else "never run"


def read_site(path: Path, name: str) -> SiteReport:
    if not path.exists():
        return SiteReport(name)
    with reading(path) as db:
        if not (site := all_sites(db).get(name)):
            return SiteReport(name)
        stored = last_runs(db, name, _RUNS)
        runs = [dict(run) for run in stored]
        if runs[0]["status"] == "running" and not is_locked(path, name):
            runs[0] |= {"status": "killed", "reason": "the process died; the next run goes on from there"}
        sums = ", ".join(f"sum({one}) AS {one}" for one in _TOTALS)
        totals = db.execute(f"SELECT count(*) AS runs, min(started) AS since, {sums} FROM runs WHERE site = ?", (name,))
        judged = next((run for run in runs if run["rejects"] or run["status"] in ("ok", "partial")), None)
        columns = Columns(db, site)
        return SiteReport(
            name,
            runs=runs,
            totals=dict(totals.fetchone()),
            host=_host(db, site),
            key=site.shape.key,
            rows=columns.size,
            last_ok=last_ok(db, name),
            metrics=list(MetricReader(columns)),
            changes=_recent_changes(db, name),
            rejects_run=judged,
            rejects=_rejects(db, judged["id"]) if judged else [],
        )


def _host(db: sqlite3.Connection, site: StoredSite) -> str | None:
    found = db.execute(f"SELECT url FROM urls WHERE id = (SELECT url FROM {site.table} LIMIT 1)").fetchone()
    return urlsplit(found[0]).hostname if found else None


def _recent_changes(db: sqlite3.Connection, name: str) -> list[Change]:
    """The rows of the first run that stored any are no news."""
    query = "SELECT * FROM runs WHERE site = ? AND rows_added + rows_changed + rows_removed ORDER BY id DESC LIMIT ?"
    runs = db.execute(query, (name, _CHANGES + 1)).fetchall()[:-1]
    return list(islice(chain.from_iterable(run_changes(db, run) for run in runs), _CHANGES))


def _rejects(db: sqlite3.Connection, run: int) -> list[sqlite3.Row]:
    # A duplicate's reason names its key and page, which would make each a reason of its own.
    query = """SELECT field, iif(reason LIKE 'duplicate key %', 'duplicate key with other values', reason) AS cause,
        count(*) AS count, min(raw) AS example FROM rejects WHERE run = ? GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT ?"""
    return db.execute(query, (run, _REASONS)).fetchall()
