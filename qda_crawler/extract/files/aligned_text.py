"""Finds the rows and columns of a PDF table that has no lines, from where its words stand."""

import re
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from pdfplumber.page import Page
from pdfplumber.utils.clustering import cluster_objects

from qda_crawler.extract.files.cells import Banner, FileRow, is_value
from qda_crawler.extract.text import collapse

_FIXED_WIDTH_FONT = re.compile("courier|mono|consol", re.IGNORECASE)
#: The widest gap between two words of one cell, as a share of the font's size.
_SPACE, _FIXED_WIDTH_SPACE = 0.45, 0.65


@dataclass
class _Span:
    """A part of the page's width: that of a cell's text, or of a column."""

    left: float
    right: float
    text: str = ""

    def overlap(self, other: "_Span") -> float:
        """It is negative for spans that are apart."""
        return min(self.right, other.right) - max(self.left, other.left)


@dataclass
class _Line:
    bottom: float
    cells: list[_Span]

    @property
    def has_values(self) -> bool:
        return len(self.cells) > 1 and any(is_value(cell.text) for cell in self.cells)


def aligned_rows(page: Page) -> list[FileRow]:
    lines = _without_footer(_lines(page), page.bbox[3])
    data = [index for index, line in enumerate(lines) if line.has_values]
    if not data:
        return []
    columns = _columns(lines)
    pitch = median([b.bottom - a.bottom for a, b in pairwise(lines[data[0] : data[-1] + 1])] or [0])
    rows: list[FileRow] = []
    for index, line in enumerate(lines):
        row, gap = _place(line, columns), line.bottom - lines[index - 1].bottom
        is_inside = data[0] <= index <= data[-1] or (index > data[-1] and gap < 1.2 * pitch)
        if len(line.cells) == 1 and not is_inside and (index > data[-1] or row[0]):
            row = [Banner(line.cells[0].text), *[""] * (len(columns) - 1)]
        elif index > data[0] and gap < 0.85 * pitch and not line.has_values:
            # It is nearer than the next row would be, so it holds the second line of a long text.
            rows[-1] = [f"{above} {cell}".strip() for above, cell in zip(rows[-1], row, strict=True)]
            continue
        elif index and pitch and gap > 1.8 * pitch:
            rows.append([""] * len(columns))
        rows.append(row)
    return rows


def _lines(page: Page) -> list[_Line]:
    words = [word for word in page.extract_words(return_chars=True, x_tolerance_ratio=0.15) if word["upright"]]
    lines = []
    for group in cluster_objects(words, "bottom", 3):
        cells: list[_Span] = []
        for word in sorted(group, key=lambda word: word["x0"]):
            space = _FIXED_WIDTH_SPACE if _FIXED_WIDTH_FONT.search(word["chars"][0]["fontname"]) else _SPACE
            # Accounts set the currency sign at the left edge of the amount's cell.
            if cells and (word["x0"] - cells[-1].right < space * word["height"] or cells[-1].text == "$"):
                cells[-1] = _Span(cells[-1].left, word["x1"], f"{cells[-1].text} {word['text']}")
            else:
                cells.append(_Span(word["x0"], word["x1"], word["text"]))
        lines.append(_Line(group[0]["bottom"], cells))
    return lines


def _without_footer(lines: list[_Line], page_bottom: float) -> list[_Line]:
    """A footer stands apart at the foot of the page, and may hold a date and a page number."""
    if len(lines) < 3:
        return lines
    gaps = [b.bottom - a.bottom for a, b in pairwise(lines)]
    return lines[:-1] if lines[-1].bottom > 0.9 * page_bottom and gaps[-1] > 1.5 * median(gaps[:-1]) else lines


def _columns(lines: list[_Line]) -> list[_Span]:
    """The fullest lines with values say where the columns are. A header adds those that are empty on this page."""
    data = sorted((line for line in lines if line.has_values), key=lambda line: -len(line.cells))
    columns: list[_Span] = []
    for line in data:
        touched = [[column for column in columns if column.overlap(cell) > 0] for cell in line.cells]
        ids = [id(column) for found in touched for column in found]
        # A cell across two columns, or two cells in one, shows a title or a note.
        if any(len(found) > 1 for found in touched) or len(set(ids)) < len(ids):
            continue
        if len(line.cells) == len(columns):
            touched = [[column] for column in columns] if len(ids) < len(columns) else touched
        for cell, found in zip(line.cells, touched, strict=True):
            if not found:
                columns.append(_Span(cell.left, cell.right))
            elif found[0].overlap(cell) > 0:
                found[0].left, found[0].right = min(found[0].left, cell.left), max(found[0].right, cell.right)
        columns.sort(key=lambda column: column.left)
    header = max((line.cells for line in lines if not line.has_values), key=len, default=[])
    apart = [cell for cell in header if all(column.overlap(cell) <= 0 for column in columns)]
    if len(header) == len(columns) + len(apart):
        columns += [_Span(cell.left, cell.right) for cell in apart]
    return sorted(columns, key=lambda column: column.left)


def _place(line: _Line, columns: list[_Span]) -> FileRow:
    """A header may be aligned to the left above numbers that are aligned to the right, so a full line goes in order."""
    if len(line.cells) == len(columns):
        return [collapse(cell.text) for cell in line.cells]
    texts = [""] * len(columns)
    for cell in line.cells:
        touched = [index for index, column in enumerate(columns) if column.overlap(cell) > 0]
        index = touched[0] if touched else max(range(len(columns)), key=lambda index: columns[index].overlap(cell))
        texts[index] += f" {cell.text}"
    return [*map(collapse, texts)]
