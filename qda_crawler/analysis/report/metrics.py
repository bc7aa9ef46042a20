"""What the report says of each metric. Values in different units are never mixed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qda_crawler.analysis.report import courses, movers
from qda_crawler.analysis.report.columns import Columns, Floats, Integers
from qda_crawler.analysis.report.labels import row_label
from qda_crawler.analysis.values import Number

#: Units of one metric that get a section each.
MAX_UNITS = 4
_BINS = 24
#: Tukey's fence: a value further than this many interquartile ranges from the middle half is an outlier.
_FENCE = 1.5
#: A histogram leaves out what is further away than this, lest one value squeeze the rest into one bar.
_REACH = 4


@dataclass(frozen=True)
class Histogram:
    edges: list[float]
    counts: list[int]
    left_out: int


@dataclass(frozen=True)
class Figures:
    minimum: Number
    quartiles: list[float]
    maximum: Number
    mean: float
    deviation: float | None
    histogram: Histogram | None
    outlier_count: int
    outliers: list[tuple[str, Number]]
    course: courses.Course
    movers: movers.Movers


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str | None
    count: int
    #: Rows where the metric is NULL, and values in units that have no section.
    empty: int
    in_rare_units: int
    figures: Figures | None


class MetricReader:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns

    @cached_property
    def _history(self) -> courses.RunHistory:
        return courses.RunHistory(self._columns.db, self._columns.site)

    def __iter__(self) -> Iterator[Metric]:
        for name, values in self._columns.metrics():
            groups = self._columns.by_unit(name, values)
            empty = values.size - sum(places.size for _, places in groups)
            rare = sum(places.size for _, places in groups[MAX_UNITS:])
            if not groups:
                yield Metric(name, None, 0, empty, 0, None)
            for unit, places in groups[:MAX_UNITS]:
                with np.errstate(all="ignore"):  # The square of 1e200 is infinite, and is shown as a dash.
                    figures = self._figures(name, unit, values, places)
                yield Metric(name, unit, places.size, empty, rare, figures)

    def _figures(self, name: str, unit: str | None, values: Floats, places: Integers) -> Figures:
        columns, numbers = self._columns, values[places]
        low, _, high = quartiles = [float(one) for one in np.percentile(numbers, (25, 50, 75))]
        relative = bool(numbers.min() > 0)
        if timeline := columns.timeline:
            course = courses.by_date(columns, timeline, values, places)
            moved = movers.between_dates(columns, timeline, name, values, places, relative=relative)
        else:
            course = self._history.course(name, unit)
            moved = movers.in_last_run(columns.db, columns.site, name, unit, relative=relative)
        beyond = np.maximum(low - numbers, numbers - high) - _FENCE * (high - low)
        return Figures(
            minimum=columns.stored(places[numbers.argmin()], name),
            quartiles=quartiles,
            maximum=columns.stored(places[numbers.argmax()], name),
            mean=float(numbers.mean()),
            deviation=float(numbers.std(ddof=1)) if numbers.size > 1 else None,
            histogram=_histogram(numbers, low, high),
            outlier_count=int((beyond > 0).sum()),
            outliers=[
                (row_label(columns.db, columns.site, int(columns.keys[place])), columns.stored(place, name))
                for place in places[movers.largest(beyond)]
            ],
            course=course,
            movers=moved,
        )


def round_step(least: float) -> float:
    """The first of 1, 2, 5, 10, 20 and so on, up or down, that is at least this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)


def spans(low: float, high: float) -> bool:
    """Whether floating point can divide this range into steps."""
    return max(1e-200, abs(high) * 1e-12) < high - low < 1e200


def _histogram(numbers: Floats, low: float, high: float) -> Histogram | None:
    reach = _REACH * (high - low) or math.inf
    near = numbers[(numbers >= low - reach) & (numbers <= high + reach)]
    if not near.size or not spans(first := float(near.min()), last := float(near.max())):
        return None
    step = round_step((last - first) / min(_BINS, 2 * math.sqrt(near.size) + 2))
    if step < 1 and (near == near.round()).all():
        step = 1
    # Rounded, so that 0.3 falls in the bar that starts at 0.3.
    digits = 1 - math.floor(math.log10(step))
    start, end = (math.floor(round(edge / step, 9)) for edge in (first, last))
    edges = [round(index * step, digits) for index in range(start, end + 2)]
    edges[0] = min(edges[0], first)
    counts = np.histogram(numbers, edges)[0]
    return Histogram(edges, counts.tolist(), numbers.size - int(counts.sum()))
