"""Finds tables as candidates for a page's main data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from qda_crawler.draft.layout import PERIPHERAL_FACTOR, SCORED_ROWS, Candidate, Layout, SampledColumn
from qda_crawler.draft.markup import (
    first_exact_selector,
    in_boilerplate,
    matches,
    normalized_text,
    scoped_selectors,
    simple_selectors,
    xpath_literal,
)
from qda_crawler.draft.number_phrases import escape
from qda_crawler.errors import PageError
from qda_crawler.extract.grid import read_grid
from qda_crawler.extract.headers import column_texts, has_values
from qda_crawler.extract.links import hrefs
from qda_crawler.extract.select import Document, is_element
from qda_crawler.extract.tables import HtmlTable, TableRow, read_table
from qda_crawler.extract.text import visible_text

#: At most this many groups of tables are rated, the largest first.
MAX_CANDIDATES = 12
#: Sections and filled-down names are drafted only up to this many rows. Finding them takes longer the more rows are
#: above, and a crawl would be slow too.
MAX_GROUPED_ROWS = 2000
_HEADING = "./preceding::*[self::h1 or self::h2 or self::h3 or self::h4 or self::h5][1]"
_SECTION_ROW = "./preceding-sibling::tr[count(*) = 1][1]"
_HAS_GROUP_NAME = '[*[2]][normalize-space(translate(*[1], "\xa0", " "))]'
_GROUP_NAME_CELL = f"(self::tr{_HAS_GROUP_NAME} | preceding-sibling::tr{_HAS_GROUP_NAME}[1])[last()]/*[1]"


@dataclass(frozen=True)
class TableLayout(Layout):
    option_name: ClassVar[str] = "table"
    headers: tuple[str, ...]
    _read: dict[Any, HtmlTable | None] = field(default_factory=dict, compare=False)

    def nodes(self, document: Document) -> list[Any]:
        return [row.element for table in self._tables(document) for row in table.rows]

    def columns(self, documents: Sequence[Document]) -> list[SampledColumn]:
        tables = [table for document in documents for table in self._tables(document)]
        rows = [row for table in tables for row in table.rows]
        columns = _filled_down(documents[0], _columns(tables[0], rows), rows)
        return _section_column(documents[0], rows, len(tables) > len(documents)) + columns

    def declared_key(self, document: Document) -> list[str]:
        # This is how Datasette marks its primary key.
        return matches(document, document.root, "th[data-is-pk='1']::attr(data-column)")

    def _tables(self, document: Document) -> list[HtmlTable]:
        elements = matches(document, document.root, self.selector) if document.kind != "json" else []
        for element in elements:
            if element not in self._read:
                self._read[element] = _read(element, [header for header in self.headers if header])
        found = (self._read[element] for element in elements)
        return [table for table in found if table and tuple(table.headers) == self.headers]


def find_tables(document: Document) -> tuple[list[Candidate], set[Any]]:
    """Return the candidates, and the table elements that have a header. Tables with the same header are one listing."""
    groups: dict[Any, dict[Any, HtmlTable]] = {}
    for element in document.root.iter("table"):
        if not _is_layout_table(element) and (table := _read_with_header(element)) and table.rows:
            group_key = (*table.headers, in_boilerplate(element)) if any(table.headers) else element
            groups.setdefault(group_key, {})[element] = table
    largest = sorted(groups.values(), key=lambda group: -sum(len(t.rows) * len(t.headers) for t in group.values()))
    headed = {element for group in largest for element, table in group.items() if any(table.headers)}
    return [found for group in largest[:MAX_CANDIDATES] for found in _candidate(document, group)], headed


def _candidate(document: Document, group: dict[Any, HtmlTable]) -> Iterator[Candidate]:
    element, table = next(iter(group.items()))
    rows = [row for part in group.values() for row in part.rows]
    headed = any(table.headers)
    if (headed or len(rows) > 1) and element.get("role") not in ("presentation", "none"):
        layout = TableLayout(_selector(document, list(group), table), tuple(table.headers))
        factor = PERIPHERAL_FACTOR if in_boilerplate(element) else 2 if headed else 0.8
        yield Candidate.scored(layout, _columns(table, rows[:SCORED_ROWS]), len(rows), factor)


def _read(element: Any, wanted: Sequence[str] = ()) -> HtmlTable | None:
    try:
        return read_table(element, wanted)
    except PageError:
        return None


def _is_layout_table(element: Any) -> bool:
    """Return True if the table mainly serves to lay out another table inside it."""
    inner = max((len(table.xpath("string()")) for table in element.iterdescendants("table")), default=0)
    return bool(inner) and inner > len(element.xpath("string()")) / 3 and element.find("thead") is None


def _read_with_header(element: Any) -> HtmlTable | None:
    """Read a table, and detect a header that is written in ordinary cells.

    Such a header is recognised by having no numbers, above rows that have some.
    """
    table = _read(element)
    if table is None or any(table.headers):
        return table
    lines = [line for line in read_grid(element)[:SCORED_ROWS] if not line.is_banner]
    first = next((index for index, line in enumerate(lines) if has_values(line)), 0)
    for line in lines[:first]:
        header_texts = [text for text in column_texts(line) if text]
        if len(header_texts) >= max(2, len(line.cells) - 1):
            return _read(element, header_texts)
    return table


def _selector(document: Document, elements: list[Any], table: HtmlTable) -> str:
    own = simple_selectors(elements[0])
    cells = [
        cell for line in read_grid(elements[0])[:5] for cell in line.own_cells if visible_text(cell) in table.headers
    ]
    by_header = [
        f"//{cell.tag!s}[normalize-space()={xpath_literal(normalized_text(cell))}]/ancestor::table[1]"
        for cell in cells[:6]
        if normalized_text(cell).isprintable() and normalized_text(cell)
    ]
    # Named selectors come first, because a bare `table` would also match a table that a later page, or a later version
    # of the site, adds.
    if found := first_exact_selector(
        document,
        [*scoped_selectors(elements[0], own[:-1]), *scoped_selectors(elements[0], own[-1:]), *by_header],
        elements,
    ):
        return found
    members = set(elements)
    positions = [position for position, other in enumerate(document.root.iter("table"), 1) if other in members]
    return " | ".join(f"(//table)[{position}]" for position in positions[:100])


def _columns(table: HtmlTable, rows: Sequence[TableRow]) -> list[SampledColumn]:
    columns: list[SampledColumn] = []
    link: list[SampledColumn] = []
    for index in table.distinct(range(len(table.headers))):
        header = table.headers[index]
        source: dict[str, Any] = {"column": header if header and table.find(header) == [index] else index + 1}
        cells = [[""] if row.cells[index] is None else [row.cells[index]] for row in rows]
        if header and all(_repeats_header(cell, header) for [cell] in cells):
            source["regex"] = rf"^{escape(header)}:?\s*(.*)"
        links = [set(hrefs(found)) if found != [""] else set() for found in cells]
        linked = all(len(found) == 1 and not min(found).startswith(("#", "javascript:", "mailto:")) for found in links)
        column = SampledColumn.read(header, source, cells, 0.5 if linked else 1)
        # A column without a header needs one value, or two different ones if its cells are links.
        if header or len(set(filter(None, column.texts))) >= (2 if linked else 1):
            columns.append(column)
        if linked and not link and len(set().union(*links)) > 1:
            link = [SampledColumn.read("url", {"column": source["column"], "type": "url"}, cells)]
    return columns + link


def _repeats_header(cell: Any, header: str) -> bool:
    """Return True if the cell starts with its header, which a responsive table shows on phones."""
    if not is_element(cell) or not len(cell) or not is_element(cell[0]):
        return False
    return visible_text(cell[0]).rstrip(":") == header and visible_text(cell).startswith(header)


def _filled_down(document: Document, columns: list[SampledColumn], rows: Sequence[TableRow]) -> list[SampledColumn]:
    """Fill down a first column that names each group once, above blank cells.

    This is done only if the names in the second column repeat, and the two columns together are unique.
    """
    first, second = (column.texts for column in columns[:2]) if len(columns) > 2 else ([], [])
    gaps = first.count(None)
    if not (len(rows) / 3 < gaps < len(rows) <= MAX_GROUPED_ROWS and all(second) and len(set(second)) < len(rows)):
        return columns
    filled = SampledColumn.read(
        columns[0].label, {"select": _GROUP_NAME_CELL}, [matches(document, r.element, _GROUP_NAME_CELL) for r in rows]
    )
    agrees = all(
        filled_text and cell_text in (None, filled_text)
        for filled_text, cell_text in zip(filled.texts, first, strict=True)
    )
    return (
        [filled, *columns[1:]] if agrees and len(set(zip(filled.texts, second, strict=True))) == len(rows) else columns
    )


def _section_column(document: Document, rows: Sequence[TableRow], several_tables: bool) -> list[SampledColumn]:
    """Return a column with the caption, heading or spanning row above each row, if those divide the listing."""
    if len(rows) > MAX_GROUPED_ROWS:
        return []
    selectors = []
    if several_tables:
        selectors = ["./ancestor::table[1]/caption", _HEADING]
    elif any(map(_follows_banner, rows[1:])):
        selectors = [_SECTION_ROW]
    for selector in selectors:
        column = SampledColumn.read(
            "section", {"select": selector}, [matches(document, r.element, selector) for r in rows]
        )
        if all(column.texts) and len(set(column.texts)) > 1:
            return [column]
    return []


def _follows_banner(row: TableRow) -> bool:
    previous = row.element.getprevious()
    return previous is not None and len(previous) == 1 < len(row.cells) and bool(visible_text(previous))
