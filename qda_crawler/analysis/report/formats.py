"""Numbers and times as the report prints them."""

import math
from datetime import datetime

from qda_crawler.analysis.values import Number

_SCALES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


def exact(value: object) -> str:
    """A stored value, with all its digits."""
    if isinstance(value, int | float):
        return f"{value:,}".replace("-", "−", value < 0)
    return "–" if value is None else str(value)


def rounded(value: Number | None) -> str:
    """A computed figure, to four digits or to the whole number."""
    if value is None or not math.isfinite(value):
        return "–"
    return (f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:,.4g}").replace("-", "−", value < 0)


def signed(value: Number) -> str:
    return "+" * (value > 0) + exact(value)


def percent(value: Number) -> str:
    return "+" * (value > 0) + (f"{value:,.1f}" if 0.1 <= abs(value) < 1e6 else f"{value:.1g}").replace("-", "−") + "%"


def tick(value: float, step: float) -> str:
    """An axis label, as short as it can be while it differs from the next."""
    scale, suffix = next(((size, name) for size, name in _SCALES if size <= 10 * step < 1e15 and step >= 1000), (1, ""))
    return f"{value / scale:,.13g}{suffix}".replace("-", "−", value < 0) if value else "0"


def moment(time: str | None) -> str:
    return time[:16].replace("T", " ") if time else "never"


def size(count: float) -> str:
    scale, unit = next((pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if count >= pair[0]), (1, "bytes"))
    return f"{count / scale:,.{0 if scale == 1 else 1}f} {unit}"


def duration(started: str, finished: str | None) -> str:
    if not finished:
        return "–"
    seconds = (datetime.fromisoformat(finished) - datetime.fromisoformat(started)).total_seconds()
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:,.0f} min"
