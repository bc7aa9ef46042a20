"""The `runs` table."""

import sqlite3
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import NamedTuple

from qda_crawler.items import Reject
from qda_crawler.store.database import timestamp


@dataclass
class Figures:
    """A run's own counts, named as in `runs`."""

    pages_fetched: int = 0
    pages_unchanged: int = 0
    pages_skipped: int = 0
    pages_failed: int = 0
    rows_added: int = 0
    rows_changed: int = 0
    rows_removed: int = 0
    rejects: int = 0
    duplicates: int = 0
    false_positives: int = 0
    urls_known: int = 0
    bytes: int = 0


def begin_run(db: sqlite3.Connection, site: str) -> int:
    """Call this with the site's lock held: a run that still says `running` has then died."""
    db.execute(
        "UPDATE runs SET status = 'killed', reason = 'the process died; the next run went on from there'"
        " WHERE site = ? AND status = 'running'",
        (site,),
    )
    cursor = db.execute("INSERT INTO runs (site, status, started) VALUES (?, 'running', ?)", (site, timestamp()))
    return cursor.lastrowid or 0


def save_figures(db: sqlite3.Connection, run: int, figures: Figures) -> None:
    values = asdict(figures)
    db.execute(f"UPDATE runs SET {', '.join(f'{name} = ?' for name in values)} WHERE id = ?", (*values.values(), run))


def end_run(db: sqlite3.Connection, run: int, status: str, reason: str | None) -> None:
    db.execute(
        "UPDATE runs SET status = ?, reason = ?, finished = ? WHERE id = ?",
        (status, reason, timestamp(), run),
    )


def last_runs(db: sqlite3.Connection, site: str, limit: int) -> list[sqlite3.Row]:
    """Return the newest first. `db` comes from `database.reading`."""
    return db.execute("SELECT * FROM runs WHERE site = ? ORDER BY id DESC LIMIT ?", (site, limit)).fetchall()


def previous_reason(db: sqlite3.Connection, site: str) -> str:
    """Return the reason of the run before the one that is running."""
    found = db.execute("SELECT reason FROM runs WHERE site = ? ORDER BY id DESC LIMIT 1 OFFSET 1", (site,)).fetchone()
    return (found and found[0]) or ""


def add_rejects(db: sqlite3.Connection, site: str, run: int, url: str, rejects: Iterable[Reject]) -> None:
    db.executemany(
        "INSERT INTO rejects VALUES (?, ?, ?, ?, ?, ?)",
        ((site, run, url, reject.field, reject.raw, reject.reason) for reject in rejects),
    )


def delete_repeated_rejects(db: sqlite3.Connection, site: str, run: int) -> None:
    """Keep a reject only under the first and the latest run that had it."""
    if db.execute("SELECT 1 FROM rejects WHERE run = ?", (run,)).fetchone():
        db.execute(
            """DELETE FROM rejects WHERE rowid IN (
                SELECT id FROM (
                    SELECT rowid AS id, run, min(run) OVER equal AS first, max(run) OVER equal AS latest FROM rejects
                    WHERE run IN (SELECT id FROM runs WHERE site = ?1)
                    WINDOW equal AS (PARTITION BY url, field, raw, reason)
                ) WHERE latest = ?2 AND run NOT IN (first, latest)
            )""",
            (site, run),
        )


def all_rejects(db: sqlite3.Connection) -> list[Reject]:
    return [Reject(*row) for row in db.execute("SELECT field, raw, reason FROM rejects")]


def last_ok(db: sqlite3.Connection, site: str) -> str | None:
    query = "SELECT max(finished) FROM runs WHERE site = ? AND status = 'ok'"
    finished: str | None = db.execute(query, (site,)).fetchone()[0]
    return finished


class SiteRun(NamedTuple):
    id: int
    status: str
    started: str
    finished: str | None

    @property
    def has_found_rows(self) -> bool:
        return self.status in ("ok", "partial")


def runs_of(db: sqlite3.Connection, site: str) -> list[SiteRun]:
    query = "SELECT id, status, started, finished FROM runs WHERE site = ? ORDER BY id"
    return list(map(SiteRun._make, db.execute(query, (site,))))
