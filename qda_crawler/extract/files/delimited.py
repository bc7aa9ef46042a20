"""Reads CSV and TSV files, one row at a time."""

import codecs
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, islice

from w3lib.encoding import http_content_type_encoding

from qda_crawler.errors import PageError
from qda_crawler.extract.files.cells import FileRow
from qda_crawler.extract.text import collapse

# A comma is also part of numbers and sentences, so it comes last and loses a tie.
_DELIMITERS = "\t;|,"
_SAMPLE_LINES = 300
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


class DelimitedRows:
    """The rows of a text. `encoding` overrides the charset of `content_type`, and a byte order mark overrides both."""

    def __init__(self, body: bytes, delimiter: str | None, encoding: str | None, content_type: str) -> None:
        self._body = body
        self._encoding: str = json.detect_encoding(body)
        if self._encoding == "utf-8":
            self._encoding = encoding or _charset(body, content_type)
        sample = list(islice(self._lines(), _SAMPLE_LINES))
        hint = _EXCEL_HINT.fullmatch(sample[0]) if sample else None
        #: Excel does not show the line that names the delimiter, so it does not count as a row.
        self._skipped_lines = 1 if hint else 0
        self.delimiter = delimiter or (hint[1] if hint else max(_DELIMITERS, key=lambda one: _score(sample, one)))

    def __iter__(self) -> Iterator[FileRow]:
        record: list[str] = []

        def lines() -> Iterator[str]:
            for line in islice(self._lines(), self._skipped_lines, None):
                record.append(line)
                yield line

        reader = csv.reader(lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        while True:
            try:
                row = next(reader, None)
            except csv.Error as error:
                row = self._read_leniently(record, reader.line_num + self._skipped_lines, error)
            if row is None:
                return
            is_plain = len(record) == 1 and record[0].isascii()
            record.clear()
            yield [*map(str.strip if is_plain else collapse, row)]

    def _read_leniently(self, record: list[str], last_line: int, error: csv.Error) -> list[str]:
        """Text after a closing quote does no harm. But a quote that stays open would hide the rows after it."""
        if len(record) == 1 and record[0].count('"') % 2 == 0:
            with suppress(csv.Error):
                return next(csv.reader(record, delimiter=self.delimiter, skipinitialspace=True))
        raise PageError(
            f"line {last_line - len(record) + 1} of the file is not valid CSV ({error}); "
            "a quote may be left open, or the file may be cut short"
        )

    def _lines(self) -> Iterator[str]:
        try:
            for line in io.TextIOWrapper(io.BytesIO(self._body), self._encoding, newline=""):
                # Old programs end a file with Ctrl-Z, and joined files have a byte order mark in the middle.
                yield line.strip("\x1a\ufeff").replace("\0", "")
        except UnicodeError:
            name = codecs.lookup(self._encoding).name
            raise PageError(f'the file is not in {name}; set its encoding, such as encoding = "cp1252"') from None


def _charset(body: bytes, content_type: str) -> str:
    """Scrapy would guess from the letters, and takes a short German file for a Chinese one."""
    try:
        body.decode()
    except UnicodeDecodeError:
        return http_content_type_encoding(content_type) or "cp1252"
    return "utf-8"


def _score(lines: Iterable[str], delimiter: str) -> tuple[int, int]:
    """Return the longest run of rows with the same number of cells, and how many rows have the commonest number."""
    widths: list[int] = []
    with suppress(csv.Error):
        widths.extend(map(len, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
    runs = [len(list(run)) for width, run in groupby(widths) if width > 1]
    return max(runs, default=0), max(Counter(width for width in widths if width > 1).values(), default=delimiter == ",")
