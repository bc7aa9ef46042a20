"""Finds the values that crossed the alert thresholds of their fields."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from qda_crawler.analysis.values import Delta, Number, format_value, key_label
from qda_crawler.sitefile.schema import Alert
from qda_crawler.store.changes import NumberChange, RunChanges
from qda_crawler.store.pending_alerts import is_pending
from qda_crawler.store.sites import find_site
from qda_crawler.wording import plural, printable

#: The most alerts that are listed for each field, so that many alerts on one field cannot hide those on another.
MAX_ALERTS_PER_FIELD = 20


def crossed_thresholds(alert: Alert, old: Number | None, new: Number, *, same_unit: bool) -> list[str]:
    """Describe each threshold that the change from `old` to `new` crossed.

    A first value crosses every threshold that it lies beyond.
    """
    causes = []
    if alert.above is not None and new > alert.above and not (old is not None and old > alert.above):
        causes.append(f"above {alert.above:.15g}")
    if alert.below is not None and new < alert.below and not (old is not None and old < alert.below):
        causes.append(f"below {alert.below:.15g}")
    if (change := alert.change) and same_unit and old is not None and old != new:
        delta = Delta.between(old, new)
        size = delta.percent if change.percent else delta.amount
        if size is None or abs(size) >= Decimal(str(change.number)):
            suffix = "%" if change.percent else ""
            causes.append(f"a change of {change.number:.15g}{suffix} or more")
    return causes


def alert_lines(db: sqlite3.Connection, site: str, runs: Sequence[int], alerts: Mapping[str, Alert]) -> list[str]:
    """Return the alert messages of the given runs, oldest first within each field."""
    lines: list[str] = []
    for name, alert in alerts.items():
        count = 0
        for count, (change, causes) in enumerate(_crossings(db, site, runs, name, alert), 1):
            if count <= MAX_ALERTS_PER_FIELD:
                description = f"{_describe_change(change)}, {' and '.join(causes)}"
                lines.append(f"{site}: alert: {key_label(change.key)}  {name}: {description}")
        if count > MAX_ALERTS_PER_FIELD:
            more = plural(count - MAX_ALERTS_PER_FIELD, "more alert")
            lines.append(f"{site}: alert: and {more} on {name}; see `scrapy changes {site}`")
    return [printable(line) for line in lines]


def _crossings(
    db: sqlite3.Connection, site: str, runs: Sequence[int], name: str, alert: Alert
) -> Iterator[tuple[NumberChange, list[str]]]:
    for run in (run for run in runs if is_pending(db, run, name)):
        for change in RunChanges(db, find_site(db, site), run).numbers(name):
            if causes := crossed_thresholds(alert, change.old, change.new, same_unit=change.old_unit == change.unit):
                yield change, causes


def _describe_change(change: NumberChange) -> str:
    _, old, old_unit, new, unit = change
    if old is None:
        return f"{format_value(new, unit)} (first value)"
    delta = Delta.between(old, new) if old_unit == unit else "another unit"
    return f"{format_value(old, old_unit)} -> {format_value(new, unit)} ({delta})"
