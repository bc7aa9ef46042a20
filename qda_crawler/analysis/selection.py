"""Selects a site's rows: at a time, through filters, in an order, and a page at a time."""

import json
import math
import re
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from qda_crawler.errors import InputError
from qda_crawler.items import ADDRESS
from qda_crawler.store.past_rows import rows_as_of
from qda_crawler.store.sites import StoredSite, column
from qda_crawler.wording import nearest, shorten

OPERATORS = {
    "contains": "contains",
    "eq": "is",
    "ne": "is not",
    "ge": "is at least",
    "le": "is at most",
    "gt": "is above",
    "lt": "is below",
    "empty": "is empty",
    "set": "is not empty",
}
MAX_CONDITIONS = 20
_MAX_TEXT = 500
_SIGNS = {"contains": "=", "eq": "=", "ne": "IS NOT", "ge": ">=", "le": "<=", "gt": ">", "lt": "<"}
_PERIOD = re.compile(r"(\d{4})(?:-Q([1-4])|-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d:\d\d(?::\d\d)?)Z?)?)?)?", re.ASCII)
_BOOLEANS = {"yes": "1", "true": "1", "no": "0", "false": "0"}


class Condition(NamedTuple):
    field: str
    #: One of `OPERATORS`.
    operator: str
    text: str


@dataclass(frozen=True)
class RowQuery:
    #: A timestamp, or None for the current rows.
    as_of: str | None = None
    #: Each word must be part of a text of the row, or equal to one of its numbers.
    words: str = ""
    conditions: tuple[Condition, ...] = ()
    sort: str | None = None
    descending: bool = False

    @property
    def filters(self) -> bool:
        return bool(self.words.strip() or self.conditions)


class ShownRow(NamedTuple):
    id: int
    key: str
    values: dict[str, Any]
    units: dict[str, str]
    last_changed: str


class RowPage(NamedTuple):
    rows: list[ShownRow]
    has_previous: bool
    has_next: bool


class RowSelection:
    """The parts of an SQL query in which `table` is called `r`. Make one for each connection."""

    def __init__(self, db: sqlite3.Connection, site: StoredSite, query: RowQuery) -> None:
        self.db, self.site, self.query = db, site, query
        self.table, self.shape = (site.table, site.shape) if query.as_of is None else rows_as_of(db, site, query.as_of)
        self.parameters: dict[str, object] = {}
        words = query.words.split()
        if len(words) + len(query.conditions) > MAX_CONDITIONS:
            raise InputError(f"over the limit of {MAX_CONDITIONS} words and filters; take some out")
        self.where = " AND ".join([*map(self._condition, query.conditions), *map(self._word, words)]) or "1"
        self._sort = "r.key" if query.sort is None else self.column(query.sort)

    def column(self, name: str) -> str:
        if name not in self.shape.columns:
            raise InputError(f'{self.site.name} has no field "{shorten(name)}"; {nearest(name, self.shape.columns)}')
        return "(SELECT url FROM urls WHERE id = r.url)" if name == ADDRESS else f"r.{column(name)}"

    def order(self, *, backwards: bool = False) -> str:
        """Empty cells come last in both directions, and equal ones in the order in which they were stored."""
        ties = "r.key DESC" if backwards else "r.key"
        if self.query.sort is None:
            return ties
        direction = "DESC" if self.query.descending != backwards else "ASC"
        return f"{self._sort} {direction} NULLS {'FIRST' if backwards else 'LAST'}, {ties}"

    def count(self) -> int:
        where = f" WHERE {self.where}" if self.query.filters else ""  # SQLite counts a whole table much faster.
        return int(self.db.execute(f"SELECT count(*) FROM {self.table} AS r{where}", self.parameters).fetchone()[0])

    def page(self, size: int, start: int | None = None, *, backwards: bool = False) -> RowPage:
        """Return the rows after the one with the id `start`, or those before it. With None, they are the first or last.

        Unlike an offset, this takes the same time anywhere in the table, and skips no row while a crawl adds some.
        """
        found = self.db.execute(f"SELECT {self._sort} FROM {self.table} AS r WHERE r.key = ?", (start,)).fetchone()
        beyond = self._beyond(found[0], backwards) if found else "1"
        ids = self.db.execute(
            f"""SELECT r.key FROM {self.table} AS r WHERE {beyond} AND {self.where}
            ORDER BY {self.order(backwards=backwards)} LIMIT {size + 1}""",
            self.parameters | {"start": start, "value": found and found[0]},
        ).fetchall()
        rows, has_more = [self._row(number) for (number,) in ids[:size]], len(ids) > size
        return RowPage(rows[::-1], has_more, bool(found)) if backwards else RowPage(rows, bool(found), has_more)

    def bind(self, value: object) -> str:
        self.parameters[name := f"p{len(self.parameters)}"] = value
        return f":{name}"

    def _beyond(self, value: object, backwards: bool) -> str:
        sort, tie = self._sort, f"r.key {'<' if backwards else '>'} :start"
        if self.query.sort is None:
            return tie
        if value is None:
            return f"({sort} NOT NULL OR {tie})" if backwards else f"({sort} IS NULL AND {tie})"
        further = f"{sort} {'<' if self.query.descending != backwards else '>'} :value OR ({sort} = :value AND {tie})"
        return f"({further})" if backwards else f"({further} OR {sort} IS NULL)"

    def _row(self, number: int) -> ShownRow:
        columns = "".join(f", {self.column(name)}" for name in self.shape.columns)
        key, last_changed, units, *cells = self.db.execute(
            f"""SELECT (SELECT key FROM keys WHERE id = r.key), last_changed, units{columns}
            FROM {self.table} AS r WHERE r.key = ?""",
            (number,),
        ).fetchone()
        return ShownRow(
            number, key, dict(zip(self.shape.columns, cells, strict=True)), json.loads(units or "{}"), last_changed
        )

    def _word(self, word: str) -> str:
        contains, number = self._contains(word), _number(word)
        tests = [contains(self.column(name)) for name, kind in self.shape.columns.items() if kind != "number"]
        if number is not None and (numbers := [name for name, kind in self.shape.columns.items() if kind == "number"]):
            tests.append(f"{self.bind(number)} IN ({', '.join(map(self.column, numbers))})")
        return f"({' OR '.join(tests) or '0'})"

    def _contains(self, text: str) -> Callable[[str], str]:
        """LIKE is fast, but ignores the case of ASCII letters only. GLOB checks the others."""
        if len(text) > _MAX_TEXT:
            raise InputError(f"the filter is over the limit of {_MAX_TEXT} characters")
        cases = [{one for one in (letter, letter.lower(), letter.upper()) if len(one) == 1} for letter in text]
        loose = [
            "_" if len(both) > 1 and not letter.isascii() else f"\\{letter}" if letter in "%_\\" else letter
            for letter, both in zip(text, cases, strict=True)
        ]
        like = self.bind(f"%{''.join(loose)}%")
        if "_" not in loose:
            return lambda sql: f"{sql} LIKE {like} ESCAPE '\\'"
        exact = (f"[{''.join(both)}]" if len(both) > 1 or both & set("*?[") else "".join(both) for both in cases)
        glob = self.bind(f"*{''.join(exact)}*")
        return lambda sql: f"({sql} LIKE {like} ESCAPE '\\' AND {sql} GLOB {glob})"

    def _condition(self, condition: Condition) -> str:
        sql, operator, text = self.column(condition.field), condition.operator, condition.text.strip()
        if operator not in OPERATORS:
            raise InputError(f'"{shorten(operator)}" is no comparison; {nearest(operator, OPERATORS)}')
        if operator in ("empty", "set"):
            return f"{sql} IS {'NOT ' if operator == 'set' else ''}NULL"
        kind = self.shape.columns[condition.field]
        if kind == "number":
            if (number := _number(_BOOLEANS.get(text.lower(), text))) is None:
                raise InputError(f'{condition.field}: "{shorten(text)}" is no number; write one like 1234.5 or -0.25')
            return f"{sql} {_SIGNS[operator]} {self.bind(number)}"
        if operator == "contains":
            return self._contains(text)(sql)
        if kind == "date":
            return self._date_condition(condition, first_day(sql))
        if operator in ("eq", "ne"):
            return f"(length({sql}) = {len(text)} AND {self._contains(text)(sql)}) {_SIGNS[operator]} 1"
        return f"{sql} {_SIGNS[operator]} {self.bind(text)} COLLATE NOCASE"

    def _date_condition(self, condition: Condition, day: str) -> str:
        """A stored period counts as its first day, and one in the filter as all its days."""
        if not (span := _span(condition.text)):
            shown = shorten(condition.text.strip())
            raise InputError(f'{condition.field}: "{shown}" is no date; write one like 2024-03-01, 2024-03 or 2024-Q1')
        start, end = map(self.bind, span)
        if condition.operator in ("eq", "ne"):
            return f"({day} BETWEEN {start} AND {end}) {_SIGNS[condition.operator]} 1"
        return f"{day} {_SIGNS[condition.operator]} {start if condition.operator in ('ge', 'lt') else end}"


def first_day(date: str) -> str:
    """Return SQL that converts a year, a quarter or a month to its first day, and leaves other dates alone."""
    return f"""(CASE length({date}) WHEN 4 THEN {date} || '-01-01' WHEN 7 THEN
        iif({date} LIKE '%Q_', printf('%.4s-%02d-01', {date}, 3 * substr({date}, 7) - 2), {date} || '-01')
        ELSE {date} END)"""


def _span(text: str) -> tuple[str, str] | None:
    """Return the ISO texts between which all times of a period lie. The tilde sorts after whatever may follow."""
    if not (found := _PERIOD.fullmatch(text.strip().upper())):
        return None
    year, quarter, month, day, time = found.groups()
    first = int(month or (3 * int(quarter) - 2 if quarter else 1))
    last = first if month else first + 2 if quarter else 12
    rest = f"-{int(day):02}{f'T{time}' if time else ''}" if day else ""
    return (f"{year}-{first:02}{rest}", f"{year}-{last:02}{rest}~") if 1 <= first <= 12 else None


def _number(text: str) -> int | float | None:
    """Read a number as the app writes it. A comma counts only between groups of three digits, so `1,5` is refused."""
    text = text.replace("−", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    try:
        number = float(text)
    except ValueError:
        return None
    if not math.isfinite(number):
        return None
    return int(text) if re.fullmatch(r"[-+]?\d+", text) and abs(number) < 2**63 else number
