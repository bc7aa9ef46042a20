"""Reads numbers and dates in their context: the markup around them, the rest of their column and the page's language.

Each rule writes what it learns on the `SourceText` objects, and `CellReader.convert` then applies it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from qda_crawler.errors import UnclearValueError
from qda_crawler.extract.dates import is_dotnet_date
from qda_crawler.extract.fields import MACHINE_LOCALE, CellReader, SourceText
from qda_crawler.extract.flags import mark_flags
from qda_crawler.extract.machine_formats import is_json_ld, mark_machine_formats
from qda_crawler.extract.numbers import try_parse_number
from qda_crawler.extract.repeated_times import mark_repeated_times
from qda_crawler.extract.select import Document
from qda_crawler.extract.signs import mark_signs
from qda_crawler.sitefile.scalars import declared_locale
from qda_crawler.sitefile.schema import Site

_EITHER_DECIMAL_MARK = re.compile(r"(?<![\d.,])\d{1,3}[.,]\d{3}(?![.,]?\d)")
_EITHER_DAY_ORDER = re.compile(r"(?<!\d)\d\d?[-/]\d\d?[-/]\d{4}")
_DIGITS_AROUND_MARK = re.compile(r"[\d.,]*\d[.,]\d[\d.,]*(?<![.,])")


def add_context(
    site: Site, document: Document, readers: Mapping[str, CellReader], rows: Sequence[Mapping[str, Sequence[Any]]]
) -> None:
    """Apply the rules to each number and date field. `rows` holds what each field matched in each row of the page."""
    for name, reader in readers.items():
        if not reader.uses_context:
            continue
        column = _readable_texts(reader, [raw for row in rows for raw in row.get(name, ())])
        if reader.field.type == "number":
            if reader.field.locale is None:
                mark_machine_formats(column, reader.locale, document)
            mark_flags(column, reader)
            mark_signs(column, reader)
        else:
            _mark_midnights(column, reader)
            for series in _series(name, site.key, rows) if reader.timezone != "UTC" else ():
                mark_repeated_times(_readable_texts(reader, series), reader)
        if "locale" not in site.model_fields_set and reader.field.locale is None and not is_json_ld(document):
            _check_language(column, reader, document)


def _mark_midnights(column: list[tuple[SourceText, str]], reader: CellReader) -> None:
    """Programs store a day as its midnight. Among other times of day, it is a time too."""
    stored = [(raw, text) for raw, text in column if raw.is_stored_date or is_dotnet_date(text)]
    with suppress(UnclearValueError):
        if any("T" in (text if raw.is_stored_date else reader.date(text, reader.locale) or "") for raw, text in stored):
            for raw, _ in stored:
                raw.has_time = True


def _readable_texts(reader: CellReader, raw_values: list[Any]) -> list[tuple[SourceText, str]]:
    """Pair each match with the part of it that is parsed. A match that several rows share is listed once."""
    texts = {id(raw): raw for raw in raw_values if isinstance(raw, SourceText)}.values()
    if not reader.edits_text:
        return list(zip(texts, texts, strict=True))
    column = []
    for raw in texts:
        with suppress(UnclearValueError):
            column.append((raw, reader.value_text(raw)))
    return column


def _series(name: str, key: Sequence[str], rows: Sequence[Mapping[str, Sequence[Any]]]) -> list[list[Any]]:
    """Split a key field's matches by the rest of the key, such as the station that a time belongs to."""
    others = [other for other in key if other != name] if name in key else []
    series: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        series[repr([row.get(other) for other in others])] += row.get(name, ())
    return list(series.values())


def _check_language(column: list[tuple[SourceText, str]], reader: CellReader, document: Document) -> None:
    """Reject the texts that mean something else in the page's language, unless another text rules that reading out."""
    is_number = reader.field.type == "number"
    pattern = _EITHER_DECIMAL_MARK if is_number else _EITHER_DAY_ORDER
    if not column or (language := document.language(column[0][0].element)).lower() in ("", "en", "en-us"):
        return
    column = [(raw, text) for raw, text in column if raw.locale is None]
    if not any(pattern.search(text) for _, text in column) or not (locale := declared_locale(language)):
        return
    if is_number and try_parse_number("1,5", locale) is None:
        return
    readings = [(raw, *_both_readings(text, reader, locale)) for raw, text in column]
    if any(own is not None and other is None for _, own, other in readings):
        return
    for raw, own, other in readings:
        if own is not None and own != other:
            raw.doubt = (
                f'the page\'s language is "{language}", so this may be {other} and not {own}; '
                f'set locale = "{locale}" if so, or else locale = "{reader.locale}"'
            )


def _both_readings(text: str, reader: CellReader, locale: str) -> tuple[object, object]:
    """Return the value in the default locale and in the page's. None stands for a text that the locale rejects."""
    readings: list[object] = [None, None]
    if reader.field.type == "date":
        for index, candidate in enumerate((reader.locale, locale)):
            with suppress(UnclearValueError):
                readings[index] = reader.date(text, candidate)
    elif digits := _DIGITS_AROUND_MARK.search(text):
        # Many sites group digits with dots even where their locale has spaces, so German stands for all of them.
        readings = [(try_parse_number(digits[0], candidate) or [None])[0] for candidate in (MACHINE_LOCALE, "de_DE")]
    return readings[0], readings[1]
