"""Moves the history of a field to its new name."""

import sqlite3
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from qda_crawler.items import RowShape, compact_json
from qda_crawler.rows import RowList
from qda_crawler.store import sites
from qda_crawler.store.pages import pack, unpack
from qda_crawler.store.row_history import Entry, RowHistory, Tables
from qda_crawler.store.sites import StoredSite

_T = TypeVar("_T")


def rename_field(db: sqlite3.Connection, site: StoredSite, old: str, new: str) -> StoredSite | None:
    """Return the site with its new shape, or None if no row ever had the old field.

    Runs may have stored the new name already. A row's old values then become its past up to that point.
    """
    is_current = old in site.shape.types
    if new not in site.shape.types:
        site = sites.reshape(db, site, _shape(site.shape, old, new))
    history, moved = RowHistory(db, site), False
    for key, _ in history.all_keys():
        entries = history.read(key)
        if (renamed := _entries(entries, old, new)) != entries:
            history.write(key, Tables.of(renamed), history.sighting(key))
            moved = True
    if not (moved or is_current):
        return None
    history.recount()
    for run, shape in sites.earlier_shapes(db, site).items():
        sites.save_earlier_shape(db, run, shape if new in shape.types else _shape(shape, old, new))
    db.execute("UPDATE rejects SET field = ? WHERE site = ? AND field = ?", (new, site.name, old))
    db.execute(
        "UPDATE kept_pages SET fields = replace(fields, ?, ?) WHERE site = ?",
        (compact_json(old), compact_json(new), site.id),
    )
    _rename_in_pages(db, site, old, new)
    return site


def _entries(entries: list[Entry], old: str, new: str) -> list[Entry]:
    count = next((index for index, entry in enumerate(entries) if new in entry.cells), len(entries))
    earlier = entries[:count]
    # The series goes on, so it does not end where the old name did.
    last = max((index for index, one in enumerate(earlier) if old in one.cells and one.kind != "ended"), default=0)
    return [
        entry._replace(cells=_renamed(entry.cells, old, new), metrics=frozenset(_names(entry.metrics, old, new)))
        for index, entry in enumerate(earlier)
        if not (entry.kind == "ended" and old in entry.cells and index > last)
    ] + entries[count:]


def _rename_in_pages(db: sqlite3.Connection, site: StoredSite, old: str, new: str) -> None:
    for (number,) in db.execute("SELECT id FROM pages WHERE site = ? AND content NOT NULL", (site.id,)).fetchall():
        page, cells = unpack(db.execute("SELECT content FROM pages WHERE id = ?", (number,)).fetchone()[0])
        page = replace(
            page,
            rows=RowList(_renamed(row, old, new) for row in page.rows),
            link_rows=[_renamed(row, old, new) for row in page.link_rows],
            layout=_renamed(page.layout, old, new),
        )
        db.execute("UPDATE pages SET content = ? WHERE id = ?", (pack(page, _renamed(cells, old, new)), number))


def _shape(shape: RowShape, old: str, new: str) -> RowShape:
    return replace(shape, key=tuple(_names(shape.key, old, new)), types=_renamed(shape.types, old, new))


def _names(names: frozenset[str] | tuple[str, ...], old: str, new: str) -> list[str]:
    return [new if name == old else name for name in names]


def _renamed(by_name: Mapping[str, _T], old: str, new: str) -> dict[str, _T]:
    return {new if name == old and new not in by_name else name: value for name, value in by_name.items()}
