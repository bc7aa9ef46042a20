"""Decides what a row's history is, from what is stored and what the replay of the kept pages gives."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from qda_crawler.rows import NULL, Row
from qda_crawler.store.row_history import REMOVALS, Entry, state_after


@dataclass
class Merged:
    entries: list[Entry] = field(default_factory=list)
    #: The stored entries with values that were left as they are.
    left: list[Entry] = field(default_factory=list)
    state: Row | None = None
    #: The row's present values come from the replay.
    is_replayed: bool = False

    def add(self, entry: Entry, *, is_replayed: bool) -> None:
        self.entries.append(entry)
        self.state = state_after(self.state, entry)
        self.is_replayed = is_replayed and self.state is not None

    def withdraw(self, run: int, time: str) -> None:
        """Close a row that was left as it is, where today's site file does not find it."""
        if self.state is not None and not self.is_replayed:
            self.add(Entry(run, "withdrawn", time, self.entries[-1].url, self.state), is_replayed=False)


def merge(
    stored: list[Entry],
    replayed: list[Entry],
    is_covered: Callable[[Entry], bool],
    recovered: Collection[int | None],
    names: Collection[str],
) -> Merged:
    """`is_covered` says whether the replay stands for a stored entry, and `names` are today's fields.

    `recovered` has the kept pages whose values the crawl did not store.
    """
    by_run: dict[int, tuple[list[Entry], list[Entry]]] = defaultdict(lambda: ([], []))
    for side, entries in enumerate((stored, replayed)):
        for entry in entries:
            by_run[entry.run][side].append(entry)
    merged, stored_row = Merged(), _StoredRow()
    for run in sorted(by_run):
        old, new = by_run[run]
        before = stored_row.state
        covered = [entry for entry in old if entry.kind != "ended" and is_covered(entry)]
        left = [entry for entry in old if entry not in covered]
        for entry in old:
            stored_row.apply(entry)
            if entry in left:
                _leave(merged, entry, stored_row)
        # If a page that was left gave the row in this run, the replay's page has lost the key to that one.
        if not any(entry.kind in ("added", "changed", "corrected") for entry in left):
            for entry in new:
                _take(merged, entry, covered, before, names, entry.page in recovered)
        if with_values := [entry for entry in covered if entry.kind not in REMOVALS]:
            merged.withdraw(run, with_values[0].time)
    return merged


class _StoredRow:
    def __init__(self) -> None:
        self.state: Row | None = None
        self.metrics = frozenset[str]()

    def apply(self, entry: Entry) -> None:
        self.state, self.metrics = state_after(self.state, entry), self.metrics | entry.metrics


def _leave(merged: Merged, entry: Entry, stored: _StoredRow) -> None:
    if entry.kind == "ended":
        if not merged.is_replayed:
            merged.add(entry, is_replayed=False)
        return
    if entry.kind not in REMOVALS:
        merged.left.append(entry)
        if merged.state is None:  # The entry that added the row is gone, and this one has only what changed.
            entry = entry._replace(cells=stored.state or {}, metrics=stored.metrics)
    merged.add(entry, is_replayed=False)


def _take(
    merged: Merged, entry: Entry, covered: list[Entry], before: Row | None, names: Collection[str], is_recovered: bool
) -> None:
    """Add an entry of the replay, at the time of the stored one."""
    is_removal = entry.kind in REMOVALS
    if same := [one for one in covered if (one.kind in REMOVALS) == is_removal]:
        entry = entry._replace(time=same[-1].time)
    if merged.state is not None and not merged.is_replayed and not is_removal:
        # The earlier values were read by another site file. Only what that one saw change has changed at the source.
        changed = {name for one in same if one.kind == "changed" for name in one.cells if name in (before or ())}
        if dropped := dict.fromkeys(merged.state.keys() - set(names), NULL):
            merged.add(entry._replace(kind="ended", cells=dropped), is_replayed=False)
        corrections = {name: cell for name, cell in entry.cells.items() if name not in changed and not is_recovered}
        merged.add(entry._replace(kind="corrected", cells=corrections), is_replayed=True)
        entry = entry._replace(kind="changed")
    merged.add(entry, is_replayed=True)
