"""Reads what the database knows of a site's pages: their current rows, their links and where the next page was."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qda_crawler.errors import QdaError
from qda_crawler.items import ADDRESS
from qda_crawler.rows import Row
from qda_crawler.sitefile.schema import Site
from qda_crawler.sitefile.secrets import Secrets
from qda_crawler.store.sites import column, conflict, find_site

#: Only this many of a listing's rows are compared, the most recently seen first.
MAX_ROWS = 200_000
#: A stored row has the link that led to its page under this name. It is also the site file's key for that link.
LINK = "follow.links"


@dataclass(frozen=True)
class StoredListing:
    #: The most recently seen row is first.
    rows: list[Row]
    #: The number, address or cursor of each page.
    positions: list[Any]
    #: The address of each page that was followed, by its identity.
    links: dict[bytes, str]

    def note_links(self, links: Mapping[str, str]) -> None:
        """`links` has the link that now leads to a page, by the stored address, where the two differ."""
        self.links.update({identity: links.get(url, url) for identity, url in self.links.items()})
        for row in self.rows:
            address = str(row[ADDRESS][0])
            row[LINK] = (links.get(address, address), None, None)

    def per_page(self, count: int) -> int:
        return -(-count // max(1, len(self.positions)))


class StoredListings:
    """Raises QdaError if the site has no rows that its site file could be compared with."""

    def __init__(self, db: sqlite3.Connection, name: str, site: Site, secrets: Secrets) -> None:
        self._db, self._stored, self._reveal = db, find_site(db, name), secrets.reveal
        # Such a site keeps rows that its pages showed long ago.
        self._keeps_old_rows = not site.remove or bool(site.pages.stop)
        if reason := conflict(self._stored.shape, site.shape):
            raise QdaError(f"{reason}, so the stored rows cannot be compared; undo that edit first")
        query = f"""SELECT name, listings.id FROM {self._stored.table} JOIN listings ON listings.id = listing
            GROUP BY listings.id ORDER BY max(last_seen) DESC"""
        #: The id of each listing that has rows, by name. The most recently read listing is first.
        self.ids: dict[str, int] = dict(map(tuple, db.execute(query)))
        if not self.ids:
            raise QdaError("no row is stored, so there is nothing to look for; `scrapy draft URL` writes a new file")

    def load(self, name: str) -> StoredListing:
        listing = self.ids[name]
        (trail,) = self._db.execute("SELECT trail FROM listings WHERE id = ?", (listing,)).fetchone()
        # The last byte of a page's identity is the first letter of its role.
        query = "SELECT identity, url FROM pages WHERE listing = ? AND substr(identity, -1) = CAST('f' AS BLOB)"
        links = {identity: self._reveal(url) for identity, url in self._db.execute(query, (listing,))}
        return StoredListing(self._rows(listing), [*map(self._revealed, json.loads(trail))], links)

    def _rows(self, listing: int) -> list[Row]:
        table, names = self._stored.table, [ADDRESS, *self._stored.shape.types]
        last_run = f"""SELECT max(started) FROM runs WHERE site = :site
            AND started <= (SELECT max(last_seen) FROM {table} WHERE listing = :listing)"""
        cursor = self._db.execute(
            f"""SELECT units, urls.url{"".join(f", {column(name)}" for name in names[1:])}
            FROM {table} AS r JOIN urls ON urls.id = r.url
            WHERE listing = :listing AND (NOT :only_last_run OR last_seen >= coalesce(({last_run}), ''))
            ORDER BY last_seen DESC, r.key LIMIT {MAX_ROWS}""",
            {"listing": listing, "site": self._stored.name, "only_last_run": self._keeps_old_rows},
        )
        rows: list[Row] = []
        for packed_units, *values in cursor:
            units = json.loads(packed_units or "{}")
            rows.append({n: (self._revealed(v), units.get(n), None) for n, v in zip(names, values, strict=True)})
        return rows

    def _revealed(self, value: Any) -> Any:
        return self._reveal(value) if isinstance(value, str) else value
