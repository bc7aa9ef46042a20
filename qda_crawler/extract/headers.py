"""Which rows of a grid are its header, and which columns a name means."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice

from qda_crawler.extract.grid import Line
from qda_crawler.extract.marks import without_marks
from qda_crawler.extract.text import is_null, visible_text

Wanted = Sequence[str | re.Pattern[str]]
Label = tuple[str, ...]

_SEARCHED_LINES = 30
_MAX_PLAIN_STACK = 4
_VALUE = re.compile(r"(?:[A-Z]{3} )?[^\w<>]{0,3}\d[\d .,'’]*(?:[^\w+]{0,3}|\s?[^\W\d]{1,3})")
_PERIOD = re.compile(r"(?:1[89]|20)\d\d(?:\.\d\d){0,2}\D{0,4}|(?:\d\d?\.){1,2}\d{4}|1[ ,.]?000 ?\D*|'000\D*")
_LETTER_MARK = re.compile(r"(?:\[[a-f]\]|\((?:\d\d?|[a-f])\)|(?<=[^\d(])\d\))$")
_HEADER_CLASS = re.compile(r"head|hdr|titl", re.I)


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name as it is compared: without regard to case, spacing or the kind of dash or apostrophe."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub("[‐-―−]", "-", "".join(name.split())).replace("’", "'")


@lru_cache(maxsize=4096)
def fold_loosely(name: str) -> str:
    return _LETTER_MARK.sub("", fold(without_marks(name)))


def texts(line: Line) -> list[str]:
    """The text in each column. A spanning cell is read once."""
    read = {cell: "" if cell is None else visible_text(cell) for cell in set(line.cells)}
    return [read[cell] for cell in line.cells]


def labels(header: Sequence[Line]) -> list[Label]:
    """For each column, the texts stacked above it."""
    stacks = zip(*map(texts, header), strict=True)
    return [tuple(t for i, t in enumerate(stack) if t and (not i or t != stack[i - 1])) for stack in stacks]


def find_columns(columns: Sequence[Label], name: str) -> list[int]:
    """The columns with this whole name; else with these lower parts; else with these parts anywhere."""
    for reach in ("whole", "lower", "any"):
        for normal in (fold, fold_loosely):
            key = "/".join(map(normal, name.split(" / ")))
            found = [i for i, label in enumerate(columns) if key in _names(label, normal, reach)]
            if found and key:
                return found
    return []


@lru_cache(maxsize=4096)
def _names(label: Label, normal: Callable[[str], str], reach: str) -> frozenset[str]:
    parts = [*map(normal, label)]
    starts = range(1 if reach == "whole" else len(parts))
    ends = range(1, len(parts) + 1) if reach == "any" else [len(parts)]
    return frozenset("/".join(parts[start:end]) for start in starts for end in ends if start < end)


def find_header(lines: Sequence[Line], wanted: Wanted) -> tuple[list[Line], int]:
    """The header's lines, and the index of the first line below them."""
    indexes = list(islice((i for i, line in enumerate(lines) if not _is_title(line)), _SEARCHED_LINES))
    top = [lines[i] for i in indexes]
    trust_thead = len(lines) < 2 or lines[-1].group.tag != "thead"
    start, end = _marked(top, trust_thead)
    if wanted:
        start, end = _named(top, wanted, start, end)
    return top[start:end], indexes[end - 1] + 1 if end else 0


def is_heading(line: Line) -> bool:
    """Whether a line is written as a header, and not as data with a `th` in front."""
    if not line.own or line.own[0].get("scope") == "row":
        return False
    filled = [cell for cell in line.own if cell is not line.cells[0] and visible_text(cell)]
    return all(cell.tag == "th" for cell in filled or line.own)


def has_values(line: Line) -> bool:
    """Whether a line holds a number that is no year or date, or nothing but dashes beside its name."""
    shown = [visible_text(cell) for cell in line.own]
    if len(shown) > 1 and all(text and is_null(text) for text in shown[1:]):
        return True
    return any(len(text) < 40 and _VALUE.fullmatch(text) and not _PERIOD.fullmatch(text) for text in shown)


def _is_title(line: Line) -> bool:
    """Whether a line above the data names no column: it is empty, or one text across the table."""
    filled = list(islice(filter(visible_text, line.own), 2))
    if len(filled) != 1 or len(line.cells) == 1:
        return line.is_banner or not filled
    across = line.cells[0] is filled[0] and (len(line.own) == 1 or line.cells[1] is filled[0])
    return across and filled[0].get("rowspan", "1") == "1" and set(line.cells) <= {*line.own, None}


def _marked(top: list[Line], trust_thead: bool) -> tuple[int, int]:
    """The range of lines that the markup shows to be the header."""
    if trust_thead and (count := sum(line.group.tag == "thead" for line in top)):
        # A row of totals may be kept at the top with the header.
        while count > 1 and _is_total(top[count - 2], top[count - 1]):
            count -= 1
        return 0, count
    for start, line in enumerate(top):
        values = has_values(line)
        if is_heading(line) and not (start and values) and (not start or _is_preamble(top[:start], line)):
            return _stack_start(top, start), _stack_end(top, start + 1)
        if values:
            break
    if len(top) > 1 and _is_styled(top[0]) and not _is_styled(top[1]) and not has_values(top[0]):
        return 0, _stack_end(top, 1)
    return 0, 0


def _is_total(above: Line, line: Line) -> bool:
    return has_values(line) and not is_heading(line) and not _splits(above, line)


def _is_preamble(above: list[Line], line: Line) -> bool:
    """Whether the lines above a heading can be notes: rows as full as the heading are data."""
    filled = sum(map(bool, texts(line)))
    return len(above) == 1 or all(sum(bool(visible_text(c)) for c in ln.own) < filled for ln in above)


def _is_styled(line: Line) -> bool:
    if _HEADER_CLASS.search(line.element.get("class", "")):
        return True
    return all(
        _HEADER_CLASS.search(cell.get("class", ""))
        or any(visible_text(bold) == text for bold in cell.iter("b", "strong"))
        for cell in line.own
        if (text := visible_text(cell))
    )


def _splits(above: Line, line: Line) -> bool:
    """Whether a cell of the line above spans several cells of this one."""
    upper, lower = above.cells, line.cells
    return any(upper[i] is upper[i - 1] is not None and lower[i] is not lower[i - 1] for i in range(1, len(upper)))


def _hangs_into(above: Line, line: Line) -> bool:
    return any(upper is lower is not None for upper, lower in zip(above.cells, line.cells, strict=True))


def _stack_start(top: list[Line], start: int) -> int:
    while start and (_hangs_into(top[start - 1], top[start]) or _splits(top[start - 1], top[start])):
        start -= 1
    return start


def _stack_end(top: list[Line], end: int) -> int:
    all_headings = all(map(is_heading, top))
    while end < len(top):
        above, line = top[end - 1], top[end]
        splits, values = _splits(above, line), has_values(line)
        if is_heading(line):
            belongs = splits or _hangs_into(above, line) or not (values or all_headings)
        else:
            hangs = _hangs_into(above, line)
            belongs = (hangs and (splits or not values)) or (splits and not values and not texts(line)[0])
        if not belongs:
            break
        end += 1
    return end


def _named(top: list[Line], wanted: Wanted, start: int, end: int) -> tuple[int, int]:
    """The range of lines that has most of the wanted names, if it beats the one that the markup gave."""
    best, marked = _score(top[start:end], wanted), bool(end)
    names = "\n".join(fold(name) for name in wanted if isinstance(name, str))
    has_patterns = not all(isinstance(name, str) for name in wanted)
    lines_of_values = 0
    for last, line in enumerate(top):
        if best == len(wanted):
            break
        # No header stands below data. A line of figures may yet be a header, or a note above one.
        lines_of_values += last >= end and has_values(line)
        if lines_of_values > (0 if marked else 2):
            break
        shown = [text for text in map(without_marks, texts(line)) if text]
        has_name = any(fold_loosely(text) in names for text in shown)
        if not (has_name or has_patterns):
            continue
        below = _stack_end(top, last + 1)
        taller = range(last, max(last - _MAX_PLAIN_STACK, -1), -1) if has_name else ()
        for first in dict.fromkeys((_stack_start(top, last), *taller)):
            if (score := _score(top[first:below], wanted)) > best:
                best, start, end = score, first, below
    # With no name found, the first line is the best account of what the table does have.
    return (start, end) if end or not top else (0, _stack_end(top, 1))


def _score(header: list[Line], wanted: Wanted) -> int:
    columns = list(set(labels(header)))
    return sum(
        bool(find_columns(columns, name))
        if isinstance(name, str)
        else any(name.search(" / ".join(map(without_marks, label))) for label in columns)
        for name in wanted
    )
