"""What tables, cards and JSON lists have in common: rows to count, and columns of sampled values."""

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
#: The factor for a candidate outside the page's content.
ASIDE = 0.05
_FIGURE = re.compile(r"(?:[A-Z]{1,3} ?)?\W{0,3}\d[\d\W]*(?:\S{1,12}(?: \S{1,12})?)?")


@dataclass(frozen=True)
class Column:
    """A field to be. The lists have an entry for each sampled row, None where it has no value."""

    label: str
    #: The keys of the site file that find it.
    source: dict[str, Any]
    texts: list[str | None]
    #: What a number or date field is given: texts without raised marks, and JSON numbers as they are.
    figures: list[Any]
    #: How much its values count when candidates are compared.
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
        """By its looks, before the locale is known."""
        shown = [text for text in self.texts[:SCORED_ROWS] if text]
        return not self.is_link and sum(bool(_FIGURE.fullmatch(text[:60])) for text in shown) > len(shown) * 0.6

    def only(self, rows: Sequence[int]) -> Self:
        return replace(self, texts=[self.texts[row] for row in rows], figures=[self.figures[row] for row in rows])


def _value(raw: Any, pattern: re.Pattern[str] | None) -> Any:
    if isinstance(raw, dict | list):
        return None
    if pattern and isinstance(raw, str):
        raw = match[1].strip() if (match := pattern.search(raw)) else ""
    return None if isinstance(raw, str) and is_null(raw) else raw


@dataclass(frozen=True)
class Layout(ABC):
    """Where a page keeps its rows."""

    #: The key of the site file that takes `selector`.
    keyword: ClassVar[str] = "rows"
    selector: str

    @abstractmethod
    def nodes(self, document: Document) -> list[Any]:
        """An element or JSON value for each row. None on a page that is built in another way."""

    @abstractmethod
    def columns(self, documents: Sequence[Document]) -> list[Column]:
        """The values of all the pages' rows."""

    def marks(self, document: Document) -> list[str]:
        """A text for each row, to tell one page from another."""
        return [
            visible_text(node) + "".join(node.xpath("(.//a/@href)[1]")).partition("?")[0]
            if is_element(node)
            else repr(node)
            for node in self.nodes(document)
        ]

    def declared_key(self, document: Document) -> list[str]:
        """The labels of the columns that the page itself calls its key."""
        return []


@dataclass(frozen=True)
class Candidate:
    layout: Layout
    score: float
    #: It has one column, as a menu has.
    thin: bool
    #: It is a small thing beside the page's content, or running text.
    aside: bool
    has_numbers: bool

    @classmethod
    def rated(cls, layout: Layout, columns: Sequence[Column], rows: int, factor: float) -> Self:
        """`columns` are those of the first rows. Different values count, and numbers most."""
        score, named = 0.0, False
        shown = [column for column in columns if not column.is_link and any(column.texts)]
        for column in shown:
            values = [text for text in column.texts if text]
            prose = sum(map(len, values)) > 120 * len(values)
            worth = 3 if column.is_numeric else 0.3 if prose else 1
            score += worth * column.weight * len(set(values)) * rows / len(column.texts)
            named |= len(set(values)) == len(column.texts)
        thin = len(shown) < 2
        score *= factor * rows**0.1 * (1 if named else 0.7) * (0.2 if thin else 1)
        return cls(layout, score, thin, factor <= ASIDE and rows < 10, any(column.is_numeric for column in shown))
