"""Runs whose alerts are still to be told. A run is noted before its first row, so no kill can lose one."""

import sqlite3
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from qda_crawler.store.database import timestamp

#: How long alerts that were printed wait for an address that takes them.
PATIENCE = timedelta(days=7)


def note(db: sqlite3.Connection, run: int) -> None:
    db.execute("INSERT INTO untold (run) VALUES (?)", (run,))


def waiting(db: sqlite3.Connection, site: str, last: int) -> dict[int, bool]:
    """Oldest first, up to run `last`: each run, and whether its alerts were printed."""
    query = "SELECT run, printed FROM untold JOIN runs ON runs.id = run WHERE site = ? AND run <= ? ORDER BY run"
    return {run: bool(printed) for run, printed in db.execute(query, (site, last))}


def settle(db: sqlite3.Connection, runs: Collection[int], *, sent: bool) -> None:
    """Their alerts are printed. Unless they are sent too, they wait for the next run."""
    too_old = timestamp(datetime.now(UTC) - PATIENCE)
    db.executemany("UPDATE untold SET printed = 1 WHERE run = ?", ((run,) for run in runs))
    db.executemany(
        "DELETE FROM untold WHERE run = ? AND (? OR (SELECT started FROM runs WHERE id = run) < ?)",
        ((run, sent, too_old) for run in runs),
    )
