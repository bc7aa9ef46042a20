"""A metric's course over time: by the date in the key, or by run."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qda_crawler.analysis.report.columns import Columns, Floats, Integers, Timeline
from qda_crawler.analysis.report.labels import key_text, row_label
from qda_crawler.store.sites import StoredSite

#: More series than this are drawn as their quartiles.
MAX_LINES = 6
MAX_POINTS = 120
#: The course by run reads about this many versions of a metric, of no fewer rows than the second.
_VERSIONS = 40_000
_LEAST_ROWS = 200
_QUARTILES = ("median", "upper quartile", "lower quartile")


class Point(NamedTuple):
    day: float
    label: str
    value: float


@dataclass
class Course:
    #: The date field's name, or None for runs.
    by: str | None
    lines: list[tuple[str, list[Point]]] = field(default_factory=list)
    quartiles: bool = False
    note: str = ""

    def add_quartiles(self, day: float, label: str, values: Floats) -> None:
        self.quartiles = True
        self.lines = self.lines or [(name, []) for name in _QUARTILES]
        for (_, points), value in zip(self.lines, np.percentile(values, (50, 75, 25)), strict=True):
            points.append(Point(day, label, float(value)))


def by_date(columns: Columns, timeline: Timeline, values: Floats, places: Integers) -> Course:
    """Many dates are merged into periods of equally many dates, each placed at its middle one."""
    course = Course(timeline.field)
    places = places[np.argsort(timeline.days[places], kind="stable")]
    series = _few(timeline.series[places])
    for group in [places[timeline.series[places] == one] for one in series] or [places]:
        starts = np.flatnonzero(np.diff(timeline.days[group], prepend=-np.inf))
        if starts.size > MAX_POINTS:
            course.note = f"{starts.size:,} dates are merged into {MAX_POINTS} periods, each shown by its median."
            starts = starts[np.linspace(0, starts.size, MAX_POINTS, endpoint=False).astype(int)]
        points = []
        for period in np.split(group, starts[1:]):
            middle = period[period.size // 2]
            when = float(timeline.days[middle]), str(columns.stored(middle, timeline.field))
            if series:
                points.append(Point(*when, float(np.median(values[period]))))
            else:
                course.add_quartiles(*when, values[period])
        if series:
            course.lines.append((series_label(columns, timeline, group[0]), points))
    if series:
        course.lines.sort()
    return course


def _few(series: Integers) -> list[int]:
    """The distinct numbers in order of appearance, or none if they are too many to draw."""
    found: list[int] = []
    while series.size and len(found) < MAX_LINES:
        found.append(int(series[0]))
        series = series[series != series[0]]
    return [] if series.size else found


def series_label(columns: Columns, timeline: Timeline, place: int) -> str:
    return key_text(columns.db, int(columns.keys[place]), columns.site.shape.key.index(timeline.field))


class RunHistory:
    """A metric as it stood at the end of each run. Of a long history, evenly spread runs and rows are read."""

    def __init__(self, db: sqlite3.Connection, site: StoredSite) -> None:
        self._db, self._site = db, site
        runs = db.execute(
            "SELECT julianday(finished), finished FROM runs WHERE site = ? AND status IN ('ok', 'partial') ORDER BY id",
            (site.name,),
        ).fetchall()
        self._runs = [runs[index] for index in np.linspace(0, len(runs) - 1, min(len(runs), MAX_POINTS)).astype(int)]
        (versions,) = db.execute(
            "SELECT total(rows_added + rows_changed) FROM runs WHERE site = ?", (site.name,)
        ).fetchone()
        (self._rows,) = db.execute("SELECT count(*) FROM keys WHERE site = ?", (site.id,)).fetchone()
        share = max(_VERSIONS / max(1, versions), _LEAST_ROWS / max(1, self._rows))
        # Fibonacci hashing: every nth row could fall in step with the site's own order.
        query = "SELECT id FROM keys WHERE site = ? AND id * 2654435769 % 4294967296 < ? ORDER BY id"
        self._keys = [key for (key,) in db.execute(query, (site.id, share * 2**32))] if len(runs) > 1 else []

    def course(self, metric: str, unit: str | None) -> Course:
        course = Course(None)
        keys, values, starts, ends = self._versions(metric, unit)
        lines: dict[int, list[Point]] = {key: [] for key in _few(keys.astype(np.int64))}
        if len(self._keys) < self._rows:
            course.note, lines = f"Estimated from a sample of {len(self._keys):,} of {self._rows:,} rows.", {}
        for day, finished in self._runs:
            valid = (starts <= day) & (day < ends)
            if lines:
                for key, value in zip(keys[valid], values[valid], strict=True):
                    lines[int(key)].append(Point(day, finished, float(value)))
            elif valid.any():
                course.add_quartiles(day, finished, values[valid])
        course.lines += sorted((row_label(self._db, self._site, key), line) for key, line in lines.items() if line)
        return course

    def _versions(self, metric: str, unit: str | None) -> Sequence[Floats]:
        cursor = self._db.cursor()
        cursor.row_factory = None
        cursor.execute(
            """SELECT v.key, v.value, julianday(valid_from), coalesce(julianday(valid_to), 9e999)
            FROM json_each(?) AS wanted CROSS JOIN versions AS v ON v.key = wanted.value AND metric = ?
            WHERE unit IS ? AND v.value IS NOT NULL""",
            (json.dumps(self._keys), metric, unit),
        )
        return list(np.fromiter(cursor, np.dtype((np.float64, 4))).T)
