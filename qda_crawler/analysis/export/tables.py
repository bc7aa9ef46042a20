"""The tables that can be exported, and the one type that holds all of a column."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from qda_crawler.store.sites import StoredSite, column

_BATCH_CELLS = 50_000
_BATCH_CHARACTERS = 4_000_000
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"


@dataclass(frozen=True)
class Column:
    name: str
    #: A field's type, or `time` for the store's own times, or `label` for its own text, which starts no formula.
    kind: str
    sql: str
    #: Whether a number's column may hold text too, from before its type was changed.
    loose: bool = False


@dataclass(frozen=True)
class Table:
    db: sqlite3.Connection
    name: str
    columns: list[Column]
    #: SQL from FROM on, and its parameters.
    source: str
    parameters: Mapping[str, object]

    @property
    def names(self) -> list[str]:
        return [one.name for one in self.columns]

    def batches(self) -> Iterator[list[tuple[Any, ...]]]:
        """The rows, a few megabytes at a time, going by the length of each batch's last row."""
        cursor = self.db.cursor()
        cursor.row_factory = None
        cursor.execute(f"SELECT {', '.join(one.sql for one in self.columns)} {self.source}", self.parameters)
        size = 1
        while batch := cursor.fetchmany(size):
            yield batch
            size = 1 + min(2 * size, _BATCH_CELLS // len(self.columns), _BATCH_CHARACTERS // len(str(batch[-1])))

    def types(self) -> list[str]:
        """For each column: `integer`, `real`, `decimal`, `day`, `time` or, where none of those is exact, `text`."""
        cases = [_type_case(one) for one in self.columns]
        found = self.db.execute(f"SELECT count(*), {', '.join(cases)} {self.source}", self.parameters).fetchone()
        return [
            _common_type(one, set((seen or "").split(","))) for one, seen in zip(self.columns, found[1:], strict=True)
        ]


def _type_case(one: Column) -> str:
    value = one.sql
    if one.kind == "number":
        return f"""group_concat(DISTINCT CASE typeof({value})
            WHEN 'integer' THEN iif({value} BETWEEN {-(2**53)} AND {2**53}, 'integer', 'long')
            WHEN 'real' THEN iif(abs({value}) BETWEEN 1e-3 AND 1e18, 'real', 'extreme')
            WHEN 'text' THEN 'text' END)"""
    if one.kind == "date":
        return f"""group_concat(DISTINCT CASE WHEN {value} GLOB '{_DAY}' THEN 'day'
            WHEN {value} GLOB '{_DAY}T*Z' THEN 'time' WHEN {value} IS NOT NULL THEN 'text' END)"""
    return "NULL"


def _common_type(one: Column, seen: set[str]) -> str:
    seen.discard("")
    if one.kind == "date":
        return "day" if seen <= {"day"} else "time" if seen == {"time"} else "text"
    if one.kind != "number":
        return "time" if one.kind == "time" else "text"
    holds = {
        "real": not seen,
        "integer": seen <= {"integer", "long"},
        "decimal": "long" in seen and seen <= {"integer", "long", "real"},
        "text": "long" in seen or "text" in seen,
    }
    return next((name for name, fits in holds.items() if fits), "real")


def current_rows(db: sqlite3.Connection, site: StoredSite, *, units: bool) -> Table:
    """The columns of `data_SITE`, and on request each metric's unit beside it."""
    columns, parameters = [], {}
    for index, (name, kind) in enumerate(site.shape.types.items()):
        columns.append(Column(name, kind, f"r.{column(name)}"))
        if units and name in site.shape.metrics:
            parameters[f"f{index}"] = name
            columns.append(Column(_free(f"{name}_unit", list(site.shape.types)), "text", _member("r.units", index)))
    columns += [Column("_key", "label", "keys.key"), Column("_url", "label", "urls.url")]
    columns += [Column(f"_{name}", "time", f"r.{name}") for name in ("first_seen", "last_changed", "last_seen")]
    source = f"FROM {site.table} AS r LEFT JOIN keys ON keys.id = r.key LEFT JOIN urls ON urls.id = r.url"
    return Table(db, "rows", columns, source, parameters)


def history(db: sqlite3.Connection, site: StoredSite) -> Table:
    """The site's part of `metrics`, and after it the key's fields, each in a column."""
    columns = [
        Column("site", "text", ":name"),
        Column("key", "label", "keys.key"),
        Column("metric", "text", "v.metric"),
        Column("value", "number", "v.value"),
        Column("unit", "text", "v.unit"),
        Column("raw", "text", "v.raw"),
        Column("url", "label", "urls.url"),
        Column("valid_from", "time", "v.valid_from"),
        Column("valid_to", "time", "v.valid_to"),
    ]
    parameters = {"name": site.name, "site": site.id}
    for index, name in enumerate(site.shape.key):
        if name in site.shape.types:
            # By name and not by position, since a row that is gone may date from before a change of key.
            parameters[f"f{index}"] = name
            value = f"iif(r.key IS NULL, {_member('gone.old', index)}, r.{column(name)})"
            columns.append(Column(_free(name, [one.name for one in columns]), site.shape.types[name], value, True))
    source = f"""FROM keys
        LEFT JOIN {site.table} AS r ON r.key = keys.id
        LEFT JOIN (
            SELECT key, max(run) AS run FROM changes
            WHERE kind = 'removed' AND run IN (SELECT id FROM runs WHERE site = :name AND rows_removed) GROUP BY key
        ) AS last ON last.key = keys.id
        LEFT JOIN changes AS gone ON gone.run = last.run AND gone.key = keys.id AND gone.kind = 'removed'
        CROSS JOIN versions AS v ON v.key = keys.id
        LEFT JOIN urls ON urls.id = v.url
        WHERE keys.site = :site"""
    return Table(db, "history", columns, source, parameters)


def mixed_units(db: sqlite3.Connection, site: StoredSite) -> list[str]:
    """The metrics whose current values come in several units."""
    first: dict[str, str] = {}
    mixed: set[str] = set()
    for (units,) in db.execute(f"SELECT DISTINCT units FROM {site.table} WHERE units IS NOT NULL"):
        mixed.update(name for name, unit in json.loads(units).items() if first.setdefault(name, unit) != unit)
    return [name for name in site.shape.metrics if name in mixed]


def _member(document: str, index: int) -> str:
    # A JSON path cannot spell every name.
    return f"(SELECT value FROM json_each({document}) WHERE key = :f{index})"


def _free(name: str, taken: list[str]) -> str:
    while name.casefold() in map(str.casefold, taken):
        name += "_"
    return name
