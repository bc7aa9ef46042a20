"""Holds what the fields have matched in a block of rows, column by column, until it is converted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from qda_crawler.joined_texts import JoinedTexts, concatenated

#: What a field has matched in one row: the result of `CellReader.raw`, or a tuple if there is none or more than one.
Match = Any


def as_match(raw_values: Sequence[Any]) -> Match:
    return raw_values[0] if len(raw_values) == 1 else tuple(raw_values)


def raw_values_of(match: Match) -> tuple[Any, ...]:
    return match if isinstance(match, tuple) else (match,)


@dataclass(frozen=True)
class MatchBlock:
    #: The node of each row, which a file's rows lack.
    nodes: Sequence[Any]
    #: The match of each field in each row.
    columns: dict[str, Sequence[Match]]

    def __len__(self) -> int:
        return len(self.nodes)

    def select(self, indexes: Sequence[int]) -> "MatchBlock":
        columns = {name: _selected(column, indexes) for name, column in self.columns.items()}
        return MatchBlock(_selected(self.nodes, indexes), columns)

    def without_rows(self, indexes: Iterable[int]) -> "MatchBlock":
        left_out = set(indexes)
        return self.select([index for index in range(len(self)) if index not in left_out]) if left_out else self

    def cut(self, start: int, stop: int | None = None) -> "MatchBlock":
        return MatchBlock(self.nodes[start:stop], {name: column[start:stop] for name, column in self.columns.items()})

    def empty_rows(self) -> Sequence[int]:
        """Return the indexes of the rows in which no field has matched anything but an empty text."""
        indexes: Sequence[int] = range(len(self))
        for column in self.columns.values():
            if not indexes or (isinstance(column, JoinedTexts) and "\n\n" not in f"\n{column.lines}\n"):
                return []
            matches = list(column)
            indexes = [index for index in indexes if _is_empty(matches[index])]
        return indexes


def overlapping_windows(blocks: Iterable[MatchBlock], size: int, overlap: int) -> Iterator[tuple[MatchBlock, int]]:
    """Yield windows of `size` rows, each with the number of its rows that are not also the first of the next one.

    What the caller changes in the columns of a window is carried over. Rows that have other fields begin a new window.
    """
    for _, alike in groupby(filter(None, blocks), key=lambda block: list(block.columns)):
        parts: list[MatchBlock] = []
        room = size
        for block in alike:
            start = 0
            while len(block) - start >= room:
                window = _concatenated([*parts, block.cut(start, start + room)])
                yield window, size - overlap
                start += room
                parts, room = [window.cut(size - overlap)], size - overlap
            parts.append(block.cut(start) if start else block)
            room -= len(block) - start
        window = _concatenated(parts)
        yield window, len(window)


def _concatenated(blocks: list[MatchBlock]) -> MatchBlock:
    if len(blocks) == 1:
        return blocks[0]
    columns = {name: concatenated([block.columns[name] for block in blocks]) for name in blocks[0].columns}
    return MatchBlock(concatenated([block.nodes for block in blocks]), columns)


def _selected(items: Sequence[Any], indexes: Sequence[int]) -> Sequence[Any]:
    selected = list(map(list(items).__getitem__, indexes))
    return (isinstance(items, JoinedTexts) and JoinedTexts.of(selected)) or selected


def _is_empty(match: Match) -> bool:
    return match.count("") == len(match) if type(match) is tuple else match == ""
