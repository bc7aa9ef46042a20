"""Turns each life of a key, from its addition to its removal, into a record of `rows_ID` with its past."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from qda_crawler.store.format_8.cells import LoggedCells
from qda_crawler.store.format_8.fields import CellKind, MigratedFields
from qda_crawler.store.format_8.old_records import REMOVALS, OldEntry, OldKey, OldSite, to_json
from qda_crawler.store.format_8.passes import MigratedPasses
from qda_crawler.store.format_8.places import MigratedPlace, RowPlaces
from qda_crawler.store.format_8.runs import MigratedRuns
from qda_crawler.store.format_8.sources import MigratedSource, MigratedSources, rejecting_runs

_OWN_COLUMNS = ("id", "key", "added", "changed", "removed", *MigratedPlace._fields, "ended_fields", "units", "raws")


class MigratedRows:
    def __init__(
        self,
        db: sqlite3.Connection,
        site: OldSite,
        runs: MigratedRuns,
        passes: MigratedPasses,
        sources: MigratedSources,
    ) -> None:
        self._db = db
        self._site = site
        self._runs = runs
        self._passes = passes
        self._sources = sources
        self._fields = MigratedFields(db, site, runs)
        self._rejects = rejecting_runs(db, site)
        self._last_row = 0
        #: The source that was read at each moment.
        self.moment_sources: dict[int, int] = {}
        #: The ids of new rows, by their run, the names of their cells and the fields that they ever had cells for.
        self._additions: dict[tuple[int, tuple[str, ...], tuple[int, ...]], list[int]] = defaultdict(list)
        #: The runs that removed rows, with the names of those rows' cells.
        self._removals: set[tuple[int, tuple[str, ...]]] = set()
        self._records: dict[str, list[Sequence[Any]]] = defaultdict(list)

    def convert(self, keys: Sequence[OldKey]) -> None:
        for key in keys:
            for entries, is_replaced in _lives(key.entries):
                self._convert_life(key, entries, is_replaced)
            if key.row and (not key.entries or key.entries[-1].kind in REMOVALS):
                self._convert_life(key, [], is_replaced=False)
        self._write_records()

    def save(self) -> None:
        """Write what depends on the fields of all rows."""
        for run, names in sorted(self._removals | {(run, names) for run, names, _ in self._additions}):
            for name in names:
                self._fields.use_name(name, run)
        self._fields.save()
        for (run, names, used), rows in self._additions.items():
            if unread := self._fields.unread_in(run, set(names), used):
                self._db.execute(
                    f"UPDATE rows_{self._site.id} SET unread_fields = ? WHERE id IN (SELECT value FROM json_each(?))",
                    (to_json(unread), to_json(rows)),
                )

    def _convert_life(self, key: OldKey, entries: list[OldEntry], is_replaced: bool) -> None:
        """The log and the current rows agree, unless a user has written to them. The current rows then count."""
        runs, site = self._runs, self._site.id
        self._last_row += 1
        row = self._last_row
        cells, places = LoggedCells(key, self._fields, runs), RowPlaces(runs, self._passes, self._rejects)
        removal = entries.pop() if entries and entries[-1].kind in REMOVALS else None
        first_values = json.loads(entries[0].new or "{}") if entries else {}
        for entry in entries:
            if entry is entries[0]:
                cells.add(entry, first_values)
                self._fields.samples.setdefault(entry.run, (key.key, first_values))
            else:
                cells.change(entry)
                self._records["row_changes"].append((site, row, entry.moment))
            kept = self._sources.kept_pages.get(entry.page or 0)
            source = kept.source if kept else self._source_without_page(key, entry, cells)
            self.moment_sources[entry.moment] = source.id
            places.log(entry, source, kept)
        if removal is None and key.row:
            cells.keep(key.row.values)
            places.keep(key.row, self._sources.by_id[key.row.source])
        else:
            removal = removal or self._unlogged_removal(entries[-1])
            last_values = json.loads(removal.old or "{}")
            cells.remove(removal, last_values)
            self._removals.add((removal.run, tuple(last_values)))
            if is_replaced or removal.kind == "withdrawn":
                places.replace(removal)
            else:
                places.remove(removal)
            if removal.kind == "withdrawn":
                self.moment_sources[removal.moment] = places.places[-1][1].source
        if entries:
            self._additions[entries[0].run, tuple(first_values), tuple(cells.by_field)].append(row)
        moments = [entry.moment for entry in entries] or [runs.shape_moment(runs.count)]
        head = row, key.key, moments[0], moments[-1], removal and removal.moment, *places.places[-1][1]
        self._records["rows"].append([*head, *self._cell_columns(row, cells)])
        for (_, place), (next_run, _) in zip(places.places, places.places[1:], strict=False):
            self._records["past_places"].append((site, row, runs.first_moments[next_run], *place))

    def _source_without_page(self, key: OldKey, entry: OldEntry, cells: LoggedCells) -> MigratedSource:
        if key.row and key.row.url == entry.url:  # Several pages may have this address.
            return self._sources.by_id[key.row.source]
        return self._sources.at_address(entry.url, cells.values(self._sources.cell_names))

    def _unlogged_removal(self, last: OldEntry) -> OldEntry:
        runs = self._runs
        return last._replace(run=runs.count - 1, moment=runs.shape_moment(runs.count), kind="withdrawn", old=None)

    def _cell_columns(self, row: int, cells: LoggedCells) -> list[Any]:
        """Return `ended_fields`, `units`, `raws` and the values. The past cells are queued."""
        fields = self._fields.all
        values: list[Any] = [None] * len(fields)
        raws: list[Any] = [0] * len(fields)
        ends, units, last_number = {}, [], -1
        for field_id, series in cells.by_field.items():
            values[field_id], unit, raw = series.latest
            if series.kind is not CellKind.TEXT:
                raws[field_id] = raw
                last_number = max(last_number, field_id)
            if unit:
                units.append((field_id, unit))
            if series.ended and series.ended != self._fields.until(fields[field_id]):
                ends[field_id] = series.ended
            if series.past:
                self._records["past_cells"] += [(self._site.id, row, field_id, *cell) for cell in series.past]
        stored_raws = to_json(raws[: last_number + 1]) if last_number >= 0 else None
        return [to_json(ends) if ends else None, _units_json(tuple(units)), stored_raws, *values]

    def _write_records(self) -> None:
        columns = [*_OWN_COLUMNS, *(f"field_{field.id}" for field in self._fields.all)]
        self._db.executemany(
            f"INSERT INTO rows_{self._site.id} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})",
            ([*record, *[None] * (len(columns) - len(record))] for record in self._records.pop("rows", ())),
        )
        for table, records in self._records.items():
            self._db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(records[0]))})", records)
        self._records.clear()


def _lives(entries: list[OldEntry]) -> Iterator[tuple[list[OldEntry], bool]]:
    """Yield the entries of each life, and whether the run that ended it began another."""
    life: list[OldEntry] = []
    for index, entry in enumerate(entries, 1):
        if entry.kind not in REMOVALS:
            life.append(entry)
        elif life:
            yield [*life, entry], index < len(entries) and entries[index].run == entry.run
            life = []
    if life:
        yield life, False


@lru_cache(4096)
def _units_json(units: tuple[tuple[int, str], ...]) -> str | None:
    return to_json(dict(sorted(units))) if units else None
