"""Builds the lines that compare one number of a few rows: over a date in the key, or over the times of the runs."""

import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from qda_crawler.analysis.report.columns import date_fields, julian_day
from qda_crawler.analysis.report.labels import key_text, row_label
from qda_crawler.analysis.report.series import MAX_LINES, SeriesPoint, TimeSeries
from qda_crawler.analysis.selection import RowSelection
from qda_crawler.store.sites import StoredSite

_MAX_POINTS = 300
#: If no rows were chosen, the lines are those of the first series among this many rows.
_ROWS_FOR_SERIES = 2000


class Comparison(NamedTuple):
    series: TimeSeries
    unit: str | None


class _ChartLine(NamedTuple):
    label: str
    #: The day, the label, the value and the unit of each point.
    points: list[tuple[float, str, float, str | None]]


def time_axes(selection: RowSelection) -> list[str]:
    return list(dict.fromkeys(date_fields(selection.shape)))


def compare(selection: RowSelection, metric: str, keys: Sequence[int], by: str | None) -> Comparison:
    """`keys` are the ids of the chosen rows. Without any, the first selected rows are taken."""
    selection.column(metric)
    if not keys:
        query = (
            f"SELECT r.key FROM {selection.table} AS r WHERE {selection.where} ORDER BY {selection.order()} LIMIT :n"
        )
        found = selection.db.execute(query, selection.parameters | {"n": _ROWS_FOR_SERIES if by else MAX_LINES + 1})
        keys = [key for (key,) in found]
    if by:
        lines, has_more = _lines_by_date(selection, metric, keys, by)
    else:
        until = selection.query.as_of
        lines = [_line_by_run(selection.db, selection.site, metric, key, until) for key in keys[:MAX_LINES]]
        has_more = len(keys) > MAX_LINES
    return _comparison(lines, by, [f"Only the first {MAX_LINES} lines are drawn."] if has_more else [])


def history_of(db: sqlite3.Connection, site: StoredSite, metric: str, key: int) -> Comparison:
    return _comparison([_line_by_run(db, site, metric, key, None)], None, [])


def _line_by_run(db: sqlite3.Connection, site: StoredSite, metric: str, key: int, until: str | None) -> _ChartLine:
    """Each version has a point where it began, and one where it was last seen, so that a steady value draws level."""
    points = db.execute(
        f"""WITH spans AS (
            SELECT run, value, unit, valid_from, valid_to, lead(run) OVER (ORDER BY run) AS next_run
            FROM versions WHERE key = :key AND metric = :metric
        ), points AS (
            SELECT valid_from AS time, value, unit FROM spans
            UNION SELECT iif(valid_to IS NULL, (SELECT last_seen FROM {site.table} WHERE key = :key), (
                SELECT started FROM runs WHERE site = :site AND id > run AND id < coalesce(next_run, 1 << 62)
                AND status IN ('ok', 'partial') AND started < valid_to ORDER BY id DESC LIMIT 1
            )), value, unit FROM spans
        ) SELECT julianday(time), time, value, unit FROM points
        WHERE value NOT NULL AND time <= coalesce(:until, time) ORDER BY time""",
        {"key": key, "metric": metric, "until": until, "site": site.name},
    )
    return _ChartLine(row_label(db, site, key), list(map(tuple, points)))


def _lines_by_date(selection: RowSelection, metric: str, keys: Sequence[int], by: str) -> tuple[list[_ChartLine], bool]:
    """Rows that share the rest of the key form a line. Return the lines, and whether some were left out."""
    db, shape, date, value = selection.db, selection.shape, selection.column(by), selection.column(metric)
    others = [selection.column(name) for name in shape.key if name != by] or ["0"]
    series, source = ", ".join(others), f"FROM {selection.table} AS r"
    first_keys: dict[tuple[object, ...], int] = {}
    for key in keys:
        if found := db.execute(f"SELECT {series} {source} WHERE r.key = ?", (key,)).fetchone():
            first_keys.setdefault(tuple(found), key)
    index = shape.key.index(by)
    lines = {one: _ChartLine(key_text(db, key, index), []) for one, key in list(first_keys.items())[:MAX_LINES]}
    wanted = " OR ".join(f"({series}) = ({', '.join(map(selection.bind, one))})" for one in lines) or "0"
    for day, label, number, units, *one in db.execute(
        f"""SELECT {julian_day(date)} AS day, {date}, {value}, units, {series} {source}
        WHERE ({wanted}) AND {selection.where} AND typeof({value}) IN ('integer', 'real') AND day NOT NULL
        ORDER BY day""",
        selection.parameters,
    ):
        lines[tuple(one)].points.append((day, str(label), number, json.loads(units or "{}").get(metric)))
    return list(lines.values()), len(first_keys) > MAX_LINES


def _comparison(lines: list[_ChartLine], by: str | None, notes: list[str]) -> Comparison:
    units = Counter(point[3] for line in lines for point in line.points)
    unit, series = max(units, key=units.__getitem__, default=None), TimeSeries(by)
    if others := units.total() - units[unit]:
        notes.append(f"Values in other units are left out ({others:,}).")
    for line in lines:
        points = [SeriesPoint(*point[:3]) for point in line.points if point[3] == unit]
        if len(points) > _MAX_POINTS:
            notes.append(f"Long lines are drawn through {_MAX_POINTS} of their values, evenly spaced.")
            points = [points[round(index * (len(points) - 1) / (_MAX_POINTS - 1))] for index in range(_MAX_POINTS)]
        if points:
            series.lines.append((line.label, points))
    series.note = " ".join(dict.fromkeys(notes))
    return Comparison(series, unit)
