"""What is remembered of a listing from one pass to the next."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

#: The values of `settled`.
UNSETTLED, LOOKED_EMPTY, SETTLED = 0, 1, 2


@dataclass(frozen=True)
class LastPass:
    id: int
    whole: bool
    settled: int
    found: int
    #: Where each page was: its number, address or cursor.
    trail: list[Any]
    #: The page past its last had no table or rows at all, as a notice has none.
    bare_end: bool


def register(db: sqlite3.Connection, site: int, names: Iterable[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO listings (site, name) VALUES (?, ?)", ((site, name) for name in names))


def last_pass(db: sqlite3.Connection, site: int, name: str) -> LastPass:
    number, whole, settled, found, trail, bare_end = db.execute(
        "SELECT id, whole, settled, found, trail, bare_end FROM listings WHERE site = ? AND name = ?", (site, name)
    ).fetchone()
    return LastPass(number, bool(whole), settled, found, json.loads(trail), bool(bare_end))


def set_whole(db: sqlite3.Connection, listing: int, whole: bool) -> None:
    db.execute("UPDATE listings SET whole = ? WHERE id = ?", (whole, listing))


def set_settled(db: sqlite3.Connection, listing: int, settled: int) -> None:
    db.execute("UPDATE listings SET settled = ? WHERE id = ?", (settled, listing))


def set_found(db: sqlite3.Connection, listing: int, found: int) -> None:
    db.execute("UPDATE listings SET found = ? WHERE id = ?", (found, listing))


def set_trail(db: sqlite3.Connection, listing: int, trail: list[Any], bare_end: bool) -> None:
    db.execute("UPDATE listings SET trail = ?, bare_end = ? WHERE id = ?", (json.dumps(trail), bare_end, listing))


def forget_counts(db: sqlite3.Connection, site: int) -> None:
    db.execute("UPDATE listings SET found = 0 WHERE site = ?", (site,))
