"""Reads the history of one row as a list of entries, and stores such a list in its place.

Whatever rewrites history edits these lists. The change log, the versions and the current row are all derived from
them here, so they always agree.
"""

import json
import sqlite3
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from qda_crawler.items import compact_json, units_of
from qda_crawler.rows import NULL, Row, Value
from qda_crawler.store.sites import StoredSite, column

#: A row is `withdrawn`, and values are `corrected`, if the site file reads the same page differently. Fields have
#: `ended` when the site file no longer has them; the change log does not show that. One run's entries have this order.
KINDS = ("ended", "removed", "withdrawn", "corrected", "added", "changed")
REMOVALS = ("removed", "withdrawn")


class Entry(NamedTuple):
    """What one run did to a row."""

    run: int
    kind: str
    time: str
    #: The id of the address.
    url: int
    #: The cells that it sets. For a removal and for `ended`, only the names count.
    cells: Row
    #: The names of the cells that have versions.
    metrics: frozenset[str] = frozenset()
    page: int | None = None
    linked_from: bytes | None = None

    @property
    def position(self) -> tuple[int, int]:
        return self.run, KINDS.index(self.kind)


class Sighting(NamedTuple):
    """Where and when a current row was last found."""

    listing: int
    missed: int
    url: int
    last_seen: str


def state_after(state: Row | None, entry: Entry) -> Row | None:
    """Return a row's cells after the entry, or None if there is no such row then."""
    if entry.kind == "ended":
        return state and {name: cell for name, cell in state.items() if name not in entry.cells}
    return None if entry.kind in REMOVALS else (state or {}) | entry.cells


def _differing(state: Row, cells: Row) -> Row:
    """Return the cells that have another value or unit than in the row."""
    return {
        name: cell
        for name, cell in cells.items()
        if (old := state.get(name, NULL))[0] != cell[0] or (cell[0] is not None and old[1] != cell[1])
    }


class _Change(NamedTuple):
    """A record of the change log. `before` and `after` are the whole row, of which it has the units."""

    entry: Entry
    kind: str
    old: Row
    new: Row
    before: Row
    after: Row

    def record(self, key: int) -> tuple[Any, ...]:
        entry, values = self.entry, [{name: cell[0] for name, cell in row.items()} for row in (self.old, self.new)]
        units = units_of(self.before), units_of(self.after)
        details = [compact_json(data) if data else None for data in (*values, *units)]
        return entry.run, key, self.kind, entry.time, entry.url, *details, entry.page, entry.linked_from


@dataclass
class Tables:
    """The records that a list of entries stands for, without their key."""

    changes: list[_Change] = field(default_factory=list)
    #: By metric and run: the value, unit, raw text, address, start and end.
    versions: dict[tuple[str, int], list[Any]] = field(default_factory=dict)
    #: The value and unit that each run set, by run, field and whether it was a correction. A removal has no field.
    facts: dict[tuple[int, str | None, bool], tuple[Value, str | None]] = field(default_factory=dict)
    state: Row | None = None
    first_seen: str = ""
    last_changed: str = ""
    _open: dict[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> "Tables":
        """The kinds are derived anew, and entries that change nothing are left out."""
        tables = cls()
        for entry, following in zip(entries, [*entries[1:], None], strict=False):
            is_rebuilt = following and (following.run, following.kind) == (entry.run, "added")
            if entry.kind == "corrected" and tables.state is None and is_rebuilt:
                # It only gives alerts the values to compare with.
                tables.changes.append(_Change(entry, "corrected", {}, entry.cells, {}, entry.cells))
            else:
                # If the clock was set back, a row's history still runs forwards.
                tables._apply(entry if entry.time >= tables.last_changed else entry._replace(time=tables.last_changed))
        return tables

    def _apply(self, entry: Entry) -> None:
        state = self.state
        if entry.kind == "ended" or entry.kind in REMOVALS:
            if state is not None and entry.kind in REMOVALS:
                self.changes.append(
                    _Change(entry, entry.kind, {name: state.get(name, NULL) for name in entry.cells}, {}, state, {})
                )
                self.last_changed, self.facts[entry.run, None, entry.kind == "withdrawn"] = entry.time, (None, None)
            self._close(entry, list(entry.cells if entry.kind == "ended" else self._open))
            self.state = state_after(state, entry)
            return
        cells = entry.cells if state is None else _differing(state, entry.cells)
        if state is None:
            self.first_seen = entry.time
        elif not cells:
            return
        kind = "corrected" if entry.kind == "corrected" else "added" if state is None else "changed"
        self.state, self.last_changed = (state or {}) | cells, entry.time
        old = {} if state is None else {name: state.get(name, NULL) for name in cells}
        self.changes.append(_Change(entry, kind, old, cells, state or {}, self.state))
        self._close(entry, list(cells))
        for name, cell in cells.items():
            if state is not None or cell[0] is not None:
                self.facts[entry.run, name, kind == "corrected"] = cell[:2]
                if name in entry.metrics:
                    self.versions[name, entry.run] = self._open[name] = [*cell, entry.url, entry.time, None]

    def _close(self, entry: Entry, names: list[str]) -> None:
        for name in names:
            if version := self._open.pop(name, None):
                version[-1] = entry.time


class RowHistory:
    """The history of one site's rows. The methods that write need a transaction."""

    def __init__(self, db: sqlite3.Connection, site: StoredSite) -> None:
        self._db, self._site = db, site
        query = "SELECT started, id FROM runs WHERE site = ? ORDER BY started"
        self._starts = [(started, run) for started, run in db.execute(query, (site.name,))]

    def all_keys(self) -> Iterator[tuple[int, str]]:
        """Return the id and the text of every key. Keys may be added and deleted meanwhile."""
        query, last = "SELECT id, key FROM keys WHERE site = ? AND key > ? ORDER BY key LIMIT 1000", ""
        while block := self._db.execute(query, (self._site.id, last)).fetchall():
            yield from block
            last = block[-1][1]

    def find(self, key: str) -> int | None:
        found = self._db.execute("SELECT id FROM keys WHERE site = ? AND key = ?", (self._site.id, key)).fetchone()
        return found[0] if found else None

    def read(self, key: int) -> list[Entry]:
        query = "SELECT metric, run, raw, valid_to FROM versions WHERE key = ?"
        versions = self._db.execute(query, (key,)).fetchall()
        raws = {(metric, run): raw for metric, run, raw, _ in versions}
        entries = []
        for run, kind, time, url, values, units, page, linked_from in self._db.execute(
            "SELECT run, kind, time, url, coalesce(new, old), new_units, page, linked_from FROM changes WHERE key = ?",
            (key,),
        ):
            unit_of = json.loads(units) if units else {}
            cells: Row = {
                name: (value, unit_of.get(name), raws.get((name, run)))
                for name, value in json.loads(values or "{}").items()
            }
            metrics = frozenset(name for name in cells if (name, run) in raws)
            entries.append(Entry(run, kind, time, url, cells, metrics, page, linked_from))
        entries.sort(key=lambda entry: entry.position)
        ends = {(metric, run): end for metric, run, _, end in versions if end}
        return sorted([*entries, *self._ended(entries, ends)], key=lambda entry: entry.position) if ends else entries

    def sighting(self, key: int) -> Sighting | None:
        query = f"SELECT listing, missed, url, last_seen FROM {self._site.table} WHERE key = ?"
        found = self._db.execute(query, (key,)).fetchone()
        return Sighting(*found) if found else None

    def write(self, key: int, tables: Tables, sighting: Sighting | None) -> None:
        """Replace a row's history. A key that is left with none is deleted."""
        db, site = self._db, self._site
        for table in ("changes", "versions", site.table):
            db.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
        if not tables.changes:
            db.execute("DELETE FROM keys WHERE id = ?", (key,))
        db.executemany(f"INSERT INTO changes VALUES (?{', ?' * 10})", [change.record(key) for change in tables.changes])
        db.executemany(
            f"INSERT INTO versions VALUES (?{', ?' * 8})",
            [(key, *place, *version) for place, version in tables.versions.items()],
        )
        if tables.state is not None:
            row = {name: tables.state.get(name, NULL) for name in site.shape.types}
            listing, missed, url, last_seen = sighting or self._last_sighting(tables)
            times = tables.first_seen, tables.last_changed, max(last_seen, tables.last_changed)
            units = compact_json(units_now) if (units_now := units_of(row)) else None
            db.execute(
                f"INSERT INTO {site.table} (key, listing, missed, url, first_seen, last_changed, last_seen, units"
                f"{''.join(f', {column(name)}' for name in row)}) VALUES (?{', ?' * (7 + len(row))})",
                (key, listing, missed, url, *times, units, *(cell[0] for cell in row.values())),
            )

    def recount(self) -> None:
        """Bring the figures of the site's runs in line with the change log."""
        counts = ", ".join(
            f"rows_{kind} = (SELECT count(*) FROM changes WHERE run = runs.id AND kind = '{kind}')"
            for kind in ("added", "changed", "removed")
        )
        self._db.execute(f"UPDATE runs SET {counts} WHERE site = ?", (self._site.name,))

    def _ended(self, entries: list[Entry], ends: dict[tuple[str, int], str]) -> Iterator[Entry]:
        """Find the versions that were closed before any entry replaced them."""
        replaced: dict[str, Entry] = {}
        removal: Entry | None = None
        for entry in reversed(entries):
            if entry.kind in REMOVALS:
                replaced, removal = {}, entry
                continue
            for name in entry.cells:
                following, end = replaced.get(name, removal), ends.get((name, entry.run))
                if end and (following is None or end < following.time):
                    run = self._starts[max(0, bisect_right(self._starts, (end, 2**63)) - 1)][1]
                    # It comes after the entry that it ends, even if the site file was changed before the next run.
                    yield Entry(max(run, entry.run + 1), "ended", end, entry.url, {name: NULL})
                replaced[name] = entry

    def _last_sighting(self, tables: Tables) -> Sighting:
        """Say where a row that is restored belongs, from the page of its last entry."""
        last = tables.changes[-1].entry
        (listing,) = self._db.execute(
            """SELECT coalesce(
                (SELECT listing FROM kept_pages WHERE id = ?1),
                (SELECT listing FROM pages WHERE site = ?2 AND url = (SELECT url FROM urls WHERE id = ?3)),
                (SELECT min(id) FROM listings WHERE site = ?2), 0)""",
            (last.page, self._site.id, last.url),
        ).fetchone()
        return Sighting(listing, 0, last.url, last.time)
