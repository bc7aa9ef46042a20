"""Finds the header of a file's grid. A file has no markup, so the names that are wanted and the cells decide."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from statistics import median_low

from qda_crawler.extract.files.cells import Banner, FileCell, FileRow, cell_text, filled, is_value
from qda_crawler.extract.headers import Label, WantedColumns, count_names_found
from qda_crawler.extract.text import is_no_value

#: The header is looked for in this many rows, which also show what kind of cells each column has.
SAMPLE_ROWS = 300
_MAX_HEADER_ROWS = 4
_PERIOD = re.compile(r"(?:1[89]|20)\d\d(?:\D.{0,8})?|\d\d?[-./](?:\w{1,3}[-./])?\d{4}")
_MARK = re.compile(r"\W*|\[\w\]|\(\w\)")


@dataclass(frozen=True)
class FileHeader:
    """`start` and `end` are the indexes of the header's first row and of the row below it."""

    start: int
    end: int
    labels: list[Label]
    #: The columns that hold mostly numbers or dates.
    value_columns: frozenset[int]


def is_word(cell: FileCell) -> bool:
    """Return True for a text that is neither a value nor a mark for a missing one."""
    return isinstance(cell, str) and not (is_value(cell) or _MARK.fullmatch(cell) or is_no_value(cell))


def is_period(text: str) -> bool:
    """Return True for a year, a month or a day, which may name a column."""
    return _PERIOD.fullmatch(text) is not None


def guess_header(rows: Sequence[FileRow]) -> FileHeader:
    return find_file_header(rows, ())


def find_file_header(rows: Sequence[FileRow], wanted: WantedColumns) -> FileHeader:
    """Return the first rows that have the most wanted names, or else those that look like a header."""
    top = _TopRows(rows[:SAMPLE_ROWS])
    guess = top.guess()
    best, best_score = guess, 0
    for last in top.rows_with_names(wanted):
        for first in range(last, max(last - _MAX_HEADER_ROWS, -1), -1):
            header = top.header(first, last + 1)
            if (score := count_names_found(header.labels, wanted)) > best_score:
                best, best_score = header, score
        if best_score == len(wanted):
            break
    # A note above the table may have some of the header's words.
    is_wider = sum(map(bool, guess.labels)) > sum(map(bool, best.labels))
    return guess if is_wider and count_names_found(guess.labels, wanted) >= best_score else best


class _TopRows:
    def __init__(self, rows: Sequence[FileRow]) -> None:
        self._width = max(map(len, rows), default=0)
        self._rows = [row + [""] * (self._width - len(row)) for row in rows]
        self._counts = [0 if any(isinstance(cell, Banner) for cell in row) else len(filled(row)) for row in rows]
        self._min_count = min(2, max(self._counts, default=0)) or 1
        full = [row for row, count in zip(self._rows, self._counts, strict=True) if count >= self._min_count]
        data = [row for row in full if any(map(is_value, row))]
        votes: Counter[int] = Counter()
        for row in data:
            votes.update({column: is_value(cell) - is_word(cell) for column, cell in enumerate(row)})
        self._value_columns = frozenset(column for column, count in votes.items() if count > 0)
        self._usual_count = median_low([len(filled(row)) for row in data] or [0])

    def rows_with_names(self, wanted: WantedColumns) -> Iterator[int]:
        """Yield the rows in which the last part of a wanted name stands."""
        ends = [name.rpartition(" / ")[2] if isinstance(name, str) else name for name in wanted]
        names = [*ends, *wanted]
        has_patterns = not all(isinstance(name, str) for name in wanted)
        return (
            index
            for index, row in enumerate(self._rows if wanted else ())
            if self._counts[index] >= self._min_count
            and (
                (has_patterns and self._is_heading(index))
                or count_names_found([(cell_text(cell),) for cell in filled(row)], names)
            )
        )

    def guess(self) -> FileHeader:
        """The header is the row with the most names above the first full row of data."""
        indexes = range(len(self._rows))
        first_data = next(filter(self._is_full_data, indexes), len(self._rows))
        # Of two such rows with a gap between them, the upper one belongs to the notes.
        blocks = list(accumulate(count < self._min_count and bool(self._value_columns) for count in self._counts))
        anchor = max(
            filter(self._is_heading, indexes[:first_data]),
            key=lambda index: (len(set(filled(self._rows[index]))), blocks[index], -index),
            default=None,
        )
        if anchor is None:
            return FileHeader(0, 0, [()] * self._width, self._value_columns)
        return self.header(anchor, anchor + 1)

    def header(self, start: int, end: int) -> FileHeader:
        """Return the header that has these rows, and those around them that are part of it."""
        while end < len(self._rows) and end - start < _MAX_HEADER_ROWS and self._continues(start, end):
            end += 1
        while start and end - start < _MAX_HEADER_ROWS and self._groups_columns(start - 1, end):
            start -= 1
        return FileHeader(start, end, self._labels(start, end), self._value_columns)

    def _values_of(self, index: int) -> FileRow:
        return filled([self._rows[index][column] for column in self._value_columns])

    def _is_full_data(self, index: int) -> bool:
        cells = self._values_of(index)
        is_full = self._counts[index] >= self._usual_count
        return is_full and any(map(is_value, cells)) and not any(map(is_word, cells)) and not self._has_periods(index)

    def _is_heading(self, index: int) -> bool:
        if self._counts[index] < self._min_count or cell_text(filled(self._rows[index])[0]).endswith(":"):
            return False
        return not self._value_columns or self._has_words(index) or self._has_periods(index)

    def _has_words(self, index: int) -> bool:
        cells = self._values_of(index)
        return bool(cells) and 2 * sum(map(is_word, cells)) >= len(cells)

    def _has_periods(self, index: int) -> bool:
        """Return True if years or dates name the columns: the row has only such values, and the next one does not."""
        rows = (self._rows[i] for i in range(index, len(self._rows)) if i == index or self._values_of(i))
        own, below = ([cell_text(cell) for cell in next(rows, []) if is_value(cell)] for _ in range(2))
        return len(set(own)) > 1 and all(map(is_period, own)) and not all(map(is_period, below))

    def _continues(self, start: int, index: int) -> bool:
        """Return True if a row holds the lower part of the header. Its first column is then blank, or merged."""
        first = next((column for column, label in enumerate(self._labels(start, index)) if label), 0)
        row, above = self._rows[index], self._rows[index - 1]
        if row[first] not in ("", above[first]) or any(cell != "" for cell in row[:first]) or not self._counts[index]:
            return False
        is_merged = row[first] != "" and is_word(row[first]) and not any(map(is_value, row))
        return is_merged or self._has_words(index) or self._has_periods(index)

    def _groups_columns(self, index: int, end: int) -> bool:
        """Return True if the row above a header tells its equal names apart, or names a column that has no name."""
        row, labels = self._rows[index], self._labels(index + 1, end)
        if not self._counts[index] or (self._counts[index] == 1 and row[0] != "") or self._is_full_data(index):
            return False
        names = [label for label in labels if label]
        if len(set(names)) < len(names):
            return True
        is_own = [not label or label[0] == cell_text(cell) for cell, label in zip(row, labels, strict=True) if cell]
        return self._counts[index] > 1 and any(is_own) and not cell_text(filled(row)[0]).endswith(":")

    def _labels(self, start: int, end: int) -> list[Label]:
        """A blank above a name belongs to the group on its left, since a merged cell has its text only once."""
        stacks = [[*map(cell_text, stack)] for stack in zip_longest(*self._rows[start:end], fillvalue="")]
        for column, stack in enumerate(stacks[1:], 1):
            left = stacks[column - 1]
            for level in range(len(stack) - 1):
                is_group = any(text not in ("", left[level]) for text in left[level + 1 :])
                if not stack[level] and any(stack[level + 1 :]) and is_group and stack[:level] == left[:level]:
                    stack[level] = left[level]
        return [tuple(dict.fromkeys(filter(None, stack))) for stack in stacks]
