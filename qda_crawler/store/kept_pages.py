"""Records which body each page had in which runs."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from qda_crawler.items import Page, Role, RowShape, compact_json

#: Whether all of a page's values were stored, some were held back or rejected, or none could be read.
State = Literal["read", "held", "failed"]


class KeptPage(NamedTuple):
    """A page as the runs from `run` to before `until` saw it. Secrets are masked in all members."""

    id: int
    site: int
    identity: bytes
    run: int
    until: int | None
    state: State
    role: Role
    listing: int
    rank: str
    #: JSON: the cells that its rows get from vars and dropdowns.
    cells: str
    url: str
    #: The address before redirects, if that is another.
    requested: str | None
    fetched: str
    #: It is None if the body was not kept, or has been pruned.
    body: int | None
    #: JSON: see `copies.PageCopy`.
    response: str | None
    #: JSON: the fields that had a value on the page.
    fields: str
    #: A checksum of the page's rejects.
    rejects: int
    #: The digest of the site file that last read the page.
    reading: str


def select(db: sqlite3.Connection, where: str, *values: object) -> Iterator[KeptPage]:
    return map(KeptPage._make, db.execute(f"SELECT * FROM kept_pages WHERE {where}", values))


def versions_of(db: sqlite3.Connection, site: int, identity: bytes) -> Iterator[KeptPage]:
    """Return a page's records, the latest first."""
    return select(db, "site = ? AND identity = ? ORDER BY id DESC", site, identity)


def has_any(db: sqlite3.Connection, site: int) -> bool:
    return db.execute("SELECT 1 FROM kept_pages WHERE site = ?", (site,)).fetchone() is not None


def update(db: sqlite3.Connection, pages: Iterable[KeptPage]) -> None:
    db.executemany(f"REPLACE INTO kept_pages VALUES (?{', ?' * (len(KeptPage._fields) - 1)})", pages)


def fields_with_values(page: Page, shape: RowShape) -> str:
    """`shape` says when the rest of the rows cannot add a field."""
    found = set[str]()
    for row in page.rows or page.link_rows:
        found.update([name for name, cell in row.items() if cell[0] is not None])
        if found >= shape.columns.keys():
            break
    return compact_json(sorted(found))


class KeptPageWriter:
    """Writes one run's records. Its methods need a transaction."""

    def __init__(self, db: sqlite3.Connection, site: int, run: int) -> None:
        self._db, self._site, self._run = db, site, run
        db.execute("CREATE TEMP TABLE kept_reached (id INTEGER PRIMARY KEY)")

    def last_read(self, identity: bytes) -> KeptPage | None:
        return next((page for page in versions_of(self._db, self._site, identity) if page.state != "failed"), None)

    def put(self, page: KeptPage) -> KeptPage:
        """Make this the page's record from this run on, and return it. If nothing is new, the latest one goes on.

        A page that listings with different cells link to has a record for each.
        """
        where = "site = ? AND identity = ? AND cells = ? AND until IS NULL"
        in_effect = next(select(self._db, where, self._site, page.identity, page.cells), None)
        if in_effect and _content(in_effect) == _content(page):
            page = page._replace(id=in_effect.id, run=in_effect.run, fetched=in_effect.fetched)
            if page != in_effect:
                update(self._db, [page])
        else:
            if in_effect:
                self._db.execute("UPDATE kept_pages SET until = ? WHERE id = ?", (self._run, in_effect.id))
            cursor = self._db.execute(f"INSERT INTO kept_pages VALUES (NULL{', ?' * (len(page) - 1)})", page[1:])
            page = page._replace(id=cursor.lastrowid or 0)
        self._db.execute("INSERT OR IGNORE INTO kept_reached VALUES (?)", (page.id,))
        return page

    def end_unreached(self, listings: Collection[int]) -> None:
        """End the records of the pages that these listings, which were read to their end, no longer have."""
        self._db.execute(
            "UPDATE kept_pages SET until = ? WHERE site = ? AND until IS NULL"
            " AND listing IN (SELECT value FROM json_each(?)) AND id NOT IN kept_reached",
            (self._run, self._site, json.dumps(list(listings))),
        )


def _content(page: KeptPage) -> tuple[object, ...]:
    return page.body, page.url, page.state, page.reading
