"""Uses the order of the rows to tell the two instants of a time apart, on the night that clocks go back."""

from itertools import groupby, pairwise

from qda_crawler.errors import UnclearValueError
from qda_crawler.extract.fields import CellReader, SourceText


def mark_repeated_times(series: list[tuple[SourceText, str]], reader: CellReader) -> None:
    """Mark the occurrence of each repeated time, if only one choice puts the rows in order."""
    times = [(raw, instants) for raw, text in series if (instants := _instants(text, reader))]
    clear = [instants[0] for _, instants in times if len(instants) == 1]
    # If other times stand in two rows, then two equal times need not be two instants.
    if len(clear) == len(times) or any(one == other for one, other in pairwise(clear)):
        return
    runs = [list(run) for _, run in groupby(times, key=lambda time: len(time[1]))]
    for index, run in enumerate(runs):
        if len(run[0][1]) == 2:
            before = runs[index - 1][-1][1] if index else []
            after = runs[index + 1][0][1] if index + 1 < len(runs) else []
            if not _mark_in_order(before, run, after):
                _mark_in_order(after, run[::-1], before)


def is_repeated_time(text: str, reader: CellReader) -> bool:
    return len(_instants(text, reader)) > 1


def _instants(text: str, reader: CellReader) -> list[str]:
    """Return the instants that a text may mean, earliest first."""
    try:
        return [instant] if (instant := reader.date(text, reader.locale)) else []
    except UnclearValueError:
        try:
            return [reader.date(text, reader.locale, occurrence) or "" for occurrence in (0, 1)]
        except UnclearValueError:
            return []


def _mark_in_order(before: list[str], run: list[tuple[SourceText, list[str]]], after: list[str]) -> bool:
    """Mark a run of repeated times if it goes back exactly once, and then rises from `before` to `after`."""
    steps_back = [index for index in range(1, len(run)) if run[index][1][0] <= run[index - 1][1][0]]
    if len(steps_back) != 1:
        return False
    occurrences = [int(index >= steps_back[0]) for index in range(len(run))]
    chosen = [instants[occurrence] for (_, instants), occurrence in zip(run, occurrences, strict=True)]
    if not all(one < other for one, other in pairwise([*before, *chosen, *after])):
        return False
    for (raw, _), occurrence in zip(run, occurrences, strict=True):
        raw.occurrence = occurrence
    return True
