"""A column's type, with the format, unit and null texts that it needs, and a note where that is a guess."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from qda_crawler.draft import names
from qda_crawler.draft.layout import Column
from qda_crawler.draft.locales import Notation, date, number
from qda_crawler.extract.datenames import date_names
from qda_crawler.extract.text import is_no_value
from qda_crawler.wording import quoted

#: A crawl is partial where more of a field's cells than this are rejects.
TOLERATED = 0.05
_MAX_NULL_TEXTS = 4
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", ", %H:%M", ", %H:%M:%S", ", %I:%M %p")
_ZONELESS_TIME = re.compile(r"\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m| Uhr)?$", re.IGNORECASE)
_COUNT = re.compile(r"[\d.,]+ ([^\W\d]{3,})")
_UNCLEAR_MEASURE = re.compile(r"[▲▼↑↓].*\d.*|[^\w]*\d[\d,]*[.,]\d+%? [\W\d]*\d[\W\d]*")


@dataclass(frozen=True)
class Typed:
    #: The keys of the site file, `type` among them unless it is text.
    keys: dict[str, Any] = field(default_factory=dict)
    note: str | None = None
    #: The note is about two ways of reading the values, which more pages may settle.
    in_doubt: bool = False
    #: Every sampled text gives a value, as a key's must.
    whole: bool = True
    #: It is text only because too many of its numbers are unclear.
    measures: bool = False

    @property
    def type(self) -> str:
        return str(self.keys.get("type", "text"))

    def as_text(self) -> "Typed":
        return Typed(note=f"Text, since it is in the key, and a row would be lost where it holds no {self.type}.")


def infer(column: Column, notation: Notation, *, leading: bool = False) -> Typed:
    """`leading` says that it is the first column."""
    if column.is_link:
        return Typed({"type": "url"})
    values = Counter(value for value in column.figures if value is not None and not is_no_value(str(value)))
    if not any(column.texts):
        return Typed(note='No sampled row has a value. If others hold numbers, add type = "number".')
    if not values or any(isinstance(value, bool) for value in column.figures):
        return Typed()
    texts = Counter({str(value): count for value, count in values.items()})
    if all(re.match(r"https?://[^/\s]\S*$", text) for text in texts):
        return Typed({"type": "url"})
    typed = _as_date(column.label, texts, notation.locale, leading)
    typed = typed or _as_code(column.label, texts, leading) or _as_wrapped(column, texts, notation)
    typed = typed or _as_number(column.label, values, notation)
    if typed == Typed() and not leading and all(map(_UNCLEAR_MEASURE.fullmatch, texts)):
        return Typed(note=f"Text, since {quoted(list(texts)[:1])} is no clear number.", measures=True)
    if typed.type != "text" and values.total() < sum(value is not None for value in column.figures):
        return replace(typed, whole=False)
    return typed


def _misfits(texts: Counter[str], unread: list[str]) -> tuple[list[str], list[str]] | None:
    """The unread texts as words for no value, and as rejects. None where the column is not of this type."""
    markers = [text for text in unread if len(text) <= 25 and not any(map(str.isdigit, text))]
    nulls = markers if len(markers) <= _MAX_NULL_TEXTS else []
    rejects = [text for text in unread if text not in nulls]
    read = len(texts) - len(unread)
    if read < max(1, len(unread)) or sum(texts[text] for text in rejects) > texts.total() * TOLERATED:
        return None
    return nulls, rejects


def _typed(keys: dict[str, Any], misfits: tuple[list[str], list[str]], doubt: str | None) -> Typed:
    nulls, rejects = misfits
    notes = [doubt] if doubt else []
    notes += [f"{quoted(nulls)} is taken for no value."] * bool(nulls)
    notes += [f"{quoted(rejects, 3)} is no clear {keys['type']}, and will be a reject."] * bool(rejects)
    return Typed(keys | ({"null": nulls} if nulls else {}), " ".join(notes) or None, bool(doubt), not any(misfits))


def _as_code(label: str, texts: Counter[str], leading: bool) -> Typed | None:
    if padded := next((text for text in texts if re.fullmatch(r"0\d+(?:[-/ .]\d+)*|\d{19,}", text)), None):
        return Typed(note=f"Text, so that a code such as {padded} stays as it is.")
    named = names.is_identifier(label) or names.is_shared_code(label) or (leading and names.is_numbering(label))
    measured = all(re.fullmatch(r"[$€£][\d.,]+|[\d.,]+ ?[%€]", text) for text in texts)
    return Typed() if named and not measured else None


def _as_wrapped(column: Column, texts: Counter[str], notation: Notation) -> Typed | None:
    """A number that a regex must first take out of every text."""
    # It may stand in for a regex that only drops leading words.
    for keys in _wrappings(texts) if column.source.get("regex", " (.*)").endswith(" (.*)") else ():
        inner = {text: match[1] for text in texts if (match := re.match(keys["regex"], text))}
        if len(inner) > len(texts) / 2 and not any(re.search(r"\d", text) for text in texts if text not in inner):
            typed = _as_number(column.label, Counter(inner.get(text, text) for text in texts.elements()), notation)
            return replace(typed, keys=typed.keys | keys) if typed.type == "number" else None
    return None


def _wrappings(texts: Counter[str]) -> Iterator[dict[str, str]]:
    # Brackets with no sign in them are the accountant's minus.
    if any(re.match(r"\([-+−]", text) for text in texts):
        yield {"regex": r"\(([-+−]?[\d.,]+ ?%)\)$"}
    for top in (5, 10, 100):
        yield {"regex": rf"([\d.,]+) ?(?:/|out of) ?{top}(?: stars)?$"}
    # Else `1 review` and `2 reviews` would be in two units, and have no difference.
    nouns = sorted({match[1] for text in texts if (match := _COUNT.fullmatch(text))})
    if len(nouns) == 2 and nouns[1] == f"{nouns[0]}s":
        yield {"regex": rf"(\S*\d\S*) {nouns[1]}?$", "unit": nouns[1]}


def _as_number(label: str, values: Counter[Any], notation: Notation) -> Typed:
    texts = Counter({value: count for value, count in values.items() if isinstance(value, str)})
    if len(texts) > 20 and not any(re.search(r"\d", text) for text in list(texts)[:200]):
        return Typed()
    if texts and all(re.fullmatch(r"\(\d\d?\).*", text) for text in texts):  # References to notes, not debts.
        return Typed()
    read = {text: number(text, notation.locale) for text in texts}
    unread = [text for text, found in read.items() if found is None]
    units = Counter(found[1] for found in read.values() if found and found[1])
    # `12 High Street` and `3 Kings` read as numbers too, each with a unit of its own.
    if len(units) > 6 or (len(units) > 1 and units.total() < 2 * len(units) and max(map(len, units)) > 3):
        return Typed()
    misfits = _misfits(values, unread)
    if misfits is None:
        mostly = len(unread) <= len(values) / 2 and any(re.search(r"\d", text) for text in unread)
        return Typed(note=f"Text, since {quoted(unread, 3)} is no clear number.", measures=True) if mostly else Typed()
    unit = None if units else names.split_unit(label)[1]
    return _typed({"type": "number"} | ({"unit": unit} if unit else {}), misfits, _other_reading(read, notation))


def _other_reading(read: dict[str, Any], notation: Notation) -> str | None:
    for text, found in read.items() if notation.rival else ():
        if found and notation.rival and (other := number(text, notation.rival)) and other[0] != found[0]:
            return (
                f'Ambiguous: "{text}" is read as {found[0]}, but may mean {other[0]}. '
                f'If so, set locale = "{notation.rival}".'
            )
    return None


def _as_date(label: str, texts: Counter[str], locale: str, leading: bool) -> Typed | None:
    figures = [text for text in texts if re.search(r"\d", text)]
    if not figures or names.is_identifier(label) or names.is_shared_code(label):
        return None
    if all(text.isdecimal() for text in figures):
        formats = _digit_formats(label, figures, leading)
    elif sum(bool(_DAY_AND_MONTH.match(text)) for text in figures) > len(figures) / 2:
        formats = _ordered_formats(label, figures, locale)
    else:
        is_number = all(number(text, locale) for text in figures[:20])
        formats = [None] if names.is_period(label) or not is_number else []
    fitting = []
    for format in formats:
        if any(date(text, locale, format) for text in figures[:5]):
            unread = [text for text in texts if not date(text, locale, format)]
            if misfits := _misfits(texts, unread):
                fitting.append((len(unread), format, misfits))
    if not fitting:
        return None
    fewest, format, misfits = min(fitting, key=lambda fit: fit[0])
    rivals = [other for count, other, _ in fitting if count == fewest and other != format]
    keys = {"type": "date"} | ({"format": format} if format else {})
    typed = _typed(keys, misfits, _other_date(figures, locale, format, rivals))
    if not typed.note and _ZONELESS_TIME.search(figures[0]) and not re.search(r"[-+]\d\d:\d\d$", figures[0]):
        return Typed(keys, 'The times name no zone, and are read as UTC unless you set one: timezone = "Europe/Paris".')
    return typed


def _other_date(texts: list[str], locale: str, format: str | None, rivals: list[str | None]) -> str | None:
    for rival in rivals:
        for text in texts:
            ours, theirs = date(text, locale, format), date(text, locale, rival)
            if ours and theirs and ours != theirs:
                return f'Ambiguous: "{text}" is read as {ours}, but may mean {theirs}. If so, set format = "{rival}".'
    return None


def _digit_formats(label: str, texts: list[str], leading: bool) -> list[str | None]:
    """Bare digits are a date only under such a header, as a run of years, or as the milliseconds that lead a row."""
    lengths = {len(text) for text in texts}
    if lengths == {4}:
        years = sorted(map(int, texts))
        run = len(years) > 3 and years[-1] - years[0] == len(years) - 1 and years[0] >= 1800 and years[-1] <= 2100
        named = names.is_dated(label) and not names.split_unit(label)[1] and years[-1] <= 2100
        return [None] if run or (named and (years[0] >= 1500 or names.is_year(label))) else []
    formats: dict[int, str | None] = {6: "%Y%m", 8: None, 10: "unix", 13: "unix_ms"}
    length = max(lengths)
    plausible = all(text.startswith(("19", "20") if length < 10 else "1") for text in texts)
    dated = names.is_dated(label) or (leading and length == 13)
    return [formats[length]] if dated and lengths <= {length} & formats.keys() and plausible else []


def _ordered_formats(label: str, texts: list[str], locale: str) -> list[str | None]:
    """The formats with the day and with the month first, the locale's order in front."""
    match = next(filter(None, map(_DAY_AND_MONTH.match, texts)))
    gap, year = match[2], "%Y" if len(match[4]) == 4 else "%y"
    if year == "%y" and gap != "/" and not names.is_dated(label) and any(len(text) < 8 for text in texts):
        return []
    orders = [f"%d{gap}%m{gap}{year}", f"%m{gap}%d{gap}{year}"]
    if gap == ".":
        del orders[1]
    elif date_names(locale).order == "mdy":
        orders.reverse()
    formats: list[str | None] = [order + clock for order in orders for clock in _CLOCKS]
    if year == "%y":
        formats.append(f"%y{gap}%m{gap}%d" if gap == "-" else None)
    return formats if any(date(match.string, locale, format) for format in formats) and _uniform(texts) else [None]


def _uniform(texts: list[str]) -> bool:
    """Whether all have a time of day, or none has."""
    return len({text.count(":") for text in texts}) == 1
