"""Holds back the values that are in doubt: for good, as rejects, or until the run's other pages have been read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from qda_crawler.crawl import plausibility
from qda_crawler.crawl.plausibility import CHANGE_ADVICE, Move, MoveCounts
from qda_crawler.items import Page, Reject, RowShape
from qda_crawler.packed_list import PackedList, in_blocks
from qda_crawler.rows import Row, RowList
from qda_crawler.store.rows import RowWriter, Source, StoredRow
from qda_crawler.wording import shorten

_ADVICE = dict.fromkeys(Move, CHANGE_ADVICE) | {Move.EMPTIED: "that is stored if the next run agrees"}


@dataclass
class Release:
    """The rows of one page that may be written now, without their held values."""

    source: Source
    rows: Sequence[Row]
    rejects: Sequence[Reject] = ()
    #: Some of the page's rows are held or wait, so the next run must read it again.
    is_partial: bool = False


class HeldValues:
    """`checks_moves` is False if the user has accepted a change, or turned the check off."""

    def __init__(self, writer: RowWriter, checks_moves: bool) -> None:
        self._writer, self._checks_moves = writer, checks_moves
        #: The fields that have been held on some page, with the reason.
        self.moves: dict[str, Move] = {}
        #: The held fields of each page, by its rank.
        self.fields: dict[str, set[str]] = defaultdict(set)
        #: The moves on all pages that have too few rows to judge by themselves.
        self._small_pages: dict[str, MoveCounts] = defaultdict(Counter)
        self._small_moves: list[tuple[Source, Sequence[Row], dict[str, Move]]] = []
        self._contested: list[tuple[Source, Row, StoredRow]] = []
        #: The lowest rank of a page with rows that wait.
        self.lowest_rank: str | None = None

    def review(self, page: Page, before: Page | None, source: Source, is_new_reading: bool) -> Release:
        if not self._writer.had_rows:
            return Release(source, page.rows)
        shape = self._writer.site.shape
        names = [
            name for name in shape.metrics if self._checks_moves and not (before and page.was_edited(name, before))
        ]
        counts: dict[str, MoveCounts] = {name: Counter() for name in names}
        rows, earlier = RowList(), _EarlierRows(before, shape)
        for block in in_blocks(page.rows):
            keys, pairs = [shape.key_of(row) for row in block], []
            stored = self._writer.stored_rows(keys)
            for key, row in zip(keys, block, strict=True):
                old = stored.get(key)
                # This page had the key last time too, and lost it to another page, which may yet come or fail.
                if old and old.url != source.url and old.differences(row) and earlier.null_fields(key) is not None:
                    self._contested.append((source, row, old))
                else:
                    rows.append(row)
                    pairs += [(key, old, row)] if old else []
            for name in names:
                values = [
                    (old.values[name], row[name][0])
                    for key, old, row in pairs
                    if name in row and old.values[name] is not None
                    if _is_comparable(name, old, row, earlier, key)
                ]
                counts[name].update(plausibility.count_moves(values))
        held, doubtful = self._find_moves(counts, is_new_reading)
        release = self._without(source, rows, held)
        if doubtful:
            self._small_moves.append((source, release.rows, doubtful))
            release.rows = []
        if len(release.rows) < len(page.rows):
            release.is_partial, self.lowest_rank = True, min(source.rank, self.lowest_rank or source.rank)
        return release

    def release_waiting(self, all_pages_read: bool) -> Iterator[Release]:
        """Call this once, when the run reads no more pages."""
        for name, counts in self._small_pages.items():
            if move := plausibility.find_move(counts):
                self.moves.setdefault(name, move)
        for source, rows, doubtful in self._small_moves:
            yield self._without(source, rows, {n: move for n, move in doubtful.items() if self.moves.get(n) is move})
        shape = self._writer.site.shape
        for source, row, old in self._contested:
            if all_pages_read or not self._writer.stored_rows([shape.key_of(row)]):
                yield self._without(source, [row], {n: move for n, move in self.moves.items() if n in row})
            else:  # The row counts as found, and stays as it is.
                yield Release(Source(old.url, old.listing, f"~{source.rank}"), [{n: row[n] for n in shape.key}])
        self.lowest_rank = None

    def _find_moves(
        self, by_field: Mapping[str, MoveCounts], is_new_reading: bool
    ) -> tuple[dict[str, Move], dict[str, Move]]:
        """Return the fields that have moved, and those that seem to on a page with too few rows to tell."""
        held, doubtful = {}, {}
        for name, counts in by_field.items():
            compared = counts[Move.EMPTIED, "could"]
            if move := plausibility.find_move(counts):
                held[name] = self.moves[name] = move
            elif not compared and self.moves.get(name, Move.EMPTIED) is not Move.EMPTIED:
                held[name] = self.moves[name]  # Its rows are new, and there is no reason to trust them more.
            elif compared < plausibility.MIN_VALUES + 2:
                if is_new_reading:
                    self._small_pages[name] += counts
                if move := plausibility.find_move(counts, min_values=1):
                    doubtful[name] = move
        return held, doubtful

    def _without(self, source: Source, rows: Sequence[Row], held: Mapping[str, Move]) -> Release:
        if not held:
            return Release(source, rows)
        self.fields[source.rank].update(held)
        rejects = PackedList(
            Reject(name, shorten(row[name][2] or "", 500), describe_move(move), cells=0)
            for name, move in held.items()
            for row in rows
            if name in row
        )
        kept = PackedList({name: cell for name, cell in row.items() if name not in held} for row in rows)
        return Release(source, kept, rejects, True)


class _EarlierRows:
    """The rows that a page had last time, by key. Most pages never need them."""

    def __init__(self, before: Page | None, shape: RowShape) -> None:
        self._rows, self._shape = before.rows if before else (), shape
        self._by_key: dict[str, tuple[str, ...]] = {}

    def null_fields(self, key: str) -> tuple[str, ...] | None:
        """Return the names of the fields that were NULL in the row, or None if the page lacked the row."""
        if not self._by_key:
            shared: dict[tuple[str, ...], tuple[str, ...]] = {}
            for row in self._rows:
                names = tuple(name for name, cell in row.items() if cell[0] is None)
                self._by_key[self._shape.key_of(row)] = shared.setdefault(names, names)
        return self._by_key.get(key)


def describe_move(move: Move) -> str:
    return f"held back, since nearly all of the field's values {move.value}; {_ADVICE[move]}"


def _is_comparable(name: str, old: StoredRow, row: Row, earlier: _EarlierRows, key: str) -> bool:
    """A value with another unit may rightly be a thousand times as large, and a NULL may have been read before."""
    value, unit, _ = row[name]
    if value is None:
        return name not in (earlier.null_fields(key) or ())
    return unit == old.units.get(name)
