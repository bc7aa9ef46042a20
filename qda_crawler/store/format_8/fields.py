"""Works out which fields a site had in which runs.

Format 7 has the site's earlier shapes only since format 5 and since the last `reread`. The rest follows from the cells.
"""

import json
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from qda_crawler.store.format_8.old_records import ADDRESS, OldShape, OldSite, to_json
from qda_crawler.store.format_8.runs import MigratedRuns
from qda_crawler.store.history_tables import ROW_COLUMNS

_SQL_TYPES = {"number": "NUMERIC", "text": "TEXT", "url": "TEXT", "date": "TEXT", "null": ""}
#: In place of the run in which a field ended: it is one of today's, or it ended some time after its last use.
NOT_ENDED, ENDED_AFTER_LAST_USE = -1, -2


class CellKind(Enum):
    TEXT = auto()
    METRIC = auto()
    #: A number that is a var or part of the key.
    LABEL = auto()


@dataclass
class MigratedField:
    id: int
    name: str
    type: str
    kind: CellKind
    #: These are indexes of runs.
    end: int
    first_use: int
    last_use: int = -1

    @property
    def column(self) -> str:
        return f"field_{self.id} {_SQL_TYPES[self.type]}"

    @property
    def end_run(self) -> int | None:
        if self.end == NOT_ENDED:
            return None
        return self.last_use + 1 if self.end == ENDED_AFTER_LAST_USE else self.end

    def is_part_of(self, run: int) -> bool:
        return self.first_use <= run and (self.end_run is None or run < self.end_run)


def kind_in(shape: OldShape, name: str) -> CellKind:
    if shape.types.get(name) != "number":
        return CellKind.TEXT
    return CellKind.LABEL if name in shape.key or name in shape.vars else CellKind.METRIC


class MigratedFields:
    """Creates the site's new table, and adds a column to it for each former field that turns up."""

    def __init__(self, db: sqlite3.Connection, site: OldSite, runs: MigratedRuns) -> None:
        self._db = db
        self._site = site
        self._runs = runs
        records = db.execute(
            """SELECT run_index, key, types, vars FROM site_runs CROSS JOIN earlier_shapes ON run = site_runs.id
            ORDER BY run_index"""
        ).fetchall()
        #: The runs that are known to have changed the shape, and the shapes around them.
        self._reshaping_runs: list[int] = [record[0] for record in records]
        self._shapes = [*(OldShape.from_json(*record[1:]) for record in records), site.shape]
        #: The runs that are known to have dropped each field's column.
        self.drops: dict[str, list[int]] = defaultdict(list)
        first_runs = {}
        for run, before, after in zip(self._reshaping_runs, self._shapes, self._shapes[1:], strict=False):
            for name in before.types.keys() | after.types.keys():
                if before.types.get(name) != after.types.get(name):
                    first_runs[name] = run
                    if before.types.get(name, "null") != "null":
                        self.drops[name].append(run)
        names = self.drops.keys() | runs.metric_ends.keys()
        self._ends = {name: sorted({*self.drops.get(name, ()), *runs.metric_ends.get(name, ())}) for name in names}
        self.all: list[MigratedField] = []
        self._by_name: dict[str, dict[tuple[CellKind, int], MigratedField]] = defaultdict(dict)
        self.current = {
            name: self._add(name, field_type, kind_in(site.shape, name), NOT_ENDED, first_runs.get(name, runs.count))
            for name, field_type in site.shape.types.items()
        }
        columns = "".join(f", {field.column}" for field in self.all)
        db.execute(f"CREATE TABLE rows_{site.id} ({ROW_COLUMNS}{columns})")
        #: For each run, the key and the values of a row that it added.
        self.samples: dict[int, tuple[str, Mapping[str, Any]]] = {}

    def next_end(self, name: str, kind: CellKind, run: int) -> int:
        """Return the end of the field that had such cells in a run."""
        ends = self._ends.get(name, [])
        if (index := bisect_right(ends, run)) < len(ends):
            return ends[index]
        return NOT_ENDED if name in self.current and self.current[name].kind is kind else ENDED_AFTER_LAST_USE

    def use(self, name: str, kind: CellKind, end: int, first_run: int, last_run: int) -> MigratedField:
        """Return the field with this end, which had cells from one run to another."""
        if not (field := self._by_name[name].get((kind, end))):
            field_type = "number"
            if kind is CellKind.TEXT:
                field_type = self._shape_of(first_run).types.get(name, "text").replace("number", "text")
            field = self._add(name, field_type, kind, end, first_run)
            self._db.execute(f"ALTER TABLE rows_{self._site.id} ADD COLUMN {field.column}")
        if first_run < field.first_use:
            field.first_use = first_run
        if last_run > field.last_use:
            field.last_use = last_run
        return field

    def use_name(self, name: str, run: int) -> None:
        """Make sure that a run has a field of this name, of which the log may have only NULLs."""
        known = self._by_name[name].values()
        if not any(field.is_part_of(run) for field in known):
            nearest = min(known, key=lambda field: (field.first_use < run, abs(field.first_use - run)), default=None)
            kind = nearest.kind if nearest else kind_in(self._shape_of(run), name)
            self.use(name, kind, self.next_end(name, kind, run), run, run)

    def unread_in(self, run: int, names: Collection[str], used: Collection[int]) -> list[int]:
        """Return the fields of a run that a new row had no cell for. `used` are the fields that it ever had one for."""
        read: dict[str, MigratedField] = {}
        fields = [field for field in self.all if field.is_part_of(run)]
        for field in fields:
            if field.name in names and (field.name not in read or field.id in used):
                read[field.name] = field
        return [field.id for field in fields if read.get(field.name) is not field]

    def until(self, field: MigratedField) -> int | None:
        if (run := field.end_run) is None:
            return None
        versions_end = self._runs.metric_ends.get(field.name, {}).get(run) if field.kind is CellKind.METRIC else None
        return versions_end or self._runs.shape_moment(run)

    def save(self) -> None:
        runs = self._runs
        spans = [(field, runs.shape_moment(field.first_use), self.until(field)) for field in self.all]
        self._db.executemany(
            "INSERT INTO site_fields VALUES (?, ?, ?, ?, ?, ?, ?)",
            [
                (self._site.id, field.id, field.name, field.type, field.kind is CellKind.METRIC, since, until)
                for field, since, until in spans
            ],
        )
        keys = self._keys()
        moments = {moment for _, *ends in spans for moment in ends if moment}
        moments.update(map(runs.shape_moment, self._reshaping_runs))
        moments.update(runs.shape_moment(run) for run in range(1, runs.count) if keys[run] != keys[run - 1])
        latest = _as_json(OldShape((), {}, ()))
        for moment in sorted(moments):
            fields = [field for field, since, until in spans if since <= moment < (until or moment + 1)]
            run = runs.index_of_moment(moment)
            latest = self._save_shape(moment, self._shape_with(fields, run, keys[run]), latest)
        if latest != _as_json(self._site.shape):
            self._save_shape(runs.shape_moment(runs.count), self._site.shape, latest)

    def _add(self, name: str, field_type: str, kind: CellKind, end: int, first_run: int) -> MigratedField:
        field = MigratedField(len(self.all), name, field_type, kind, end, first_run)
        self.all.append(field)
        self._by_name[name][kind, end] = field
        return field

    def _shape_of(self, run: int) -> OldShape:
        """Return the run's shape as far as it was recorded."""
        return self._shapes[bisect_right(self._reshaping_runs, run)]

    def _keys(self) -> list[tuple[str, ...]]:
        """Return the key's fields for each run: the recorded ones, unless a row's key shows that they were others."""
        keys: list[tuple[str, ...]] = []
        for run in range(self._runs.count):
            recorded = self._shape_of(run).key
            key = keys[-1] if keys and recorded == self._shape_of(run - 1).key else recorded
            if run in self.samples:
                key = _key_of_sample(*self.samples[run], [recorded, key])
            keys.append(key)
        return [*keys, self._site.shape.key]

    def _shape_with(self, fields: list[MigratedField], run: int, key: tuple[str, ...]) -> OldShape:
        recorded = self._shape_of(run)
        by_name = {field.name: field for field in fields}
        types = {name: by_name[name].type for name in (*recorded.types, *by_name) if name in by_name}
        metrics = {name for name, field in by_name.items() if field.kind is CellKind.METRIC}
        key = tuple(name for name in key if name == ADDRESS or (name in types and name not in metrics))
        labels = {name for name, field in by_name.items() if field.kind is CellKind.LABEL and name not in key}
        var_names = (types.keys() & recorded.vars) - metrics
        return OldShape(key, types, tuple(sorted(var_names | labels)))

    def _save_shape(self, moment: int, shape: OldShape, latest: tuple[str, ...]) -> tuple[str, ...]:
        if (columns := _as_json(shape)) != latest:
            self._db.execute("REPLACE INTO site_shapes VALUES (?, ?, ?, ?, ?)", (self._site.id, moment, *columns))
        return columns


def _as_json(shape: OldShape) -> tuple[str, ...]:
    return tuple(map(to_json, shape))


def _key_of_sample(key: str, values: Mapping[str, Any], candidates: list[tuple[str, ...]]) -> tuple[str, ...]:
    parts = json.loads(key)
    for names in candidates:
        if len(names) == len(parts) and all(
            name == ADDRESS or values.get(name) == part for name, part in zip(names, parts, strict=True)
        ):
            return names
    found: list[str] = []
    for part in parts:
        found.append(next((name for name in values if values[name] == part and name not in found), ADDRESS))
    return tuple(found)
