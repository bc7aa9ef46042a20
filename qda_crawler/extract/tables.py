"""An HTML table as named columns and data rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lxml.html import HtmlElement

from qda_crawler.errors import PageError
from qda_crawler.extract.grid import Line, read_grid
from qda_crawler.extract.headers import (
    Label,
    Wanted,
    find_columns,
    find_header,
    fold_loosely,
    has_values,
    is_heading,
    labels,
    texts,
)
from qda_crawler.extract.marks import without_marks
from qda_crawler.extract.text import visible_text


@dataclass(frozen=True, slots=True)
class TableRow:
    """A data row: its `tr`, and a cell for each column, with spans filled in and None where it is short."""

    element: HtmlElement
    cells: list[HtmlElement | None]


@dataclass(frozen=True)
class Table:
    """`headers` has an entry for each column, empty where it has no name; `labels` has each one's parts."""

    headers: list[str]
    rows: list[TableRow]
    labels: list[Label]

    def find(self, name: str) -> list[int]:
        """The indexes of the columns that a site file's `column` names. More than one is ambiguous."""
        return self.distinct(find_columns(self.labels, name))

    def distinct(self, columns: Sequence[int]) -> list[int]:
        """These columns without those that add nothing to their neighbour under the same header."""
        kept: list[int] = []
        for column in columns:
            if not kept or self.labels[kept[-1]] != self.labels[column]:
                kept.append(column)
            elif not self._covers(kept[-1], column):
                if self._covers(column, kept[-1]):
                    kept.pop()
                kept.append(column)
        return kept

    def _covers(self, column: int, other: int) -> bool:
        """Whether the other column holds only the same cells, or none."""
        return all((cell := row.cells[other]) is None or cell is row.cells[column] for row in self.rows)


def read_table(element: HtmlElement, wanted: Wanted = ()) -> Table:
    """Read a table, or the one table inside an element. Raises PageError.

    `wanted` are the names, and the compiled `columns` patterns, that the caller will look for. They find a
    header that is written like data.
    """
    lines = read_grid(_table_in(element))
    header, body = find_header(lines, wanted)
    columns: list[Label] = labels(header) if header or not lines else [() for _ in lines[0].cells]
    rows = [TableRow(line.element, line.cells) for line in _data_lines(lines[body:], header)]
    return Table(_headers(columns), rows, columns)


def _table_in(element: HtmlElement) -> HtmlElement:
    if element.tag in ("table", "tbody", "thead"):
        return element
    table = element.find(".//table")
    if table is None:
        raise PageError(f"`table` selects a <{element.tag!s}> with no table in it; select a <table>, or use `rows`")
    if len(element.findall(".//table")) > 1 + len(table.findall(".//table")):
        raise PageError(f"`table` selects a <{element.tag!s}> with several tables in it; select one of them")
    return table


def _headers(columns: list[Label]) -> list[str]:
    """Each column's name. Footnote marks stay only where they are all that tells two columns apart."""
    plain = {label: " / ".join(filter(None, map(without_marks, label))) for label in columns}
    uses = Counter(plain.values())
    return [plain[label] if uses[plain[label]] == 1 else " / ".join(label) for label in columns]


def _data_lines(lines: list[Line], header: list[Line]) -> Iterator[Line]:
    names = [[*map(fold_loosely, texts(line))] for line in header]
    # One cell tells nearly every data row from a repeated header, so the others are not read.
    openings = {visible_text(line.own[0])[:2].casefold() for line in header}
    changed: Line | None = None
    for line in lines:
        if not line.own or line.is_banner:
            continue
        first = visible_text(line.own[0])
        spans = len(line.cells) > 1 and line.cells[0] is line.cells[1]
        if not first or spans or line.own[-1].tag == "th" or first[:2].casefold() in openings:
            kind = _kind(line, names)
            if kind == "other header":
                changed = line
            if kind != "data":
                continue
        if changed is not None:
            shown = ", ".join(f'"{text}"' for text in dict.fromkeys(texts(changed)))
            raise PageError(f"the table's header changes partway down, to {shown}; select one part of it with `rows`")
        yield line


def _kind(line: Line, names: list[list[str]]) -> str:
    """Whether a line is "data", "other header", or "filler": empty, a note, a section or the header again."""
    if line.own[-1].tag == "td" and (last := visible_text(line.own[-1])):
        key = fold_loosely(last)
        if line.own[-1] is line.cells[-1] and len(line.own) > 1 and all(key != row[-1] for row in names):
            return "data"
    filled = [cell for cell in line.own if visible_text(cell)]
    if not filled:
        return "data" if any(cell.find(".//a[@href]") is not None for cell in line.own) else "filler"
    shown = [*map(fold_loosely, texts(line))]
    if shown in names:
        return "filler"
    if len(filled) == 1 and len(line.cells) > 2 and line.cells.count(filled[0]) >= len(line.cells) - 1:
        return "filler" if set(line.cells) <= {*line.own, None} else "data"
    return _heading_kind(line, shown, names) if is_heading(line) else "data"


def _heading_kind(line: Line, shown: list[str], names: list[list[str]]) -> str:
    if len(shown) == 1:
        return "data"
    if any(all(new in ("", old) for new, old in zip(shown[1:], row[1:], strict=True)) for row in names):
        return "filler"
    if any(shown[0] == row[0] != "" or sorted(shown) == sorted(row) for row in names):
        return "other header"
    if has_values(line):
        return "data"
    if not shown[0] and names and not names[-1][0]:
        return "other header"
    return "filler" if set(line.cells) <= {line.own[0], None} else "data"
