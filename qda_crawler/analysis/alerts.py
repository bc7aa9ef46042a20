"""Which numbers crossed the thresholds of their fields."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from qda_crawler.analysis.changes import STEPS
from qda_crawler.analysis.values import Move, Number, key_label, shown
from qda_crawler.sitefile.schema import Alert
from qda_crawler.wording import plural, printable

#: Alerts listed for each field, so that a flood in one hides none in another.
SHOWN = 20


def crossed(alert: Alert, old: Number | None, new: Number, *, same_unit: bool) -> list[str]:
    """What a step crossed, in words. A first value crosses any threshold that it lies beyond."""
    causes = []
    if alert.above is not None and new > alert.above and not (old is not None and old > alert.above):
        causes.append(f"above {alert.above:.15g}")
    if alert.below is not None and new < alert.below and not (old is not None and old < alert.below):
        causes.append(f"below {alert.below:.15g}")
    if (change := alert.change) and same_unit and old is not None and old != new:
        move = Move.between(old, new)
        size = move.percent if change.percent else move.amount
        if size is None or abs(size) >= Decimal(str(change.number)):
            causes.append(f"a change of {change.number:.15g}{'%' * change.percent} or more")
    return causes


def alert_lines(db: sqlite3.Connection, site: str, runs: Sequence[int], alerts: Mapping[str, Alert]) -> list[str]:
    """What these runs have to tell, oldest first within each field."""
    lines: list[str] = []
    for name, alert in alerts.items():
        count = 0
        for count, (step, causes) in enumerate(_crossings(db, runs, name, alert), 1):
            if count <= SHOWN:
                (key,) = db.execute("SELECT key FROM keys WHERE id = ?", (step["key"],)).fetchone()
                lines.append(f"{site}: alert: {key_label(key)}  {name}: {_course(step)}, {' and '.join(causes)}")
        if count > SHOWN:
            more = plural(count - SHOWN, "more alert")
            lines.append(f"{site}: alert: and {more} on {name}; see `scrapy changes {site}`")
    return [printable(line) for line in lines]


def _crossings(
    db: sqlite3.Connection, runs: Sequence[int], name: str, alert: Alert
) -> Iterator[tuple[sqlite3.Row, list[str]]]:
    for run in runs:
        for step in db.execute(STEPS, {"run": run, "metric": name}):
            _, old, new, old_unit, unit = step
            if causes := crossed(alert, old, new, same_unit=old_unit == unit):
                yield step, causes


def _course(step: sqlite3.Row) -> str:
    _, old, new, old_unit, unit = step
    if old is None:
        return f"{shown(new, unit)} (first value)"
    move = Move.between(old, new) if old_unit == unit else "another unit"
    return f"{shown(old, old_unit)} -> {shown(new, unit)} ({move})"
