"""Tables as candidates for a page's main data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from qda_crawler.draft.layout import ASIDE, SCORED_ROWS, Candidate, Column, Layout
from qda_crawler.draft.markup import exact, in_frame, literal, matches, names, scoped, spaced
from qda_crawler.draft.phrases import escape
from qda_crawler.errors import PageError
from qda_crawler.extract.grid import read_grid
from qda_crawler.extract.headers import has_values, texts
from qda_crawler.extract.links import hrefs
from qda_crawler.extract.select import Document, is_element
from qda_crawler.extract.tables import Table, TableRow, read_table
from qda_crawler.extract.text import visible_text

#: Of the groups of tables on a page, so many of the largest are looked at.
MAX_CANDIDATES = 12
#: Finding a row's section takes longer the more rows are above it, in a crawl too.
MAX_DIVIDED_ROWS = 2000
_HEADING = "./preceding::*[self::h1 or self::h2 or self::h3 or self::h4 or self::h5][1]"
_BANNER = "./preceding-sibling::tr[count(*) = 1][1]"
_NAMED = '[*[2]][normalize-space(translate(*[1], "\xa0", " "))]'
_ABOVE = f"(self::tr{_NAMED} | preceding-sibling::tr{_NAMED}[1])[last()]/*[1]"


@dataclass(frozen=True)
class TableLayout(Layout):
    keyword: ClassVar[str] = "table"
    headers: tuple[str, ...]
    _read: dict[Any, Table | None] = field(default_factory=dict, compare=False)

    def nodes(self, document: Document) -> list[Any]:
        return [row.element for table in self._tables(document) for row in table.rows]

    def columns(self, documents: Sequence[Document]) -> list[Column]:
        tables = [table for document in documents for table in self._tables(document)]
        rows = [row for table in tables for row in table.rows]
        columns = _filled_down(documents[0], _columns(tables[0], rows), rows)
        return _section(documents[0], rows, len(tables) > len(documents)) + columns

    def declared_key(self, document: Document) -> list[str]:
        return matches(document, document.root, "th[data-is-pk='1']::attr(data-column)")  # As Datasette marks it.

    def _tables(self, document: Document) -> list[Table]:
        elements = matches(document, document.root, self.selector) if document.kind != "json" else []
        for element in elements:
            if element not in self._read:
                self._read[element] = _read(element, [header for header in self.headers if header])
        found = (self._read[element] for element in elements)
        return [table for table in found if table and tuple(table.headers) == self.headers]


def find_tables(document: Document) -> tuple[list[Candidate], set[Any]]:
    """The candidates, and the tables that have a header. Tables with the same header are one listing."""
    groups: dict[Any, dict[Any, Table]] = {}
    for element in document.root.iter("table"):
        if not _holds_layout(element) and (table := _with_header(element)) and table.rows:
            alike = (*table.headers, in_frame(element)) if any(table.headers) else element
            groups.setdefault(alike, {})[element] = table
    largest = sorted(groups.values(), key=lambda group: -sum(len(t.rows) * len(t.headers) for t in group.values()))
    headed = {element for group in largest for element, table in group.items() if any(table.headers)}
    return [found for group in largest[:MAX_CANDIDATES] for found in _candidate(document, group)], headed


def _candidate(document: Document, group: dict[Any, Table]) -> Iterator[Candidate]:
    element, table = next(iter(group.items()))
    rows = [row for part in group.values() for row in part.rows]
    headed = any(table.headers)
    if (headed or len(rows) > 1) and element.get("role") not in ("presentation", "none"):
        layout = TableLayout(_selector(document, list(group), table), tuple(table.headers))
        factor = ASIDE if in_frame(element) else 2 if headed else 0.8
        yield Candidate.rated(layout, _columns(table, rows[:SCORED_ROWS]), len(rows), factor)


def _read(element: Any, wanted: Sequence[str] = ()) -> Table | None:
    try:
        return read_table(element, wanted)
    except PageError:
        return None


def _holds_layout(element: Any) -> bool:
    """Whether a table is mostly a frame around another one."""
    inner = max((len(table.xpath("string()")) for table in element.iterdescendants("table")), default=0)
    return bool(inner) and inner > len(element.xpath("string()")) / 3 and element.find("thead") is None


def _with_header(element: Any) -> Table | None:
    """A header that is written like data is known by having no figures, above rows that have."""
    table = _read(element)
    if table is None or any(table.headers):
        return table
    lines = [line for line in read_grid(element)[:SCORED_ROWS] if not line.is_banner]
    first = next((index for index, line in enumerate(lines) if has_values(line)), 0)
    for line in lines[:first]:
        shown = [text for text in texts(line) if text]
        if len(shown) >= max(2, len(line.cells) - 1):
            return _read(element, shown)
    return table


def _selector(document: Document, elements: list[Any], table: Table) -> str:
    own = names(elements[0])
    cells = [cell for line in read_grid(elements[0])[:5] for cell in line.own if visible_text(cell) in table.headers]
    by_header = [
        f"//{cell.tag!s}[normalize-space()={literal(spaced(cell))}]/ancestor::table[1]"
        for cell in cells[:6]
        if spaced(cell).isprintable() and spaced(cell)
    ]
    # A bare `table` would also match one that a later page, or a later version of the site, puts beside it.
    if found := exact(document, [*scoped(elements[0], own[:-1]), *scoped(elements[0], own[-1:]), *by_header], elements):
        return found
    members = set(elements)
    places = [place for place, other in enumerate(document.root.iter("table"), 1) if other in members]
    return " | ".join(f"(//table)[{place}]" for place in places[:100])


def _columns(table: Table, rows: Sequence[TableRow]) -> list[Column]:
    columns: list[Column] = []
    link: list[Column] = []
    for index in table.distinct(range(len(table.headers))):
        header = table.headers[index]
        source: dict[str, Any] = {"column": header if header and table.find(header) == [index] else index + 1}
        cells = [[""] if row.cells[index] is None else [row.cells[index]] for row in rows]
        if header and all(_repeats_header(cell, header) for [cell] in cells):
            source["regex"] = rf"^{escape(header)}:?\s*(.*)"
        links = [set(hrefs(found)) if found != [""] else set() for found in cells]
        linked = all(len(found) == 1 and not min(found).startswith(("#", "javascript:", "mailto:")) for found in links)
        column = Column.read(header, source, cells, 0.5 if linked else 1)
        if header or len(set(filter(None, column.texts))) > linked:
            columns.append(column)
        if linked and not link and len(set().union(*links)) > 1:
            link = [Column.read("url", {"column": source["column"], "type": "url"}, cells)]
    return columns + link


def _repeats_header(cell: Any, header: str) -> bool:
    """As the cells of a responsive table do, for a phone that shows no header."""
    if not is_element(cell) or not len(cell) or not is_element(cell[0]):
        return False
    return visible_text(cell[0]).rstrip(":") == header and visible_text(cell).startswith(header)


def _filled_down(document: Document, columns: list[Column], rows: Sequence[TableRow]) -> list[Column]:
    """A first column that names each group once, above blank cells, where the second column's names come again."""
    first, second = (column.texts for column in columns[:2]) if len(columns) > 2 else ([], [])
    gaps = first.count(None)
    if not (len(rows) / 3 < gaps < len(rows) <= MAX_DIVIDED_ROWS and all(second) and len(set(second)) < len(rows)):
        return columns
    filled = Column.read(columns[0].label, {"select": _ABOVE}, [matches(document, r.element, _ABOVE) for r in rows])
    agrees = all(ours and theirs in (None, ours) for ours, theirs in zip(filled.texts, first, strict=True))
    return (
        [filled, *columns[1:]] if agrees and len(set(zip(filled.texts, second, strict=True))) == len(rows) else columns
    )


def _section(document: Document, rows: Sequence[TableRow], split: bool) -> list[Column]:
    """The caption, heading or spanning row above each row, where the listing is divided by those."""
    if len(rows) > MAX_DIVIDED_ROWS:
        return []
    divided = not split and any(map(_follows_banner, rows[1:]))
    for selector in ["./ancestor::table[1]/caption", _HEADING] * split + [_BANNER] * divided:
        column = Column.read("section", {"select": selector}, [matches(document, r.element, selector) for r in rows])
        if all(column.texts) and len(set(column.texts)) > 1:
            return [column]
    return []


def _follows_banner(row: TableRow) -> bool:
    previous = row.element.getprevious()
    return previous is not None and len(previous) == 1 < len(row.cells) and bool(visible_text(previous))
