"""Records in which runs a listing was read to its end, so that a row which it lacked was missing at the source.

A stretch of such runs is one record, so that an unchanged run adds nothing.
"""

import sqlite3
from collections.abc import Collection
from typing import Literal, NamedTuple

#: With `accept_drop` and `rebuild`, the user has said that rows which are missing are gone.
Mode = Literal["normal", "accept_drop", "rebuild"]


class PassRange(NamedTuple):
    listing: int
    run: int
    until: int | None
    mode: Mode


def record(db: sqlite3.Connection, site: int, run: int, listings: Collection[int], mode: Mode) -> None:
    """Record the listings that this run has read to their end."""
    query = "SELECT listing, run, mode FROM passes WHERE site = ? AND until IS NULL"
    open_ranges = db.execute(query, (site,)).fetchall()
    going_on = {listing for listing, _, old_mode in open_ranges if listing in listings and old_mode == mode}
    db.executemany(
        "UPDATE passes SET until = ? WHERE site = ? AND listing = ? AND run = ?",
        ((run, site, listing, start) for listing, start, _ in open_ranges if listing not in going_on),
    )
    db.executemany(
        "INSERT INTO passes VALUES (?, ?, ?, NULL, ?)",
        ((site, listing, run, mode) for listing in listings if listing not in going_on),
    )


def of_site(db: sqlite3.Connection, site: int) -> list[PassRange]:
    """A run in a range that was killed, or could not store its end, has read no listing to its end."""
    query = "SELECT listing, run, until, mode FROM passes WHERE site = ? ORDER BY run"
    return list(map(PassRange._make, db.execute(query, (site,))))
