"""Stores which pages this project's user has found useful for which query."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from qda_crawler.items import compact_json
from qda_crawler.store.database import reading


class Vote(NamedTuple):
    query: str
    #: The query's terms in sorted order. Two queries with the same terms count as the same.
    terms: tuple[str, ...]
    #: Each page's URL, best first, with the node that has the page, or None if this project has it.
    pages: dict[str, str | None]


def read_votes(path: Path) -> list[Vote]:
    """Return the votes, the latest first."""
    if not path.exists():
        return []
    with reading(path) as db:
        found = db.execute("SELECT query, terms, pages FROM votes ORDER BY rowid DESC").fetchall()
    return [Vote(query, tuple(json.loads(terms)), json.loads(pages)) for query, terms, pages in found]


def voted_pages(db: sqlite3.Connection, terms: Sequence[str]) -> dict[str, str | None]:
    found = db.execute("SELECT pages FROM votes WHERE terms = ?", (compact_json(terms),)).fetchone()
    return dict(json.loads(found[0])) if found else {}


def save_vote(db: sqlite3.Connection, vote: Vote) -> None:
    """Replace the vote for these terms. A vote without pages is deleted."""
    terms = compact_json(vote.terms)
    db.execute("DELETE FROM votes WHERE terms = ?", (terms,))
    if vote.pages:
        db.execute("INSERT INTO votes VALUES (?, ?, ?)", (terms, vote.query, compact_json(vote.pages)))
