"""Reads the tables of a PDF. It runs in a process of its own: see `isolation`."""

import io
from collections.abc import Iterator
from itertools import groupby

import pdfplumber
from pdfminer.pdfdocument import PDFEncryptionError
from pdfplumber.page import Page
from pdfplumber.table import Table
from pdfplumber.utils.exceptions import PdfminerException

from qda_crawler.errors import PageError
from qda_crawler.extract.files.aligned_text import aligned_rows
from qda_crawler.extract.files.cells import Banner, FileGrid, FileRow, filled, is_value
from qda_crawler.extract.files.header_rows import guess_header
from qda_crawler.extract.text import collapse
from qda_crawler.wording import plural

MAX_PAGES = 1000


def read(body: bytes, ranges: list[tuple[int, int | None]] | None, max_rows: int | None) -> list[FileGrid]:
    # The parser would read the pages that are left of a cut file, and not say that others are missing.
    if b"%%EOF" not in body.rstrip(b"\0")[-4096:]:
        raise PageError("the PDF is damaged or cut short (it has no end mark); run again later")
    try:
        pages = _choose(pdfplumber.open(io.BytesIO(body)).pages, ranges)
    except PdfminerException as error:
        if isinstance(error.args[0], PDFEncryptionError):
            raise PageError("the PDF is encrypted; ask the site for one without a password") from None
        raise
    tables: list[tuple[int, list[FileRow]]] = []
    scans, last_pages = [], {}
    for page in pages:
        if page.images and not page.chars:
            scans.append(page.page_number)
        for rows in _tables(page):
            if not (tables and _continue(tables[-1][1], rows)):
                tables.append((page.page_number, rows))
            last_pages[len(tables)] = page.page_number
        page.close()
        if max_rows and sum(len(rows) for _, rows in tables) >= max_rows:
            break
    # A picture before the first table is a cover. One after it may hold more of the table.
    if scans and (not tables or scans[-1] > tables[0][0]):
        way_out = "leave it out with file.pages" if tables else "ask the site for a PDF with text, or a CSV file"
        raise PageError(f"page {scans[-1]} of the PDF is a scan, a picture with no text; {way_out}")
    if not tables:
        raise PageError("the PDF has no table on the pages that were read; check the address and file.pages")
    return [
        FileGrid(rows[:max_rows], page=first, last_page=last)
        for (first, rows), last in zip(tables, last_pages.values(), strict=True)
    ]


def _choose(pages: list[Page], ranges: list[tuple[int, int | None]] | None) -> list[Page]:
    if ranges:
        if (highest := max(last or first for first, last in ranges)) > len(pages):
            raise PageError(f"file.pages: the PDF has no page {highest}; it has {plural(len(pages), 'page')}")
        pages = [page for n, page in enumerate(pages, 1) if any(first <= n <= (last or n) for first, last in ranges)]
    if len(pages) > MAX_PAGES:
        raise PageError(f"the PDF has more than the limit of {MAX_PAGES:,} pages; choose some with file.pages")
    return pages


def _tables(page: Page) -> Iterator[list[FileRow]]:
    """Yield the tables whose lines mark every cell, and then the table that the rest of the text forms."""
    rest = page
    for table in page.find_tables():
        if rows := _ruled_rows(table):
            yield rows
            rest = rest.outside_bbox(table.bbox, strict=False)
    rows = aligned_rows(rest)
    value_rows = sum(len(filled(row)) > 1 and any(map(is_value, row)) for row in rows)
    # Beside a table with lines, a page's own header and footer are no second table.
    if value_rows > (0 if rest is page else 2):
        yield rows


def _ruled_rows(table: Table) -> list[FileRow]:
    """Return no rows if the lines mark only groups of cells, or only every other row."""
    texts = table.extract()
    if len(texts[0]) < 2 or not any(is_value(text or "") for row in texts for text in row):
        return []
    for row in texts:
        parts = [text.splitlines() for text in row if text]
        has_stacked_values = any(len(lines) > 1 and all(map(is_value, lines)) for lines in parts)
        if has_stacked_values or (None in row and any(sum(map(is_value, lines[0].split())) > 2 for lines in parts)):
            return []
    left, top, right, bottom = table.bbox
    height = (bottom - top) / len(texts)
    for strip in ((left, top - height, right, top), (left, bottom, right, bottom + height)):
        words = [word["text"] for word in table.page.within_bbox(strip, strict=False).extract_words()]
        if len(texts) == 1 and words:
            return []
    # The names of the rows may stand outside the lines.
    beside = table.page.within_bbox((table.page.bbox[0], top, left + 1, bottom), strict=False).extract_words()
    if left > table.page.bbox[0] and 0.8 * len(texts) <= len({round(word["top"]) for word in beside}) <= len(texts):
        return []
    rows: list[FileRow] = []
    for index, row in enumerate(texts):
        cells: FileRow = [collapse(text or "") for text in row]
        for column, text in enumerate(row):
            above = [line.cells[column] for line in table.rows[:index]] if text is None else []
            if any(cell and cell[3] > table.rows[index].bbox[1] + 1 for cell in above):
                cells[column] = rows[-1][column]
        if [is_missing for is_missing, _ in groupby(text is None for text in row)] == [False, True] and row[1] is None:
            cells[0] = Banner(cells[0]) if len(filled(cells)) == 1 else cells[0]
        rows.append(cells)
    return rows


def _continue(table: list[FileRow], rows: list[FileRow]) -> bool:
    """Add the rows to the table if they have its columns, and its header or none. Return True if they were added."""
    header = guess_header(rows)
    if len(rows[0]) != len(table[0]) or (any(header.labels) and header.labels != guess_header(table).labels):
        return False
    table += rows[header.end :]
    return True
