"""The `runs` table."""

import sqlite3
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qda_crawler.items import Reject
from qda_crawler.store.database import is_locked, reading
from qda_crawler.store.moments import MomentKind
from qda_crawler.store.sites import StoredSite

_WITH_CHANGES = "FROM runs WHERE site = ? AND rows_added + rows_changed + rows_removed ORDER BY id DESC"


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


def begin_run(db: sqlite3.Connection, site: str, run: int, time: str) -> None:
    """Call this with the site's lock held: a run that still says `running` has then died."""
    db.execute(
        "UPDATE runs SET status = 'killed', reason = 'the process died; the next run went on from there'"
        " WHERE site = ? AND status = 'running'",
        (site,),
    )
    db.execute("INSERT INTO runs (id, site, status, started) VALUES (?, ?, 'running', ?)", (run, site, time))


def save_figures(db: sqlite3.Connection, run: int, figures: Figures) -> None:
    values = asdict(figures)
    db.execute(f"UPDATE runs SET {', '.join(f'{name} = ?' for name in values)} WHERE id = ?", (*values.values(), run))


def recount_changes(db: sqlite3.Connection, site: StoredSite) -> None:
    """Bring `rows_changed` of the site's runs in line with its history."""
    db.execute(
        """UPDATE runs SET rows_changed = (
            SELECT count(*) FROM run_spans AS s
            CROSS JOIN moments AS m ON m.site = ?1 AND m.id BETWEEN first_moment AND last_moment AND m.kind = ?2
            CROSS JOIN row_changes AS c ON c.site = ?1 AND c.moment = m.id WHERE s.run = runs.id
        ) WHERE site = ?3""",
        (site.id, MomentKind.READING, site.name),
    )


def end_run(db: sqlite3.Connection, run: int, status: str, reason: str | None, time: str) -> None:
    db.execute(
        "UPDATE runs SET status = ?, reason = ?, finished = ? WHERE id = ?",
        (status, reason, time, run),
    )


def last_runs(db: sqlite3.Connection, site: str, limit: int) -> list[sqlite3.Row]:
    """Return the newest first. `db` comes from `database.reading`."""
    return db.execute("SELECT * FROM runs WHERE site = ? ORDER BY id DESC LIMIT ?", (site, limit)).fetchall()


def find_run(db: sqlite3.Connection, site: str, run: int) -> sqlite3.Row | None:
    found: sqlite3.Row | None = db.execute("SELECT * FROM runs WHERE site = ? AND id = ?", (site, run)).fetchone()
    return found


def latest_runs(db: sqlite3.Connection, path: Path, site: str, limit: int) -> list[dict[str, Any]]:
    """Return the same as `last_runs`, but call a run `killed` if it says `running` and its process has died."""
    found = [dict(run) for run in last_runs(db, site, limit)]
    if found and found[0]["status"] == "running" and not is_locked(path, site):
        with reading(path) as later:  # The run may have ended well since the snapshot was taken.
            found[0] |= dict(find_run(later, site, found[0]["id"]) or {})
        if found[0]["status"] == "running":
            found[0] |= {"status": "killed", "reason": "the process died; the next run goes on from there"}
    return found


def runs_before(db: sqlite3.Connection, site: str, run: int, limit: int) -> list[dict[str, Any]]:
    """Return the runs with a lower id, newest first."""
    query = "SELECT * FROM runs WHERE site = ? AND id < ? ORDER BY id DESC LIMIT ?"
    return list(map(dict, db.execute(query, (site, run, limit))))


def runs_with_changes(db: sqlite3.Connection, site: str, limit: int) -> list[sqlite3.Row]:
    """Return the last runs that added, changed or removed a row, newest first."""
    return db.execute(f"SELECT * {_WITH_CHANGES} LIMIT ?", (site, limit)).fetchall()


def rejects_of_run(db: sqlite3.Connection, run: int, limit: int, offset: int, reason: str = "") -> list[sqlite3.Row]:
    """Return those of a run's rejects whose reason has a text."""
    query = "SELECT * FROM rejects WHERE run = ? AND instr(reason, ?) ORDER BY rowid LIMIT ? OFFSET ?"
    return db.execute(query, (run, reason, limit, offset)).fetchall()


def read_runs(path: Path, site: str | None) -> list[dict[str, Any]]:
    """Return the runs of one site or of all, oldest first."""
    with reading(path) as db:
        names = [name for (name,) in db.execute("SELECT DISTINCT site FROM runs") if site in (None, name)]
        return sorted((run for name in names for run in latest_runs(db, path, name, -1)), key=lambda run: run["id"])


def read_rejects(path: Path, site: str | None, run: int | None) -> list[dict[str, Any]]:
    query = "SELECT * FROM rejects WHERE site = coalesce(?, site) AND run = coalesce(?, run) ORDER BY run, rowid"
    with reading(path) as db:
        return list(map(dict, db.execute(query, (site, None if run is None else int(run)))))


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
    query = "SELECT finished FROM runs WHERE site = ? AND status = 'ok' ORDER BY id DESC LIMIT 1"
    return next((finished for (finished,) in db.execute(query, (site,))), None)


def last_change(db: sqlite3.Connection, site: str) -> str | None:
    """Return the end of the last run that added, changed or removed a row."""
    query = f"SELECT coalesce(finished, started) {_WITH_CHANGES} LIMIT 1"
    return next((time for (time,) in db.execute(query, (site,))), None)


def unchanged_since(db: sqlite3.Connection, site: str) -> str:
    """Return the time of the last change, or of the first run if the site has never had a row."""
    query = "SELECT started FROM runs WHERE site = ? ORDER BY id LIMIT 1"
    return last_change(db, site) or str(db.execute(query, (site,)).fetchone()[0])


class SiteRun(NamedTuple):
    id: int
    status: str
    started: str
    finished: str | None


def runs_of(db: sqlite3.Connection, site: str) -> list[SiteRun]:
    query = "SELECT id, status, started, finished FROM runs WHERE site = ? ORDER BY id"
    return list(map(SiteRun._make, db.execute(query, (site,))))
