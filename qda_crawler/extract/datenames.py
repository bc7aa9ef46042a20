"""The words of a locale's dates, from Babel's data. English ones are understood in every locale."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from qda_crawler.extract.text import plain_characters, words

if TYPE_CHECKING:
    from babel import Locale

# A letter of a script that puts spaces between its words.
_LETTER = "[a-zà-öø-ɏ\u0370-\u0587\u0620-\u064a\u1e00-\u1eff]"
_BOUNDARY = rf"(?!(?<={_LETTER}){_LETTER}|(?<=\d)\d)"

_FILLERS = words(
    "of the on at t st nd rd th er re e ème º ª ° o a las ore ngày năm de del den am um le à às "
    "г года году го р r 年 份 号 號 년 พ ศ"
)
_ROMAN = ("i", "ii", "iii", "iv")
_ORDINALS = ("first", "second", "third", "fourth")
_MORE_MONTHS = {"sept": 9, "mrz": 3, "jän": 1, "jänner": 1, "setiembre": 9}
_MORE_WEEKDAYS = {"tues": 1, "weds": 2, "thur": 3, "thurs": 3}
_UNACCENTED = str.maketrans("àáâãäçèéêëìíîïñòóôõöùúûüıάέήίόύώΐ", "aaaaaceeeeiiiinooooouuuuiαεηιουωι", "\u0307")


@dataclass(frozen=True)
class Names:
    """Names with their numbers, and a regular expression that matches any of them."""

    numbers: dict[str, int]
    pattern: str

    def number(self, name: str) -> int:
        return self.numbers[name.removesuffix(".")]


@dataclass(frozen=True)
class DateNames:
    months: Names
    weekdays: Names
    quarters: Names
    halves: Names  # of the day: 0 before noon, 12 after
    fillers: frozenset[str]
    order: str  # of a date in figures, such as "dmy"


def fold(text: str) -> str:
    """A text as it is compared with names: sites write months in capitals, and capitals without accents."""
    return text.casefold().translate(_UNACCENTED)


@cache
def date_names(locale: str) -> DateNames:
    from babel import Locale

    own, english = Locale.parse(locale), Locale.parse("en")
    both = (english, own)
    months = [*_MORE_MONTHS.items(), *_listed(both, "months")]
    months += [(f"{month}{word}", month) for month in range(1, 13) for word in "月월"]
    months += [(re.sub(r"\b(?=\d(?!\d))", "0", name), month) for name, month in months]
    fields = re.findall("[yMd]", re.sub("'[^']*'", "", own.date_formats["short"].pattern))
    return DateNames(
        months=_names([*_shortened(own), *months]),
        weekdays=_names([*_MORE_WEEKDAYS.items(), *_listed(both, "days")]),
        quarters=_names(_quarters(both)),
        halves=_names(_halves(both)),
        fillers=frozenset(map(fold, _FILLERS)) | frozenset(_literals(own)),
        order="".join(dict.fromkeys(fields)).lower(),
    )


def _names(pairs: Iterable[tuple[str, int]]) -> Names:
    numbers = {fold(plain_characters(name)).removesuffix("."): number for name, number in pairs}
    choices = (re.escape(name) for name in sorted(numbers, key=len, reverse=True) if not name.isdigit())
    return Names(numbers, rf"{_BOUNDARY}(?:{'|'.join(choices)}){_BOUNDARY}\.?")


def _listed(locales: Iterable["Locale"], kind: str) -> Iterator[tuple[str, int]]:
    for locale in locales:
        for context in ("stand-alone", "format"):
            for width in ("abbreviated", "wide"):
                yield from ((name, number) for number, name in getattr(locale, kind)[context][width].items())


def _shortened(locale: "Locale") -> Iterator[tuple[str, int]]:
    """The first three or four letters of a month, where no other month starts with them."""
    months = [(fold(name), number) for name, number in _listed([locale], "months")]
    for name, number in months:
        for short in (name[:3], name[:4]):
            if re.fullmatch(f"{_LETTER}+", name) and all(n == number for m, n in months if m.startswith(short)):
                yield short, number


def _quarters(locales: Iterable["Locale"]) -> Iterator[tuple[str, int]]:
    for name, number in _listed(locales, "quarters"):
        yield name, number
        # `1er trimestre` is also written `1 trimestre` and `I trimestre`, and `T1` also `1T`.
        if match := re.fullmatch(r"(?:\d\S{0,4}|[IV]+\.?) (\D+)", name):
            for figure in (str(number), _ROMAN[number - 1]):
                yield from ((f"{figure}{gap}{match[1]}", number) for gap in (" ", ". ", "e ", "ème ", "º ", "° "))
        elif re.fullmatch(r"\w\d", name):
            yield name[::-1], number
    for number, ordinal in enumerate(_ORDINALS, 1):
        forms = (
            "quarter {}",
            "qtr {}",
            "qtr{}",
            "q {}",
            "第{}季度",
            f"{'一二三四'[number - 1]}季度",
            "{}/4분기",
        )
        yield from ((form.format(number), number) for form in (*forms, f"{ordinal} quarter"))


def _halves(locales: Iterable["Locale"]) -> Iterator[tuple[str, int]]:
    yield from (("a.m", 0), ("p.m", 12))
    for locale in locales:
        for width in ("abbreviated", "wide"):
            periods = locale.day_periods["format"][width]
            yield from ((periods[half], hours) for half, hours in (("am", 0), ("pm", 12)) if half in periods)


def _literals(locale: "Locale") -> Iterator[str]:
    """The words that the locale's own patterns put between the parts of a date."""
    patterns = [pattern.pattern for pattern in locale.date_formats.values()]
    patterns += map(str, locale.datetime_formats.values())
    skeletons = locale.datetime_skeletons
    patterns += [skeletons[key].pattern for key in ("yMMM", "yMMMM", "yQQQ", "yQQQQ") if key in skeletons]
    for pattern in patterns:
        literal = re.sub("'([^']*)'|[a-zA-Z]+", lambda match: f" {match[1] or ''} ", pattern)
        yield from re.findall(r"[^\d\s.,/(){}'-]+", fold(plain_characters(literal)))
    if any("G" in pattern for pattern in patterns):
        yield from re.findall(r"[^\s.]+", fold(locale.eras["abbreviated"][1]))
