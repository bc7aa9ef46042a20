"""Extracts numbers that follow words in a card's text, as in `Rating 4.5` or `Alder: 12 m`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qda_crawler.draft.layout import SampledColumn
from qda_crawler.draft.names import is_identifier, is_name

_WORDS_THEN_NUMBER = re.compile(r"([^\W\d_][^\d$€£¥+−-]{0,30}?):? ([-+−]?[$€£¥]?\d.*)")
_NAME_AND_NUMBER = (r"^(.+?)(?::| [-–—=]) \W{0,2}\d", r"(?::| [-–—=]) (\W{0,2}\d.*)$")


def escape(text: str) -> str:
    return re.escape(text).replace("\\ ", " ")


def without_leading_words(column: SampledColumn, found: Sequence[Sequence[Any]]) -> SampledColumn:
    """Return a column with only the number, if every text starts with the same words.

    A name such as `Zone 3` is left as it is.
    """
    if "regex" in column.source or is_name(column.label) or is_identifier(column.label):
        return column
    parts = [_WORDS_THEN_NUMBER.fullmatch(text) for text in column.texts if text]
    prefixes, numbers = ({part and part[group] for part in parts} for group in (1, 2))
    if len(prefixes) != 1 or not (prefix := prefixes.pop()):
        return column
    if all(str(number).isdecimal() for number in numbers) and len(numbers) < max(2, len(parts) / 2):
        return column
    source = column.source | {"regex": f"^{escape(prefix)}:? (.*)"}
    return SampledColumn.read(prefix, source, found, column.weight)


def name_and_number_columns(cards: Sequence[Any]) -> list[SampledColumn]:
    """Return two columns for cards that are one line each, with a colon or dash between a name and a number."""
    columns = [
        SampledColumn.read("", {"select": ".", "regex": regex}, [[card] for card in cards])
        for regex in _NAME_AND_NUMBER
    ]
    names, numbers = columns
    fits = all(names.texts) and numbers.is_numeric and len(set(names.texts)) > len(cards) * 0.8
    return [replace(column, weight=0.7) for column in columns] if fits else []
