"""Numbers and times as the report prints them."""

import math
import unicodedata
from datetime import datetime
from decimal import Decimal

from qda_crawler.analysis.values import Number, with_unit

_SCALES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


def exact(value: object) -> str:
    """A stored value, with all its digits."""
    if isinstance(value, int | float):
        return f"{value:,}".replace("-", "−", value < 0) if math.isfinite(value) else "–"
    return "–" if value is None else str(value)


def rounded(value: Number | None) -> str:
    """To four digits or to the whole number, and from a million on with a letter for the scale."""
    if value is None or not math.isfinite(value):
        return "–"
    near = float(f"{value:.4g}")
    if 1e6 <= abs(near) < 1e15:
        scale, suffix = next(pair for pair in _SCALES if pair[0] <= abs(near))
        text = f"{near / scale:.4g}{suffix}"
    else:
        text = f"{value:,.0f}" if 1000 <= abs(near) < 1e6 else f"{value:.4g}"
    return text.replace("-", "−", value < 0)


def brief(value: object) -> str:
    """A stored value: whole where it is short."""
    text = exact(value)
    return rounded(value) if isinstance(value, int | float) and (abs(value) >= 1e6 or len(text) > 10) else text


def in_unit(text: str, unit: str | None) -> str:
    if unit and len(unit) == 1 and unicodedata.category(unit) == "Sc":
        return f"−{unit}{text[1:]}" if text.startswith("−") else unit + text
    return with_unit(text, unit)


def percent(value: Decimal) -> str:
    return format(value, "+,.1f" if 0.05 < abs(value) < 1e6 else "+.1g").replace("-", "−", value < 0) + "%"


def tick(value: float, step: float, top: float) -> str:
    """A label of the axis that reaches `top`, as short as it can be while it differs from the next."""
    fitting = (pair for pair in _SCALES if pair[0] <= min(top, 100 * step) and 10_000 <= top < 1e15)
    scale, suffix = next(fitting, (1, ""))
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
