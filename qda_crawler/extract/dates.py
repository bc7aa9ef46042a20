"""Dates as a locale writes them, as ISO text at the precision that the site gave."""

import re
from functools import cache, lru_cache

from qda_crawler.errors import UnclearValueError
from qda_crawler.extract.dateformats import check_format, read_formatted
from qda_crawler.extract.datenames import date_names, fold
from qda_crawler.extract.marks import RAISED
from qda_crawler.extract.moments import ZONE, Clock, gregorian, iso_day, iso_period, iso_time
from qda_crawler.extract.text import bare_value, collapse, is_no_value, plain_characters

__all__ = ["check_format", "parse_date"]

MAX_LENGTH = 200

_ISO = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)(?:[t ](\d\d):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?(z|[-+]\d\d:\d\d)?)?"
    r"|(\d{4})(\d\d)(\d\d)(?:t(\d\d)(\d\d)(\d\d)?(z|[-+]\d{4})?)?"
)
_HOURS_RANGE = re.compile(r" \d\d?[:.h]\d\d ?- ?\d\d?(?!\d)")
_RAISED = re.compile(f"[{RAISED}]+⁾?")
_CJK_GAP = re.compile(r"(?<=\d) (?=[年月년월])")
_CJK_DAY = re.compile(r"(?<=\d) ?[日일](?![曜요])")
_CJK_MORNING = re.compile("凌晨|清晨|早上")
_CJK_EVENING = re.compile(r"[晚傍][上晚](?= ?(?:0?[5-9]|1[013-9]|2\d)\D)|中午(?= ?12?\D)")
_HYPHENS = str.maketrans("‐‑−", "---")
_TOKEN = re.compile(r"\d+|[^\d\s.,/()'-]+")
_GLUED_QUARTER = re.compile(r"^([^\W\d][1-4])(?=\d{4}$)")
# A figure that clings to the year (`March 2023/24`), or to a month in figures (`2024年1-3月`), is no day.
_DAY_OUT_OF_PLACE = re.compile(r"^\D*\d{4}(?:[-/]\d\d?(?!\d)| ?\(\d|[年년] ?\d\d?\W*[-/,.、])")
_MONTH_CODE = re.compile(r"(\d{4}) ?-?m(\d\d?)")


def parse_date(text: str, locale: str, timezone: str, format: str | None = None) -> str | None:
    """A text's date, or None where it stands for no value. Raises UnclearValueError.

    `timezone` is for times that give no offset. `format` has passed `check_format`.
    """
    if len(text) > MAX_LENGTH and len(text := collapse(text)) > MAX_LENGTH:
        raise UnclearValueError(f"over {MAX_LENGTH} characters, too long for a date")
    return _parse(text, locale, timezone, format)


@lru_cache(maxsize=4096)
def _parse(raw: str, locale: str, timezone: str, format: str | None) -> str | None:
    text = collapse(_RAISED.sub(" ", bare_value(raw)))
    if format is not None:
        for form in (text, plain_characters(raw)):
            if found := read_formatted(form, locale, timezone, format):
                return found
    if is_no_value(text):
        return None
    if format is not None:
        raise UnclearValueError(f'not a date in the format "{format}"')
    text = fold(text).translate(_HYPHENS)
    if _HOURS_RANGE.search(text):
        raise UnclearValueError("may be a range of hours; for an offset from UTC, set `format` with %z")
    if iso := _ISO.fullmatch(text):
        year, month, day, hour, minute, second, zone = iso.groups()[:7] if iso[1] else iso.groups()[7:]
        found = iso_day(gregorian(int(year), locale), int(month), int(day))
        if hour is None:
            return found
        return iso_time(found, Clock(int(hour), int(minute), int(second or 0), zone=zone), timezone)
    text = _CJK_EVENING.sub("下午", _CJK_MORNING.sub("上午", _CJK_GAP.sub("", text)))
    text, clock = _take_clock(text, locale)
    found = _read_date(text.strip(" ,"), locale)
    if clock and len(found) < len("2024-03-05"):
        raise UnclearValueError("a time with no day")
    return iso_time(found, clock, timezone) if clock else found


@cache
def _clocks(locale: str) -> list[re.Pattern[str]]:
    half = date_names(locale).halves.pattern
    forms = (
        r"(?<![\d:+])(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d)(?:\.\d+)?)?(?![\d:])",
        r"(?<!\d)(?P<h>\d\d?)(?: ?h ?(?=\d)|[時时点시] ?)"
        r"(?:(?P<m>\d\d?)(?:[分분]| ?min)?)?(?: ?(?P<s>\d\d?)(?:[秒초]| ?s))?(?!\d)",
        r"(?<= )(?P<h>\d\d?)\.(?P<m>\d\d)(?:\.(?P<s>\d\d))?(?![\d.])",
        rf"(?<= )(?P<h>\d\d?)(?P<m>)(?P<s>)(?= ?(?:{half}|uhr))",
    )
    after = rf"(?: ?(?P<half>{half})| ?(?:uhr|uur|hrs?|h)\b)?(?: ?\(?(?P<zone>{ZONE})\)?(?: \([a-z ]+\))?)?"
    return [re.compile(rf"(?:(?P<early>{half}) ?)?{form}{after}") for form in forms]


def _take_clock(text: str, locale: str) -> tuple[str, Clock | None]:
    """The text without its time of day, and that time."""
    for pattern in _clocks(locale):
        match = pattern.search(text)
        # Only a colon makes a time by itself: `2024. 3.05` is a date.
        if match and (":" in match[0] or re.search(r"\d{4}(?!\. ?$)", text[: match.start()])):
            name = match["half"] or match["early"]
            half = date_names(locale).halves.number(name) if name else None
            clock = Clock(int(match["h"]), int(match["m"] or 0), int(match["s"] or 0), half, match["zone"])
            return f"{text[: match.start()].rstrip(' -–|@')} {text[match.end() :].lstrip(' -–|')}", clock
    return text, None


@cache
def _name_pattern(locale: str, kind: str) -> re.Pattern[str]:
    return re.compile(getattr(date_names(locale), kind).pattern)


def _take_name(text: str, locale: str, kind: str) -> tuple[str, int | None]:
    """The text without a name of this kind, and the name's number."""
    matches = list(_name_pattern(locale, kind).finditer(text))
    if not matches:
        return text, None
    # In Spanish `mar, 5 nov 2024` the first `mar` is Tuesday, so the month is the last name.
    match = matches[-1]
    number = getattr(date_names(locale), kind).number(match[0])
    return f"{text[: match.start()]} {text[match.end() :]}", number


def _read_date(text: str, locale: str) -> str:
    if code := _MONTH_CODE.fullmatch(text):
        return iso_period(gregorian(int(code[1]), locale), int(code[2]))
    rest, quarter = _take_name(_CJK_DAY.sub(" ", _GLUED_QUARTER.sub(r"\1 ", text)), locale, "quarters")
    rest, month = _take_name(rest, locale, "months")
    rest, weekday = _take_name(rest, locale, "weekdays")
    figures = _figures(rest, locale)
    years = [figure for figure in figures if len(figure) == 4]
    others = [int(figure) for figure in figures if len(figure) <= 2]
    if not years and len(others) == len(figures):
        raise UnclearValueError("no year of four digits; for one of two, set `format` with %y")
    count = len(others) + (month is not None)
    if len(years) != 1 or len(others) != len(figures) - 1 or count > (0 if quarter else 2):
        raise UnclearValueError("not one date")
    year = gregorian(int(years[0]), locale)
    if count == 2:
        if month and _DAY_OUT_OF_PLACE.search(rest):
            raise UnclearValueError("not one date")
        month, day = (month, others[0]) if month else _month_and_day(others, figures, rest, locale)
        return iso_day(year, month, day, weekday)
    if weekday is not None or not 1000 <= year < 2400:
        raise UnclearValueError("not one date")
    if others:
        _check_month(text, year, others[0], locale)
    return iso_period(year, others[0] if others else month, quarter)


def _figures(text: str, locale: str) -> list[str]:
    tokens = _TOKEN.findall(text)
    figures = [token for token in tokens if token.isdecimal()]
    if not figures:
        raise UnclearValueError("no date in the text")
    for token in tokens:
        if token in ("–", "—", "~", "to"):
            raise UnclearValueError("a range, not one date")
        if not token.isdecimal() and token not in date_names(locale).fillers:
            raise UnclearValueError(f'"{token}" is no part of a date in locale {locale}')
    if (text.startswith("-") and len(figures) == 1) or (text.endswith("-") and len(figures) == 1):
        raise UnclearValueError("a range, not one date")
    return figures


def _check_month(text: str, year: int, month: int, locale: str) -> None:
    """Refuse a year with one more figure, unless that is plainly a month."""
    if re.fullmatch(r"\d{4} ?[-/] ?\d\d", text) and month == (year + 1) % 100 and (month > 12 or "/" in text):
        raise UnclearValueError("may be a span of two years")
    year_first = date_names(locale).order[0] == "y"
    if not re.fullmatch(r"\d\d?(?:[-/]|\. ?)\d{4}\D*|\d{4}(?:[-/]\d|\.\d(?=\d))\d?", text) and not (
        year_first and re.fullmatch(r"\d{4}\. ?\d\d?\.?", text)
    ):
        raise UnclearValueError("not one date")


def _month_and_day(others: list[int], figures: list[str], text: str, locale: str) -> tuple[int, int]:
    first, second = others
    order = date_names(locale).order
    gaps = [gap.strip() for gap in re.findall(r"(?<=\d)\D+(?=\d)", text)]
    if (gaps[0] != gaps[1] and gaps not in (["/", ""], ["/", "-"], [".", ""])) or len(figures[1]) == 4:
        raise UnclearValueError("not one date")
    if len(figures[0]) == 4:
        if order == "ydm" and first != second and max(others) <= 12:
            raise UnclearValueError("day and month may be either way round; set `format`")
        return (second, first) if order == "ydm" and first > 12 else (first, second)
    # A locale that starts with the year has no rule for a date that ends with it, and month-first locales
    # use no points: such a site more likely has another locale than its site file says.
    unruled = order[0] == "y" or (order == "mdy" and re.search(r"\d\.", text))
    if unruled and first != second and max(others) <= 12:
        raise UnclearValueError(f"day and month may be either way round in locale {locale}; set `format`")
    month, day = sorted(others) if order[0] == "y" else others if order == "mdy" else others[::-1]
    if month > 12:
        raise UnclearValueError(f"there is no month {month}; check `locale`, now {locale}, or set `format`")
    return month, day
