"""Holds back the values that are in doubt: for good, as rejects, or until the run's other pages have been read."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress

from qda_crawler.crawl.checks import plausibility
from qda_crawler.crawl.checks.plausibility import CHANGE_ADVICE, Move, MoveCounts
from qda_crawler.items import Page, Reject
from qda_crawler.packed_list import PackedList
from qda_crawler.rows import RowBlock, RowList, Rows, Value
from qda_crawler.store.moments import RunKind
from qda_crawler.store.rows import ComparedBlock, RowWriter
from qda_crawler.store.sources import Source
from qda_crawler.wording import shorten

_ADVICE = dict.fromkeys(Move, CHANGE_ADVICE) | {Move.EMPTIED: "that is stored if the next run agrees"}
#: The cause of a hold that came with the page, as for a changed header.
_HELD_BY_PAGE = "PAGE"


@dataclass
class Release:
    """The rows of one page that may be written now, without their held values."""

    source: Source
    rows: Rows
    #: The cause for each field whose stored values stay where a row has no cell.
    held: Mapping[str, str] = field(default_factory=dict)
    #: The ids of the page's other rows, which are stored as it has them.
    settled: Sequence[int] = ()
    rejects: Sequence[Reject] = ()
    #: All the page's rows wait for the end of the run.
    waits: bool = False
    #: The rows that wait because another page had their key.
    contested: Rows = field(default_factory=RowList)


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
        self._small_moves: list[tuple[Release, dict[str, Move]]] = []
        self._contested: list[Release] = []
        #: The lowest rank of a page with rows that wait.
        self.lowest_rank: str | None = None

    def review(self, page: Page, before: Page | None, source: Source, *, is_new: bool, is_trusted: bool) -> Release:
        """`is_new` says that the run has fetched the page. One that `is_trusted` has passed the checks before."""
        whole = Release(source, page.rows, dict.fromkeys(page.held, _HELD_BY_PAGE))
        if not self._writer.had_rows or self._writer.timeline.kind is RunKind.REBUILD:
            return whole
        shape = self._writer.site.shape
        metrics = shape.metrics if self._checks_moves and not is_trusted else ()
        checked = {name for name in metrics if not (before and page.was_edited(name, before))}
        counts: dict[str, MoveCounts] = {n: Counter() for n in shape.types if n not in (*shape.key, *page.held)}
        earlier_keys = cache(lambda: set(before.rows.value_tuples(shape.key) if before else ()))
        unsettled, contested, settled = RowList(), RowList(), array("I")
        for compared in self._writer.compare(source, page.rows):
            block = compared.block
            # This page had the key last time too, and lost it to another page, which may yet come or fail.
            waiting = [
                index
                for index, old in compared.differing.items()
                if old.source != source.id and old.is_shown and _key_values(block, index, shape.key) in earlier_keys()
            ]
            for index in waiting:
                del compared.differing[index]
            _add_rows(contested, block, waiting)
            _add_rows(unsettled, block, sorted(set(compared.unsettled).difference(waiting)))
            settled.extend(compared.settled)
            self._count(compared, counts, checked)
        with_text = {reject.field for reject in page.rejects if reject.raw is not None}
        for name in counts.keys() - with_text:
            counts[name][Move.REJECTED, "not found"] = counts[name][Move.REJECTED, "did"]
        held, doubtful = self._find_moves(counts, is_new)
        if contested:
            self._contested.append(replace(whole, rows=contested))
        if contested or doubtful:
            self.lowest_rank = min(source.rank, self.lowest_rank or source.rank)
        if not (held or doubtful or page.held):
            return Release(source, unsettled, settled=settled, contested=contested)
        release = self._without(replace(whole, rows=self._other_rows(page.rows, contested), contested=contested), held)
        if doubtful:
            self._small_moves.append((replace(release, rejects=()), doubtful))
            return replace(release, rows=RowList(), waits=True)
        return release

    def release_waiting(self, all_pages_read: bool) -> Iterator[Release]:
        """Call this once, when the run reads no more pages. A release that `waits` is the whole of such a page."""
        for name, counts in self._small_pages.items():
            if move := plausibility.find_move(counts):
                self.moves.setdefault(name, move)
        for release, doubtful in self._small_moves:
            confirmed = {name: move for name, move in doubtful.items() if self.moves.get(name) is move}
            yield replace(self._without(release, confirmed), waits=True)
        shape = self._writer.site.shape
        for release in self._contested:
            rows = (row for row in release.rows if all_pages_read or self._writer.is_claimed(shape.key_of(row)))
            yield self._without(replace(release, rows=RowList(rows)), self.moves)
        self.lowest_rank = None

    def _count(self, compared: ComparedBlock, counts: Mapping[str, MoveCounts], checked: Collection[str]) -> None:
        for place, (name, field_id) in enumerate(self._writer.site.field_ids.items()):
            if name not in counts:
                continue
            column = compared.block.column(name)
            unchanged = list(compress(column.values, compared.is_equal))
            had_value = {index: old for index, old in compared.differing.items() if old.values[place] is not None}
            counts[name][Move.REJECTED, "could"] += len(had_value) + len(unchanged) - unchanged.count(None)
            counts[name][Move.REJECTED, "did"] += len(column.missing.intersection(had_value))
            if name not in checked:
                continue
            pairs = []
            for index, old in had_value.items():
                value, unit, _ = column.cell(index)
                # A value with another unit may rightly be a thousand times as large. A NULL may have been read before.
                if value is None:
                    is_comparable = index not in column.missing and old.held.get(field_id) != Move.EMPTIED.name
                else:
                    is_comparable = unit == old.units.get(field_id)
                if is_comparable:
                    pairs.append((old.values[place], value))
            counts[name].update(plausibility.count_moves(pairs, unchanged))

    def _find_moves(self, by_field: Mapping[str, MoveCounts], is_new: bool) -> tuple[dict[str, Move], dict[str, Move]]:
        """Return the fields that have moved, and those that seem to on a page with too few rows to tell."""
        held, doubtful = {}, {}
        for name, counts in by_field.items():
            compared = counts[Move.REJECTED, "could"]
            if compared >= plausibility.MIN_VALUES and (move := plausibility.find_move(counts)):
                held[name] = self.moves[name] = move
            elif not compared and self.moves.get(name) in (Move.LARGER, Move.SMALLER, Move.UNSIGNED):
                held[name] = self.moves[name]  # Its rows are new, and there is no reason to trust them more.
            elif compared < plausibility.MIN_VALUES + 2:
                if is_new:
                    self._small_pages[name] += counts
                if move := plausibility.find_move(counts, min_values=1):
                    doubtful[name] = move
        return held, doubtful

    def _other_rows(self, rows: Rows, left_out: Rows) -> Rows:
        if not left_out:
            return rows
        shape = self._writer.site.shape
        keys = set(map(shape.key_of, left_out))
        return RowList(row for row in rows if shape.key_of(row) not in keys)

    def _without(self, release: Release, moves: Mapping[str, Move]) -> Release:
        """Rejected cells are missing already, and have their rejects."""
        release = replace(release, held={**release.held, **{name: move.name for name, move in moves.items()}})
        if not (taken_out := {name: move for name, move in moves.items() if move is not Move.REJECTED}):
            return release
        self.fields[release.source.rank].update(taken_out)
        rejects = PackedList(
            Reject(name, shorten(row[name][2] or "", 500), describe_move(move), cells=0)
            for name, move in taken_out.items()
            for row in release.rows
            if name in row
        )
        return replace(release, rows=release.rows.map_blocks(lambda block: block.without(taken_out)), rejects=rejects)


def describe_move(move: Move) -> str:
    return f"held back, since nearly all of the field's values {move.value}; {_ADVICE[move]}"


def _add_rows(rows: RowList, block: RowBlock, indexes: Sequence[int]) -> None:
    if indexes:
        rows.add_block(block if len(indexes) == block.size else block.select(indexes))


def _key_values(block: RowBlock, index: int, key: Sequence[str]) -> tuple[Value, ...]:
    return tuple(block.column(name).values[index] for name in key)
