"""A site's own table of current rows, `rows_ID`, and the view `data_SITE` over it."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from qda_crawler.errors import InputError
from qda_crawler.items import RowShape, compact_json
from qda_crawler.project import view_name
from qda_crawler.rows import Row
from qda_crawler.store.database import quote, timestamp
from qda_crawler.wording import nearest, quoted

#: A Python spider's field that has only been None has no type yet.
UNTYPED = "null"
_SQL_TYPES = {"number": "NUMERIC", "text": "TEXT", "url": "TEXT", "date": "TEXT", UNTYPED: ""}


@dataclass(frozen=True)
class StoredSite:
    id: int
    name: str
    shape: RowShape
    #: The `Site.extraction_digest` with which the stored pages were read.
    extraction_digest: str

    @property
    def table(self) -> str:
        return f"rows_{self.id}"

    @property
    def view(self) -> str:
        """Return the public view's name, quoted for SQL."""
        return quote(view_name(self.name))


@dataclass
class SiteMemory:
    """What earlier runs have learnt about a site's pages."""

    #: A digest of the keys that say where the listings' pages are.
    paging: str = ""
    #: The features that the listings' pages have around their rows.
    frame: list[int] = field(default_factory=list)
    #: The other features of each kind of page without the table that has ended a listing.
    endings: list[list[int]] = field(default_factory=list)
    #: One header for each column field that has had the same on all pages, or else two.
    headers: dict[str, list[str]] = field(default_factory=dict)
    #: The `was` of each field, once its history has been moved.
    renamed: dict[str, str] = field(default_factory=dict)
    #: The fields whose numbers 1 and 0 stand for true and false.
    booleans: list[str] = field(default_factory=list)


def column(name: str) -> str:
    """Return a field's column in `rows_ID`, quoted for SQL. The prefix keeps it apart from the table's own."""
    return quote(f"f:{name}")


def all_sites(db: sqlite3.Connection) -> dict[str, StoredSite]:
    return {
        name: StoredSite(number, name, _shape_from(*shape), digest)
        for number, name, *shape, digest in db.execute(
            "SELECT id, name, key, types, vars, reading FROM sites ORDER BY name"
        )
    }


def find_site(db: sqlite3.Connection, name: str) -> StoredSite:
    sites = all_sites(db)
    if name not in sites:
        raise InputError(f'the database has no run of "{name}"; {nearest(name, sites)}')
    return sites[name]


def searchable(db: sqlite3.Connection) -> list[str]:
    """Return the names of the sites that have a part in the search index."""
    return [name for (name,) in db.execute("SELECT name FROM sites JOIN search_sites ON site = id ORDER BY name")]


def create_site(db: sqlite3.Connection, name: str) -> StoredSite:
    for other in all_sites(db):
        if view_name(other).casefold() == view_name(name).casefold():
            raise InputError(f'"{name}" would share {view_name(name)} with "{other}" in the database; rename it')
    cursor = db.execute("INSERT INTO sites (name, key, types, vars, reading) VALUES (?, '[]', '{}', '[]', '')", (name,))
    site = StoredSite(cursor.lastrowid or 0, name, RowShape((), {}), "")
    db.execute(
        f"""CREATE TABLE {site.table} (
            key INTEGER PRIMARY KEY REFERENCES keys,
            listing INTEGER NOT NULL,
            missed INTEGER NOT NULL,  -- the last whole pass did not find it
            url INTEGER NOT NULL REFERENCES urls,
            first_seen TEXT NOT NULL,
            last_changed TEXT NOT NULL,
            last_seen TEXT NOT NULL,
            units TEXT                -- JSON: field to unit
        )"""
    )
    return site


def count_rows(db: sqlite3.Connection, site: StoredSite) -> int:
    return int(db.execute(f"SELECT count(*) FROM {site.table}").fetchone()[0])


def has_rows(db: sqlite3.Connection, site: StoredSite, listing: int, cells: Row) -> bool:
    """Return True if any of a listing's rows has these values."""
    query = f"SELECT 1 FROM {site.table} WHERE listing = ?" + "".join(f" AND {column(name)} = ?" for name in cells)
    return db.execute(query, (listing, *(cell[0] for cell in cells.values()))).fetchone() is not None


def conflict(old: RowShape, new: RowShape) -> str | None:
    """Return the reason why rows stored in the old shape cannot be kept in the new one, if there is one."""
    if old.key != new.key:
        return f"key: was {quoted(old.key)} and is now {quoted(new.key)}"
    for name, kind in new.types.items():
        if old.types.get(name, kind) not in (kind, UNTYPED):
            return (
                f"{'vars' if name in new.vars else 'fields'}.{name}: its type was {old.types[name]} and is now {kind}"
            )
    return None


def reshape(db: sqlite3.Connection, site: StoredSite, shape: RowShape, run: int | None = None) -> StoredSite:
    """Add and drop columns. The versions of a number that is no longer read are closed, and stay."""
    old = site.shape
    if old == shape and list(old.types) == list(shape.types):
        return site
    if run and not db.execute("SELECT 1 FROM earlier_shapes WHERE run = ?", (run,)).fetchone():
        save_earlier_shape(db, run, old)
    db.execute(f"DROP VIEW IF EXISTS {site.view}")
    for name in set(old.metrics) - set(shape.metrics):
        db.execute(
            f"UPDATE versions SET valid_to = max(?, valid_from) WHERE key IN (SELECT key FROM {site.table})"
            " AND metric = ? AND valid_to IS NULL",
            (timestamp(), name),
        )
    _drop_columns(db, site, [name for name, kind in old.types.items() if shape.types.get(name) != kind])
    for name, kind in shape.types.items():
        if old.types.get(name) != kind:
            db.execute(f"ALTER TABLE {site.table} ADD COLUMN {column(name)} {_SQL_TYPES[kind]}")
    fields = "".join(f"r.{column(name)} AS {quote(name)}, " for name in shape.types)
    db.execute(
        f"""CREATE VIEW {site.view} AS
        SELECT {fields}keys.key AS _key, urls.url AS _url,
               first_seen AS _first_seen, last_changed AS _last_changed, last_seen AS _last_seen
        FROM {site.table} AS r LEFT JOIN keys ON keys.id = r.key LEFT JOIN urls ON urls.id = r.url"""
    )
    db.execute(
        "UPDATE sites SET key = ?, types = ?, vars = ? WHERE id = ?",
        (*_shape_as_json(shape), site.id),
    )
    return replace(site, shape=shape)


def _drop_columns(db: sqlite3.Connection, site: StoredSite, fields: Sequence[str]) -> None:
    """Drop the fields' columns. Call this in a transaction.

    SQLite refuses while any view or trigger names something that is missing, as a user's view on the site's view now
    does. So all of them are dropped first, and then created again exactly as they were.
    """
    if not fields:
        return
    # A trigger may belong to a view, so the views come first.
    definitions = db.execute(
        "SELECT type, name, sql FROM sqlite_master WHERE type IN ('view', 'trigger') ORDER BY type = 'trigger', rowid"
    ).fetchall()
    for kind, name, _ in reversed(definitions):
        db.execute(f"DROP {kind} main.{quote(name)}")
    for name in fields:
        db.execute(f"ALTER TABLE {site.table} DROP COLUMN {column(name)}")
    for _, _, statement in definitions:
        db.execute(statement)


def earlier_shapes(db: sqlite3.Connection, site: StoredSite) -> dict[int, RowShape]:
    """Return the shape that the site had before each run that changed it."""
    query = "SELECT run, key, types, vars FROM earlier_shapes JOIN runs ON runs.id = run WHERE site = ?"
    return {run: _shape_from(*shape) for run, *shape in db.execute(query, (site.name,))}


def save_earlier_shape(db: sqlite3.Connection, run: int, shape: RowShape) -> None:
    db.execute("REPLACE INTO earlier_shapes VALUES (?, ?, ?, ?)", (run, *_shape_as_json(shape)))


def _shape_from(key: str, types: str, names: str) -> RowShape:
    return RowShape(tuple(json.loads(key)), json.loads(types), frozenset(json.loads(names)))


def _shape_as_json(shape: RowShape) -> tuple[str, str, str]:
    return compact_json(shape.key), compact_json(shape.types), compact_json(sorted(shape.vars))


def forget_pages(db: sqlite3.Connection, site: StoredSite, extraction_digest: str, *, keep_content: bool) -> None:
    """Make every page due, because the site file now reads pages differently.

    What the pages held, and where the listings ended, still shows whether the next answers are only notices.
    """
    db.execute("UPDATE sites SET reading = ? WHERE id = ?", (extraction_digest, site.id))
    db.execute("UPDATE pages SET due = 1, content = iif(?, content, NULL) WHERE site = ?", (keep_content, site.id))
    db.execute("UPDATE listings SET whole = 0, settled = 0 WHERE site = ?", (site.id,))


def read_memory(db: sqlite3.Connection, site: StoredSite) -> SiteMemory:
    return SiteMemory(**json.loads(db.execute("SELECT memory FROM sites WHERE id = ?", (site.id,)).fetchone()[0]))


def save_memory(db: sqlite3.Connection, site: StoredSite, memory: SiteMemory) -> None:
    db.execute("UPDATE sites SET memory = ? WHERE id = ?", (compact_json(vars(memory)), site.id))
