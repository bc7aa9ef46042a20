"""Dates in a format that the site file states.

The codes are those of `strptime`, which itself knows only the process's locale and no partial dates.
"""

import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from qda_crawler.errors import UnclearValueError
from qda_crawler.extract.datenames import date_names, fold
from qda_crawler.extract.moments import ZONE, Clock, gregorian, iso_day, iso_instant, iso_period, iso_time
from qda_crawler.extract.text import plain_characters

_EPOCHS = {"unix": 1, "unix_ms": 1000}
_CODE = re.compile(r"%[-#]?(.?)", re.S)
_SHORTHANDS = {"F": "%Y-%m-%d", "T": "%H:%M:%S", "R": "%H:%M", "D": "%m/%d/%y"}
_PARTS = {
    code: part
    for part, codes in {
        "year": "Yy",
        "quarter": "q",
        "month": "mbBh",
        "day": "de",
        "ordinal": "j",
        "weekday": "aA",
        "hour": "HIkl",
        "minute": "M",
        "second": "S",
        "fraction": "f",
        "half": "p",
        "zone": "zZ",
    }.items()
    for code in codes
}
_FIGURES = {"Y": r"\d{4}", "y": r"\d\d", "q": "[1-4]", "j": r"\d{1,3}", "f": r"\d{1,9}"}
_NAMED = {"b": "months", "B": "months", "h": "months", "a": "weekdays", "A": "weekdays", "p": "halves"}
_NEEDS = {"day": "month", "hour": "day", "minute": "hour", "second": "minute", "zone": "hour", "half": "hour"}


def check_format(format: str) -> None:
    """Raise ValueError, with the reason, for a format that cannot give a date."""
    if format in _EPOCHS:
        return
    codes = [code for code in _split(format)[1::2] if code != "%"]
    if unknown := [code for code in codes if code not in _PARTS]:
        known = " ".join(f"%{code}" for code in _PARTS)
        raise ValueError(f'"%{unknown[0]}" is no date code; the codes are {known}')
    parts = [_PARTS[code] for code in codes]
    if "ordinal" in parts:
        parts += ["month", "day"]
    if "year" not in parts:
        raise ValueError('the format has no year; write one such as "%d/%m/%Y", or "unix" or "unix_ms"')
    for part in parts:
        if parts.count(part) > 1:
            hint = "; %m is the month and %M the minute" if part in ("month", "minute") else ""
            raise ValueError(f"the format gives the {part} twice{hint}")
        if _NEEDS.get(part, part) not in parts:
            hint = "; %m is the month and %M the minute" if "minute" in parts else ""
            raise ValueError(f"the format gives the {part} but no {_NEEDS[part]}{hint}")
    if "quarter" in parts and "month" in parts:
        raise ValueError("the format gives both a quarter and a month")
    if {"I", "l"} & {*codes} and "half" not in parts:
        raise ValueError("%I is the hour of a 12-hour clock and needs %p; %H is that of a 24-hour clock")


def read_formatted(text: str, locale: str, timezone: str, format: str) -> str | None:
    """The ISO text of a date in this format, or None where the text is in another."""
    if format in _EPOCHS:
        return _read_epoch(text, _EPOCHS[format])
    match = _pattern(format, locale).fullmatch(fold(text))
    if match is None:
        return None
    found = match.groupdict()
    parts = {part: _number(part, value, locale) for part, value in found.items() if part != "zone"}
    year = parts["year"]
    year = gregorian(year, locale) if len(found["year"]) == 4 else year + (1900 if year > 68 else 2000)
    if "ordinal" in parts:
        parts["month"], parts["day"] = _month_and_day(year, parts["ordinal"])
    if "day" not in parts:
        return iso_period(year, parts.get("month"), parts.get("quarter"))
    day = iso_day(year, parts["month"], parts["day"], parts.get("weekday"))
    if "hour" not in parts:
        return day
    minute, second = parts.get("minute", 0), parts.get("second", 0)
    return iso_time(day, Clock(parts["hour"], minute, second, parts.get("half"), found.get("zone")), timezone)


def _read_epoch(text: str, per_second: int) -> str | None:
    if not re.fullmatch(r"-?\d+(?:\.\d+)?(?:[eE]\+?\d+)?", text):
        return None
    try:
        return iso_instant(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=float(text) // per_second))
    except (OverflowError, ValueError):
        hint = '; milliseconds need format = "unix_ms"' if per_second == 1 else ""
        raise UnclearValueError(f"the time is outside the years 1 to 9999{hint}") from None


def _month_and_day(year: int, ordinal: int) -> tuple[int, int]:
    if not 1 <= ordinal <= date.fromisoformat(iso_day(year, 12, 31)).timetuple().tm_yday:
        raise UnclearValueError(f"there is no day {ordinal} in {year}")
    found = date(year, 1, 1) + timedelta(days=ordinal - 1)
    return found.month, found.day


def _number(part: str, value: str, locale: str) -> int:
    if value.isdecimal():
        return int(value)
    names = date_names(locale)
    return {"month": names.months, "weekday": names.weekdays, "half": names.halves}[part].number(value)


def _split(format: str) -> list[str]:
    """Literal texts and codes by turns."""
    return _CODE.split(_CODE.sub(lambda code: _SHORTHANDS.get(code[1], code[0]), format))


@lru_cache(maxsize=256)
def _pattern(format: str, locale: str) -> re.Pattern[str]:
    pieces = _split(plain_characters(format))
    literals, codes = pieces[::2], pieces[1::2]
    in_figures = [code not in (*_NAMED, "z", "Z", "%") for code in codes]
    # With nothing between them, `2024111` could be January or November, so each part needs both digits.
    joined = {i for i in range(1, len(codes)) if not literals[i] and in_figures[i] and in_figures[i - 1]}
    pattern = ""
    for index, code in enumerate(codes):
        if code in _NAMED:
            choice = getattr(date_names(locale), _NAMED[code]).pattern
        elif code in "zZ":
            choice = ZONE
        else:
            choice = _FIGURES.get(code, r"\d\d" if {index, index + 1} & joined else r"\d\d?")
        pattern += re.escape(fold(literals[index])) + ("%" if code == "%" else f"(?P<{_PARTS[code]}>{choice})")
    return re.compile(pattern + re.escape(fold(literals[-1])))
