"""A table's cells laid out in rows and columns, as a browser lays them out."""

import re
from collections import deque
from dataclasses import dataclass
from itertools import groupby, islice

from lxml.html import HtmlElement

from qda_crawler.errors import PageError
from qda_crawler.extract.text import is_hidden

MAX_CELLS = 5_000_000
MAX_COLUMNS = 20_000
# HTML's own limits.
_MAX_COLSPAN = 1000
_MAX_ROWSPAN = 65534

_PARTS = ("tr", "td", "th", "table")
_GROUPS = ("thead", "tbody", "tfoot", "table")
_HIDING = frozenset(("hidden", "style", "class"))
_SPAN = re.compile(r"\s*\+?0*([0-9]{1,9})")


@dataclass(slots=True)
class Line:
    """One row of the grid. `own` are the cells that start in it; `cells` has an entry for each column.

    A banner is one cell that spans several columns, with nothing beside it.
    """

    element: HtmlElement
    group: HtmlElement
    own: list[HtmlElement]
    cells: list[HtmlElement | None]
    has_spans: bool = False
    hides: bool = False
    is_banner: bool = False


def read_grid(table: HtmlElement) -> list[Line]:
    """The visible rows, all of one width, those of `thead` first and those of `tfoot` last."""
    lines = _lines(table)
    written = [line.own for line in lines]
    hides_cells = False
    for line in lines:
        if line.hides and len(shown := [c for c in line.own if not is_hidden(c)]) < len(line.own):
            line.own, hides_cells = shown, True
    width = _lay_out(lines)
    if hides_cells and (short := _count_short(lines, width)):
        # A style sheet may hide the rest of a column, and dropping a part of it would shift the others.
        whole = [Line(ln.element, ln.group, own, [], ln.has_spans) for ln, own in zip(lines, written, strict=True)]
        if _count_short(whole, whole_width := _lay_out(whole)) < short:
            lines, width = whole, whole_width
    _check_size(width * len(lines), width)
    for line in lines:
        if len(line.cells) != width:
            line.cells = line.cells[:width] + [None] * (width - len(line.cells))
    return sorted(lines, key=lambda line: {"thead": 0, "tfoot": 2}.get(str(line.group.tag), 1))


def _lines(table: HtmlElement) -> list[Line]:
    """Rows and cells in the order of the source, which holds however unclosed tags have nested them."""
    lines: list[Line] = []
    line = None
    parts = table.iterdescendants(*_PARTS)
    for count, part in enumerate(parts):
        tag = part.tag
        if tag == "table":
            deque(islice(parts, sum(1 for _ in part.iterdescendants(*_PARTS))), maxlen=0)
        elif tag == "tr":
            _check_size(count - len(lines))
            lines.append(line := Line(part, _group(part), [], []))
        else:
            parent = part.getparent()
            if line is None or (parent is not line.element and parent is not None and parent.tag in _GROUPS):
                lines.append(line := Line(part if parent is None else parent, _group(part), [], []))
            line.own.append(part)
            if names := part.keys():
                line.has_spans = line.has_spans or "colspan" in names or "rowspan" in names
                line.hides = line.hides or is_hidden(part)
    # A hidden `thead` still names the columns, and a hidden table was asked for by its selector.
    groups = {line.group for line in lines}
    hidden = {group for group in groups if group is not table and group.tag != "thead" and is_hidden(group)}
    return [
        line
        for line in lines
        if line.group not in hidden
        and (_HIDING.isdisjoint(line.element.keys()) or line.element is line.group or not is_hidden(line.element))
    ]


def _group(part: HtmlElement) -> HtmlElement:
    group = part
    while group.tag not in _GROUPS and (parent := group.getparent()) is not None:
        group = parent
    return group


def _lay_out(lines: list[Line]) -> int:
    """Fill in each line's cells. The width ends with the last column in which a cell starts."""
    width = area = 0
    for _, run in groupby(lines, key=lambda line: line.group):
        group = list(run)
        hanging: dict[int, tuple[HtmlElement, int]] = {}
        for index, line in enumerate(group):
            if hanging or line.has_spans:
                width = max(width, _place(line, index, hanging))
                hanging = {column: held for column, held in hanging.items() if held[1] > index}
            else:
                line.cells = list(line.own)
                width = max(width, len(line.own))
            area += len(line.cells)
            # What hangs down is certain to be filled in, so a refusal need not wait for it.
            _check_size(area + sum(min(last, len(group) - 1) - index for _, last in hanging.values()))
    return width


def _place(line: Line, index: int, hanging: dict[int, tuple[HtmlElement, int]]) -> int:
    """Put a line's cells around those that hang down into it, and return the columns needed to start all."""
    above = dict(hanging)
    cells: list[HtmlElement | None] = []
    needed, alone = 0, len(line.own) == 1 and not above
    for cell in line.own:
        while len(cells) in above:
            cells.append(above[len(cells)][0])
        needed = len(cells) + 1
        colspan, rowspan = cell.get("colspan"), cell.get("rowspan")
        if colspan is None and rowspan is None:
            cells.append(cell)
            continue
        length, height = _span(colspan, _MAX_COLSPAN) or 1, _span(rowspan, _MAX_ROWSPAN)
        # Titles and notes often span far more columns than there are, and are never read by column.
        cells += [cell] * (min(length, 2) if alone and height == 1 else length)
        if height != 1:
            last = index + height - 1 if height else MAX_CELLS
            hanging.update(dict.fromkeys(range(needed - 1, len(cells)), (cell, last)))
        _check_size(0, len(cells))
    line.is_banner = alone and len(cells) > 1
    if above:
        cells += [above[c][0] if c in above else None for c in range(len(cells), max(above) + 1)]
    line.cells = cells
    return needed


def _span(value: str | None, limit: int) -> int:
    match = _SPAN.match(value or "")
    return min(int(match[1]), limit) if match else 1


def _count_short(lines: list[Line], width: int) -> int:
    return sum(len(line.cells) < width for line in lines)


def _check_size(cells: int, columns: int = 0) -> None:
    if cells > MAX_CELLS or columns > MAX_COLUMNS:
        limit = f"{MAX_CELLS:,} cells" if cells > MAX_CELLS else f"{MAX_COLUMNS:,} columns"
        raise PageError(f"the table has over {limit}, spans filled in; ask the site for smaller pages, or use `rows`")
