"""The rows whose value moved most. Sizes are compared in per cent where all values are positive, else by amount."""

import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qda_crawler.analysis.changes import STEPS
from qda_crawler.analysis.report.columns import Columns, Floats, Integers, Timeline
from qda_crawler.analysis.report.courses import series_label
from qda_crawler.analysis.report.labels import row_label
from qda_crawler.analysis.values import Move, Number
from qda_crawler.store.sites import StoredSite

SHOWN = 5
#: The search for a run that moved a metric goes back over this many runs or changed rows.
_RUNS = 50
_CHANGES = 50_000


class Mover(NamedTuple):
    label: str
    old: Number
    new: Number

    @property
    def move(self) -> Move:
        return Move.between(self.old, self.new)


@dataclass(frozen=True)
class Movers:
    when: str
    rows: list[Mover]


def in_last_run(db: sqlite3.Connection, site: StoredSite, metric: str, unit: str | None, *, relative: bool) -> Movers:
    """In the last run that moved this metric."""
    size = "abs(1.0 * new - old)" + " / nullif(abs(1.0 * old), 0)" * relative
    query = f"""SELECT key, old, new FROM ({STEPS} AND change.kind = 'changed')
        WHERE old != new AND unit IS :unit AND old_unit IS :unit ORDER BY coalesce({size}, 9e999) DESC LIMIT {SHOWN}"""
    runs = "SELECT id, started, rows_changed FROM runs WHERE site = ? AND rows_changed ORDER BY id DESC LIMIT ?"
    searched = 0
    for run, started, changed in db.execute(runs, (site.name, _RUNS)).fetchall():
        if found := db.execute(query, {"run": run, "metric": metric, "unit": unit}).fetchall():
            movers = [Mover(row_label(db, site, key), old, new) for key, old, new in found]
            return Movers(f"in run {run}, {started[:10]}", movers)
        if (searched := searched + changed) > _CHANGES:
            break
    return Movers("", [])


def between_dates(
    columns: Columns, timeline: Timeline, metric: str, values: Floats, places: Integers, *, relative: bool
) -> Movers:
    """Each series' step to its latest date. Of a lone series, every step counts."""
    chosen = np.zeros(columns.size, bool)
    chosen[places] = True
    places = timeline.order[chosen[timeline.order]]
    series = timeline.series[places]
    steps = series[:-1] == series[1:]
    if not (lone := steps.all()):
        steps &= ~np.append(steps[1:], False)
    before, after = places[:-1][steps], places[1:][steps]
    sizes = np.abs(values[after] - values[before]) / (values[before] if relative else 1)
    movers = []
    for index in largest(sizes):
        label = f"{series_label(columns, timeline, after[index])}, {columns.stored(after[index], timeline.field)}"
        old, new = columns.stored(before[index], metric), columns.stored(after[index], metric)
        movers.append(Mover(label.removeprefix(", "), old, new))
    return Movers(f"from one {timeline.field} to the next" if lone else f"at the latest {timeline.field}", movers)


def largest(sizes: Floats) -> list[int]:
    """The places of the greatest few that are above zero, greatest first."""
    top = np.argpartition(sizes, -SHOWN)[-SHOWN:] if sizes.size > SHOWN else np.arange(sizes.size)
    return sorted((int(place) for place in top if sizes[place] > 0), key=lambda place: (-sizes[place], place))
