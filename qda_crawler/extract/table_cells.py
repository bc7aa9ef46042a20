"""Turns a column of a table's cells into matches. Most need nothing but their text, and so become a plain `str`."""

from collections.abc import Sequence
from typing import Any

from qda_crawler.extract.fields import CellReader, on_one_line
from qda_crawler.extract.matches import Match
from qda_crawler.extract.select import is_element
from qda_crawler.extract.signs import may_show_sign
from qda_crawler.extract.text import are_collapsed, visible_text
from qda_crawler.joined_texts import JoinedTexts

_LANGUAGE_ATTRIBUTES = frozenset(("lang", "xml:lang"))


def cell_matches(cells: Sequence[Any], reader: CellReader) -> Sequence[Match]:
    """The cells are those of an HTML table or of a file. A missing one is None."""
    if set(map(type, cells)) == {str} and (joined := JoinedTexts.of(cells)) and are_collapsed(joined.lines):
        return joined
    matches = [_match(cell, reader) for cell in cells]
    return (set(map(type, matches)) == {str} and JoinedTexts.of(matches)) or matches


def _match(cell: Any, reader: CellReader) -> Match:
    if type(cell) is str:
        return on_one_line(cell)
    if cell is None:
        return ""
    if reader.uses_context and is_element(cell) and not _has_telling_markup(cell):
        text = visible_text(cell)
        # The closing bracket may be in the next cell.
        if not text.startswith("(") or ")" in text:
            return text
    return reader.raw(cell)


def _has_telling_markup(cell: Any) -> bool:
    return len(cell) > 0 or not _LANGUAGE_ATTRIBUTES.isdisjoint(cell.keys()) or may_show_sign(cell)
