"""Numbers that stand in a card's text after words: `Rating 4.5`, or `Alder: 12 m`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qda_crawler.draft.layout import Column
from qda_crawler.draft.names import is_identifier, is_name

_WORDS_THEN_FIGURE = re.compile(r"([^\W\d_][^\d$€£¥+−-]{0,30}?):? ([-+−]?[$€£¥]?\d.*)")
_NAME_AND_FIGURE = (r"^(.+?)(?::| [-–—=]) \W{0,2}\d", r"(?::| [-–—=]) (\W{0,2}\d.*)$")


def escape(text: str) -> str:
    return re.escape(text).replace("\\ ", " ")


def without_lead(column: Column, found: Sequence[Sequence[Any]]) -> Column:
    """The figure alone, where the same words lead every text. `Zone 3` is a name, and stays one."""
    if "regex" in column.source or is_name(column.label) or is_identifier(column.label):
        return column
    parts = [_WORDS_THEN_FIGURE.fullmatch(text) for text in column.texts if text]
    leads, figures = ({part and part[group] for part in parts} for group in (1, 2))
    if len(leads) != 1 or not (lead := leads.pop()):
        return column
    if all(str(figure).isdecimal() for figure in figures) and len(figures) < max(2, len(parts) / 2):
        return column
    source = column.source | {"regex": f"^{escape(lead)}:? (.*)"}
    return Column.read(lead, source, found, column.weight)


def name_and_figure(cards: Sequence[Any]) -> list[Column]:
    """Two columns from cards that are one line each, with a colon or dash between a name and its number."""
    columns = [
        Column.read("", {"select": ".", "regex": regex}, [[card] for card in cards]) for regex in _NAME_AND_FIGURE
    ]
    names, figures = columns
    fits = all(names.texts) and figures.is_numeric and len(set(names.texts)) > len(cards) * 0.8
    return [replace(column, weight=0.7) for column in columns] if fits else []
