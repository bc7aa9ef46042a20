"""All that the report says of one site."""

import re
import sqlite3
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from qda_crawler.analysis.changes import KINDS, Change, run_changes
from qda_crawler.analysis.report.columns import Columns
from qda_crawler.analysis.report.labels import row_label
from qda_crawler.analysis.report.metrics import Metric, MetricReader
from qda_crawler.store.database import is_locked, reading
from qda_crawler.store.runs import last_ok, last_runs
from qda_crawler.store.sites import StoredSite, all_sites

_RUNS = 60
_CHANGES = 10
_REASONS = 10
_TOTALS = ("pages_fetched", "pages_unchanged", "pages_skipped", "duplicates", "false_positives", "bytes")
#: The site's own text in a reason, which would make each reject a reason of its own.
_QUOTED = re.compile(r'"[^"]*"(?:, "[^"]*")*(?: and \d+ more)?')


class RunChanges(NamedTuple):
    run: sqlite3.Row
    #: Some of its changes, each after its row's label.
    shown: list[tuple[str, Change]]


@dataclass
class Reason:
    field: str | None
    text: str
    example: str | None
    count: int = 0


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
    changes: list[RunChanges] = field(default_factory=list)
    #: The last run that read something, and its commonest rejects.
    rejects_run: dict[str, Any] | None = None
    rejects: list[Reason] = field(default_factory=list)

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
            changes=_recent_changes(db, site),
            rejects_run=judged,
            rejects=_rejects(db, judged["id"]) if judged else [],
        )


def _host(db: sqlite3.Connection, site: StoredSite) -> str | None:
    found = db.execute(f"SELECT url FROM urls WHERE id = (SELECT url FROM {site.table} LIMIT 1)").fetchone()
    return urlsplit(found[0]).hostname if found else None


def _recent_changes(db: sqlite3.Connection, site: StoredSite) -> list[RunChanges]:
    """Newest run first, and some of each kind. The rows of the first run that stored any are no news."""
    query = "SELECT * FROM runs WHERE site = ? AND rows_added + rows_changed + rows_removed ORDER BY id DESC LIMIT ?"
    recent, room = [], _CHANGES
    for run in db.execute(query, (site.name, _CHANGES + 1)).fetchall()[:-1]:
        kinds = [list(islice(run_changes(db, run, kinds=[kind]), room)) for kind in KINDS]
        while sum(map(len, kinds)) > room:
            max(kinds, key=len).pop()
        shown = [(_label(db, site, change), change) for changes in kinds for change in changes]
        recent.append(RunChanges(run, shown))
        if (room := room - len(shown)) < len(KINDS):
            break
    return recent


def _label(db: sqlite3.Connection, site: StoredSite, change: Change) -> str:
    (key,) = db.execute("SELECT id FROM keys WHERE site = ? AND key = ?", (site.id, change.key)).fetchone()
    return row_label(db, site, key)


def _rejects(db: sqlite3.Connection, run: int) -> list[Reason]:
    """The commonest reasons. Those that differ only in what they quote are one."""
    query = """SELECT field, iif(reason LIKE 'duplicate key %', 'duplicate key with other values', reason),
        count(*), min(raw) FROM rejects WHERE run = ? GROUP BY 1, 2"""
    reasons: dict[tuple[str | None, str], Reason] = {}
    for name, text, count, example in db.execute(query, (run,)):
        general = _QUOTED.sub("…", text)
        reason = reasons.setdefault((name, general), Reason(name, text, example))
        if reason.count:
            reason.text = general
        reason.count += count
    return sorted(reasons.values(), key=lambda reason: -reason.count)[:_REASONS]
