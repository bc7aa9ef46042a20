"""Which locale reads a listing's numbers and dates, and whether another would read them differently."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from babel.core import get_global

from qda_crawler.draft.layout import Column
from qda_crawler.draft.names import is_identifier, is_shared_code
from qda_crawler.errors import UnclearValueError
from qda_crawler.extract.dates import parse_date
from qda_crawler.extract.numbers import parse_number
from qda_crawler.sitefile.scalars import check_locale

#: One for each way of writing numbers, then those whose month names are most often met.
_USUAL = ("en_US", "de_DE", "fr_FR", "en_IN", "es_ES", "it_IT", "nl_NL", "pt_BR", "pl_PL", "sv_SE", "ru_RU")
_SAMPLED_VALUES = 300
_DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d{4}")


@dataclass(frozen=True)
class Notation:
    locale: str
    #: A locale with the other decimal mark that fits the numbers just as well.
    rival: str | None


def number(text: str, locale: str) -> tuple[int | float, str | None] | None:
    try:
        return parse_number(text, locale)
    except UnclearValueError:
        return None


def date(text: str, locale: str, format: str | None = None) -> str | None:
    try:
        return parse_date(text, locale, "UTC", format)
    except UnclearValueError:
        return None


def declared_locale(language: str) -> str | None:
    """The locale for a language tag such as `de` or `en-GB`."""
    tag = language.split(",")[0].strip().replace("-", "_")
    with suppress(ValueError):
        if likely := get_global("likely_subtags").get(tag.lower()):
            tag = f"{tag}_{likely.rpartition('_')[2]}"
        return check_locale(tag) if re.fullmatch(r"\w{2,12}", tag, re.ASCII) else None
    return None


def choose_locale(columns: Sequence[Column], declared: str | None) -> Notation:
    """The locale that reads most cells. The page's own language only settles a tie."""
    samples = [_telling(column) for column in columns]
    locales = list(dict.fromkeys(filter(None, (declared, *_USUAL))))
    numbers = {locale: _fit(samples, number, locale) for locale in locales[:5]}
    worded = [[text for text in texts if re.search(r"[^\W\dTZ]{3}", text) and len(text) < 50] for texts in samples]
    worded = [texts for texts in worded if texts and sum(bool(re.search(r"\d{4}", t)) for t in texts) > len(texts) / 2]
    if worded:
        numbers |= {locale: _fit(samples, number, locale) for locale in locales[5:]}
    dotted = any(_DOTTED_DATE.match(text) for texts in samples for text in texts)
    best = max(
        numbers,
        key=lambda locale: (
            numbers[locale] + _fit(worded, date, locale),
            locale == declared,
            dotted and locale == "de_DE",
        ),
    )
    rival = "de_DE" if number("1.5", best) else "en_US"
    return Notation(best, rival if numbers[rival] >= numbers[best] else None)


def _telling(column: Column) -> list[str]:
    """Some of a column's texts with digits. Those that are more than a whole number with groups come first."""
    if column.is_link or is_identifier(column.label) or is_shared_code(column.label):
        return []
    texts = {text: None for text in column.figures if isinstance(text, str) and re.search(r"\d", text)}
    return sorted(texts, key=lambda text: not re.search(r"[.,](?!\d{3}(?!\d))|[.,].*[.,]", text))[:_SAMPLED_VALUES]


def _fit(samples: Sequence[Sequence[str]], read: Callable[[str, str], Any], locale: str) -> int:
    """How many cells are read, in the columns of which most are."""
    counts = ((sum(read(text, locale) is not None for text in texts), len(texts)) for texts in samples)
    return sum(count for count, size in counts if count > size / 2)
