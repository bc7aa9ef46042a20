"""Defines what tables, cards and JSON lists have in common: rows, and columns of sampled values."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from qda_crawler.extract.fields import CellReader
from qda_crawler.extract.select import Document, is_element
from qda_crawler.extract.text import is_null, visible_text
from qda_crawler.items import compact_json
from qda_crawler.sitefile.schema import Field

#: Candidates for the main data are compared on this many rows.
SCORED_ROWS = 40
#: The score of a candidate outside the page's main content is multiplied by this factor.
PERIPHERAL_FACTOR = 0.05
_NUMBER_LIKE = re.compile(r"(?:[A-Z]{1,3} ?)?\W{0,3}\d[\d\W]*(?:\S{1,12}(?: \S{1,12})?)?")


@dataclass(frozen=True)
class SampledColumn:
    """A column that may become a field. Its lists have an item for each sampled row, None if it has no value."""

    label: str
    #: The site file options that select the column.
    source: dict[str, Any]
    texts: list[str | None]
    #: The values as a number or date field receives them: texts without superscripts, and JSON numbers unchanged.
    raw_values: list[Any]
    #: How much the column's values count when candidates are compared.
    weight: float = 1

    @classmethod
    def read(cls, label: str, source: dict[str, Any], matches: Sequence[Sequence[Any]], weight: float = 1) -> Self:
        if not all(matches):
            source = source | {"optional": True}
        pattern = re.compile(source["regex"]) if "regex" in source else None

        def values(kind: str) -> list[Any]:
            reader = CellReader(Field.model_construct(type=source.get("type", kind)), "en_US", "UTC")
            return [_value(reader.raw(found[0]), pattern) if found else None for found in matches]

        texts = [value if value is None or isinstance(value, str) else compact_json(value) for value in values("text")]
        return cls(label, source, texts, values("number"), weight)

    @property
    def is_link(self) -> bool:
        return self.source.get("type") == "url"

    @property
    def is_numeric(self) -> bool:
        """Return True if most values look like numbers. This is a guess that does not need the locale."""
        filled = [text for text in self.texts[:SCORED_ROWS] if text]
        return not self.is_link and sum(bool(_NUMBER_LIKE.fullmatch(text[:60])) for text in filled) > len(filled) * 0.6

    def select_rows(self, rows: Sequence[int]) -> Self:
        return replace(self, texts=[self.texts[row] for row in rows], raw_values=[self.raw_values[row] for row in rows])


def _value(raw: Any, pattern: re.Pattern[str] | None) -> Any:
    if isinstance(raw, dict | list):
        return None
    if pattern and isinstance(raw, str):
        raw = match[1].strip() if (match := pattern.search(raw)) else ""
    return None if isinstance(raw, str) and is_null(raw) else raw


@dataclass(frozen=True)
class Layout(ABC):
    """Describes where the rows are on a page."""

    #: The name of the site file option that takes `selector`.
    option_name: ClassVar[str] = "rows"
    selector: str

    @abstractmethod
    def nodes(self, document: Document) -> list[Any]:
        """Return an element or JSON value for each row, or an empty list if the page has another layout."""

    @abstractmethod
    def columns(self, documents: Sequence[Document]) -> list[SampledColumn]:
        """Return the columns, with the values of the rows of all the documents."""

    def row_texts(self, document: Document) -> list[str]:
        """Return a text for each row, which is used to compare the rows of two pages."""
        return [
            visible_text(node) + "".join(node.xpath("(.//a/@href)[1]")).partition("?")[0]
            if is_element(node)
            else repr(node)
            for node in self.nodes(document)
        ]

    def declared_key(self, document: Document) -> list[str]:
        """Return the labels of the columns that the page itself declares as its key."""
        return []


@dataclass(frozen=True)
class Candidate:
    layout: Layout
    score: float
    #: True if the candidate has fewer than two columns, like a menu.
    is_single_column: bool
    #: True if the candidate is a small element beside the page's main content, or is running text.
    is_peripheral: bool
    has_numbers: bool

    @classmethod
    def scored(cls, layout: Layout, columns: Sequence[SampledColumn], rows: int, factor: float) -> Self:
        """Score a layout by the `columns` of its first rows. Distinct values add to the score, and numbers add most."""
        score, has_unique_column = 0.0, False
        filled = [column for column in columns if not column.is_link and any(column.texts)]
        for column in filled:
            values = [text for text in column.texts if text]
            prose = sum(map(len, values)) > 120 * len(values)
            value_score = 3 if column.is_numeric else 0.3 if prose else 1
            score += value_score * column.weight * len(set(values)) * rows / len(column.texts)
            has_unique_column |= len(set(values)) == len(column.texts)
        is_single_column = len(filled) < 2
        score *= factor * rows**0.1 * (1 if has_unique_column else 0.7) * (0.2 if is_single_column else 1)
        return cls(
            layout,
            score,
            is_single_column,
            factor <= PERIPHERAL_FACTOR and rows < 10,
            any(column.is_numeric for column in filled),
        )
