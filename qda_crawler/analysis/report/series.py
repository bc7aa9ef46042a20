"""Builds the time series of a metric, either over the date field in the key or over the runs."""

import sqlite3
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

from qda_crawler.analysis.report.columns import ColumnArrays, DateAxis, Floats, Integers
from qda_crawler.analysis.report.labels import key_text, row_label
from qda_crawler.store import metric_samples
from qda_crawler.store.runs import reading_runs, run_totals
from qda_crawler.store.sites import StoredSite

#: If there are more series than this, their quartiles are drawn instead.
MAX_LINES = 6
MAX_POINTS = 120
#: A time series by run samples about `_TARGET_VERSIONS` versions of a metric, from at least `_MIN_SAMPLED_ROWS` rows.
_TARGET_VERSIONS = 40_000
_MIN_SAMPLED_ROWS = 200
_QUARTILES = ("median", "upper quartile", "lower quartile")
_JULIAN_DAY_OF_1970 = 2440587.5


class SeriesPoint(NamedTuple):
    day: float
    label: str
    value: float


@dataclass
class TimeSeries:
    #: The name of the date field on the time axis, or None if the axis shows runs.
    by: str | None
    lines: list[tuple[str, list[SeriesPoint]]] = field(default_factory=list)
    quartiles: bool = False
    note: str = ""

    def add_quartiles(self, day: float, label: str, values: Floats) -> None:
        self.quartiles = True
        self.lines = self.lines or [(name, []) for name in _QUARTILES]
        for (_, points), value in zip(self.lines, np.percentile(values, (50, 75, 25)), strict=True):
            points.append(SeriesPoint(day, label, float(value)))


def julian_day(time: str) -> float:
    return _JULIAN_DAY_OF_1970 + datetime.fromisoformat(time).timestamp() / 86400


def by_date(columns: ColumnArrays, date_axis: DateAxis, values: Floats, row_indexes: Integers) -> TimeSeries:
    """Build the time series over the date field in the key.

    If there are too many dates, they are merged into periods with equal numbers of dates. Each period is drawn at its
    middle date.
    """
    time_series = TimeSeries(date_axis.field)
    row_indexes = row_indexes[np.argsort(date_axis.days[row_indexes], kind="stable")]
    series = _drawable_series(date_axis.series[row_indexes])
    for group in [row_indexes[date_axis.series[row_indexes] == series_id] for series_id in series] or [row_indexes]:
        starts = np.flatnonzero(np.diff(date_axis.days[group], prepend=-np.inf))
        if starts.size > MAX_POINTS:
            time_series.note = f"{starts.size:,} dates are merged into {MAX_POINTS} periods, each shown by its median."
            starts = starts[np.linspace(0, starts.size, MAX_POINTS, endpoint=False).astype(int)]
        points = []
        for period in np.split(group, starts[1:]):
            middle = period[period.size // 2]
            when = float(date_axis.days[middle]), str(columns.stored_value(middle, date_axis.field))
            if series:
                points.append(SeriesPoint(*when, float(np.median(values[period]))))
            else:
                time_series.add_quartiles(*when, values[period])
        if series:
            time_series.lines.append((series_label(columns, date_axis, group[0]), points))
    if series:
        time_series.lines.sort()
    return time_series


def _drawable_series(series: Integers) -> list[int]:
    """Return the distinct ids in order of appearance, or an empty list if there are too many to draw."""
    found: list[int] = []
    while series.size and len(found) < MAX_LINES:
        found.append(int(series[0]))
        series = series[series != series[0]]
    return [] if series.size else found


def series_label(columns: ColumnArrays, date_axis: DateAxis, row_index: int) -> str:
    return key_text(columns.key(row_index), columns.site.shape.key.index(date_axis.field))


class RunHistory:
    """Reads the values that a metric had at the end of each run.

    If the history is long, only an evenly spread sample of the runs and rows is read.
    """

    def __init__(self, db: sqlite3.Connection, site: StoredSite) -> None:
        self._db = db
        self._site = site
        runs = reading_runs(db, site.name)
        self._runs = [runs[index] for index in np.linspace(0, len(runs) - 1, min(len(runs), MAX_POINTS)).astype(int)]
        self._rows = metric_samples.count_keys(db, site)
        versions = run_totals(db, site.name)["versions"]
        share = max(_TARGET_VERSIONS / max(1, versions), _MIN_SAMPLED_ROWS / max(1, self._rows))
        self._keys = metric_samples.sample_of_keys(db, site, share) if len(runs) > 1 else []

    def time_series(self, metric: str, unit: str | None) -> TimeSeries:
        time_series = TimeSeries(None)
        numbers = metric_samples.numbers_of(self._db, self._site, self._keys, metric, unit)
        indexes, values, starts, ends = np.fromiter(numbers, np.dtype((np.float64, 4))).T
        lines: dict[int, list[SeriesPoint]] = {index: [] for index in _drawable_series(indexes.astype(np.int64))}
        if len(self._keys) < self._rows:
            time_series.note, lines = f"Estimated from a sample of {len(self._keys):,} of {self._rows:,} rows.", {}
        for run in self._runs:
            day = julian_day(run.finished)
            valid = (starts <= run.last_moment) & (run.last_moment < ends)
            if lines:
                for index, value in zip(indexes[valid], values[valid], strict=True):
                    lines[int(index)].append(SeriesPoint(day, run.finished, float(value)))
            elif valid.any():
                time_series.add_quartiles(day, run.finished, values[valid])
        labelled = ((row_label(self._db, self._site, self._keys[index]), line) for index, line in lines.items() if line)
        time_series.lines += sorted(labelled)
        return time_series
