"""The search tables: each page's text and links, and the inverted index over them. Writes need a transaction."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qda_crawler.items import compact_json


class Terms(NamedTuple):
    """What the inverted index gets for a page, column by column."""

    title: str
    headings: str
    labels: str
    body: str
    anchors: str
    navigation: str


@dataclass(frozen=True)
class Entry:
    """A page that may be found."""

    title: str
    lines: Sequence[str]
    #: A letter for each line, as in `extract.lines`; a capital where the site repeats the line.
    kinds: str
    anchors: str
    terms: Terms
    sketch: bytes


class State(NamedTuple):
    #: Pages have changed since the site's repeated lines were last looked for.
    text_changed: bool
    #: Pages or links have changed since PageRank and anchor texts were last worked out.
    graph_changed: bool
    template: frozenset[str]


_COLUMNS = ", ".join(Terms._fields)
_MARKS = ", ".join("?" * len(Terms._fields))


def _pack(lines: Iterable[str]) -> bytes:
    return zlib.compress("\n".join(lines).encode(), 3)


def unpack_lines(packed: bytes) -> list[str]:
    text = zlib.decompress(packed).decode()
    return text.split("\n") if text else []


class SearchStore:
    """One site's part of the search tables."""

    def __init__(self, db: sqlite3.Connection, site: int) -> None:
        self._db, self._site = db, site

    def create(self) -> None:
        self._db.execute("INSERT INTO search_sites VALUES (?, 0, 0, '[]')", (self._site,))

    def drop(self) -> None:
        """Forget the site and all its pages."""
        if self._db.execute("SELECT 1 FROM search_sites WHERE site != ?", (self._site,)).fetchone():
            self.remove(self._ids("SELECT page FROM search_pages WHERE site = ?"))
        else:
            self._db.execute("INSERT INTO search_index (search_index) VALUES ('delete-all')")
            for table in ("search_entries", "search_links", "search_pages"):
                self._db.execute(f"DELETE FROM {table}")
        self._db.execute("DELETE FROM search_sites WHERE site = ?", (self._site,))

    def state(self) -> State:
        query = "SELECT text_changed, graph_changed, template FROM search_sites WHERE site = ?"
        text, graph, template = self._db.execute(query, (self._site,)).fetchone()
        return State(bool(text), bool(graph), frozenset(json.loads(template)))

    def set_template(self, template: frozenset[str]) -> None:
        query = "UPDATE search_sites SET template = ? WHERE site = ?"
        self._db.execute(query, (compact_json(sorted(template)), self._site))

    def set_fresh(self, template: frozenset[str]) -> None:
        self.set_template(template)
        self._db.execute("UPDATE search_sites SET text_changed = 0, graph_changed = 0 WHERE site = ?", (self._site,))

    def digest(self, page: int) -> bytes | None:
        return self._blob("SELECT digest FROM search_links WHERE page = ?", page)

    def anchors(self, page: int) -> str | None:
        """None for a page that is not in the index."""
        packed = self._blob("SELECT anchors FROM search_entries WHERE page = ?", page)
        return None if packed is None else zlib.decompress(packed).decode()

    def save_page(
        self, page: int, url: str, requested: str, digest: bytes, links: Sequence[Sequence[str]], *, newly_found: bool
    ) -> None:
        """Make the page part of the graph, as one that says `noindex` is too. One `newly_found` needs its anchors."""
        place = (url, requested, _pack([compact_json(links)]))
        before = self._db.execute("SELECT url, requested, links FROM search_links WHERE page = ?", (page,)).fetchone()
        self._db.execute("INSERT OR IGNORE INTO search_pages (page, site) VALUES (?, ?)", (page, self._site))
        self._db.execute("INSERT OR REPLACE INTO search_links VALUES (?, ?, ?, ?, ?)", (page, digest, *place))
        self._changed(graph=newly_found or before != place)

    def save_entry(self, page: int, entry: Entry | None) -> None:
        """Replace what the index holds for the page."""
        # The index keeps no copy of its own, and must be told the very terms that it is to forget.
        if old := self._blob("SELECT terms FROM search_entries WHERE page = ?", page):
            self._db.execute(
                f"INSERT INTO search_index (search_index, rowid, {_COLUMNS}) VALUES ('delete', ?, {_MARKS})",
                (page, *unpack_lines(old)),
            )
            self._db.execute("DELETE FROM search_entries WHERE page = ?", (page,))
        if entry:
            self._db.execute(f"INSERT INTO search_index (rowid, {_COLUMNS}) VALUES (?, {_MARKS})", (page, *entry.terms))
            packed = (_pack(entry.lines), _pack([entry.anchors]), _pack(entry.terms))
            self._db.execute(
                "INSERT INTO search_entries VALUES (?, ?, ?, ?, ?, ?, ?)",
                (page, entry.title, entry.sketch, entry.kinds, *packed),
            )

    def remove(self, pages: Iterable[int]) -> None:
        for page in pages:
            self.save_entry(page, None)
            self._db.execute("DELETE FROM search_links WHERE page = ?", (page,))
            self._db.execute("DELETE FROM search_pages WHERE page = ?", (page,))
            self._changed(graph=True)

    def remove_missing(self, identity: bytes) -> None:
        query = "SELECT page FROM pages JOIN search_pages ON page = id WHERE pages.site = ? AND identity = ?"
        self.remove(self._ids(query, identity))

    def remove_swept(self) -> None:
        """Call this in the transaction that deletes pages, whose ids may be given out again after it."""
        self.remove(self._ids("SELECT page FROM search_pages WHERE site = ? AND page NOT IN (SELECT id FROM pages)"))

    def entries(self) -> list[int]:
        return self._ids("SELECT page FROM search_pages JOIN search_entries USING (page) WHERE site = ? ORDER BY page")

    def count_all(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM search_pages").fetchone()[0])

    def text(self, page: int) -> tuple[str, list[str], str]:
        """An entry's title, lines and kinds."""
        query = "SELECT title, lines, kinds FROM search_entries WHERE page = ?"
        title, lines, kinds = self._db.execute(query, (page,)).fetchone()
        return title, unpack_lines(lines), kinds

    def addresses(self) -> list[tuple[int, str, str]]:
        """Each page with its address, and the one that it was asked for by."""
        query = "SELECT page, url, requested FROM search_pages JOIN search_links USING (page) WHERE site = ? ORDER BY 1"
        return self._db.execute(query, (self._site,)).fetchall()

    def links(self) -> Iterator[tuple[int, list[list[str]]]]:
        query = "SELECT page, links FROM search_pages JOIN search_links USING (page) WHERE site = ?"
        for page, packed in self._db.execute(query, (self._site,)):
            yield page, json.loads(zlib.decompress(packed))

    def set_ranks(self, ranks: Iterable[tuple[int, float]]) -> None:
        self._db.executemany("UPDATE search_pages SET pagerank = ?2 WHERE page = ?1 AND pagerank != ?2", ranks)

    def merge(self) -> bool:
        """Join a little more of the index's segments, which drops deleted terms. False once they are one."""
        before = self._db.total_changes
        self._db.execute("INSERT INTO search_index (search_index, rank) VALUES ('merge', -2000)")
        return self._db.total_changes - before > 1

    def _changed(self, graph: bool) -> None:
        query = "UPDATE search_sites SET text_changed = 1, graph_changed = graph_changed OR ? WHERE site = ?"
        self._db.execute(query, (graph, self._site))

    def _ids(self, query: str, *values: object) -> list[int]:
        return [page for (page,) in self._db.execute(query, (self._site, *values))]

    def _blob(self, query: str, page: int) -> bytes | None:
        found = self._db.execute(query, (page,)).fetchone()
        return found[0] if found else None
