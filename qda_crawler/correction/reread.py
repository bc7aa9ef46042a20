"""Corrects a site's history from its kept pages."""

import heapq
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from itertools import groupby

from qda_crawler.analysis.values import format_value
from qda_crawler.correction.fitting import FittingPages
from qda_crawler.correction.rereading import Rereading
from qda_crawler.correction.transaction import Correction
from qda_crawler.crawl.checks.verdict import expectations_of
from qda_crawler.crawl.kept.reader import KeptReader
from qda_crawler.crawl.registration import RunConfig, apply_renames, note_booleans
from qda_crawler.errors import InputError
from qda_crawler.sitefile.schema import Site
from qda_crawler.sitefile.secrets import Secrets
from qda_crawler.store import holds, kept_pages, run_counts, shapes, sites
from qda_crawler.store.moments import spans_of
from qda_crawler.store.recorded_runs import RecordedRuns
from qda_crawler.store.rewinding import rewind
from qda_crawler.store.site_copy import replace_site, temporary_copy
from qda_crawler.store.sites import StoredSite
from qda_crawler.store.values_by_run import KeyHistory, count_unread, key_histories
from qda_crawler.wording import plural, shorten

_MAX_EXAMPLES = 5


def reread(correction: Correction, site: Site, label: str, *, any_layout: bool) -> list[str]:
    """All but the last step works on copies, so other sites' crawls can write meanwhile."""
    db, stored = correction.db, correction.site
    with ExitStack() as stack:
        old = stack.enter_context(closing(temporary_copy(db, stored)))
        renamed = apply_renames(old, stored, site, label)
        note_booleans(old, renamed, site)
        new = stack.enter_context(closing(temporary_copy(old, renamed)))
        reader = stack.enter_context(closing(KeptReader(db, stored.id, site)))
        for record in kept_pages.of_site(old, stored.id):
            reader.extract(record)
        rereading = _replay(old, new, renamed, site, label, reader, any_layout)
        differences = _Differences(rereading.recorded_moments)
        differences.compare(key_histories(old, renamed), key_histories(new, sites.site_at(new, stored.id)))
        rejects = run_counts.count_rejects(old, stored.name), run_counts.count_rejects(new, stored.name)
        has_new_shape = stored.shape != sites.site_at(new, stored.id).shape
        has_other_panel = count_unread(old, renamed) != count_unread(new, renamed)
        has_other_values = bool(differences.counts["rows"]) or rejects[0] != rejects[1]
        correction.has_changes = has_other_values or has_new_shape or has_other_panel
        if correction.has_changes and correction.is_confirmed:
            with correction.transaction():
                replace_site(db, new, stored)
    lines = list(_report(rereading, differences, *rejects))
    return [*lines, "the panel now has the rows of pages that were unread"] if has_other_panel else lines


def _replay(
    old: sqlite3.Connection,
    new: sqlite3.Connection,
    stored: StoredSite,
    site: Site,
    label: str,
    reader: KeptReader,
    any_layout: bool,
) -> Rereading:
    """Give `new` the history that today's site file makes of `old`."""
    held = [
        reading for hold in holds.open_holds(old, stored.id) for reading in holds.readings_of(old, stored.id, hold.id)
    ]
    recorded = RecordedRuns(old, stored, {reading.run for reading in held})
    memory = sites.read_memory(old, stored)
    fitting = FittingPages(site, reader, recorded, None if any_layout else memory.layout_changed)
    expect = expectations_of(site)
    config = RunConfig(stored.name, label, site, site.shape, Secrets({}), expect)
    rewind(new, stored, spans_of(new, stored.id)[0])
    rereading = Rereading(new, stored.id, recorded, config, fitting, held)
    rereading.replay(0)
    holds.delete_unused(new, stored.id)
    corrected = sites.site_at(new, stored.id)
    if conflict := shapes.conflict(stored.shape, site.shape):
        added_until = rereading.last_moment_of_old_shape
        if left := sites.count_rows_elsewhere(new, corrected, rereading.reread_sources, added_until):
            raise InputError(
                f"{label}: {conflict}, and no kept page gives {plural(left, 'current row')} anew; "
                f"run `scrapy crawl {stored.name} --rebuild` first"
            )
    memory.layout_changed = fitting.layout_changed
    sites.save_memory(new, corrected, memory)
    sites.forget_pages(new, corrected, "", keep_content=not conflict)
    return rereading


class _Differences:
    """`recorded_moments` are those of the new history at which recorded rows were stored again."""

    def __init__(self, recorded_moments: Collection[int]) -> None:
        self._recorded_moments = recorded_moments
        self.counts = Counter[str]()
        self.examples: list[str] = []

    def compare(self, old: Iterator[KeyHistory], new: Iterator[KeyHistory]) -> None:
        sides = ((0, one) for one in old), ((1, one) for one in new)
        merged = heapq.merge(*sides, key=lambda pair: pair[1].key)
        for key, group in groupby(merged, key=lambda pair: pair[1].key):
            found, empty = dict(group), KeyHistory(key, {}, {}, [])
            self._compare_key(found.get(0, empty), found.get(1, empty))

    def _compare_key(self, old: KeyHistory, new: KeyHistory) -> None:
        moments = new.moments.items()
        if left := sum(moment in self._recorded_moments and new.values[at][0] is not None for at, moment in moments):
            self.counts.update({"left": left, "rows left": 1})
        if (old.values, old.lives) == (new.values, new.lives):
            return
        self.counts["rows"] += 1
        if old.is_current != new.is_current:
            self.counts["rows added" if new.is_current else "rows deleted"] += 1
        for run, name in new.values | old.values:
            was, now = old.values.get((run, name)), new.values.get((run, name))
            if was == now:
                continue
            self.counts["added" if was is None else "deleted" if now is None else "corrected"] += 1
            if was and now and len(self.examples) < _MAX_EXAMPLES:
                change = f"{format_value(*was)} -> {format_value(*now)}"
                self.examples.append(f"  run {run}, {shorten(new.key)}, {name}: {change}")


def _report(rereading: Rereading, differences: _Differences, rejects_before: int, rejects: int) -> Iterator[str]:
    counts = differences.counts
    yield (
        f"{plural(len(rereading.read), 'kept page')} read; {plural(counts['corrected'], 'value')} corrected, "
        f"{counts['added']:,} added and {counts['deleted']:,} deleted in the history of {plural(counts['rows'], 'row')}"
    )
    yield from differences.examples
    if counts["rows added"] or counts["rows deleted"]:
        yield f"the current rows: {counts['rows added']:,} added, {counts['rows deleted']:,} deleted"
    if rejects != rejects_before:
        yield f"the rejects of all runs: {rejects:,} in place of {rejects_before:,}"
    if counts["rows left"]:
        yield (
            f"{plural(counts['left'], 'value')} of {plural(counts['rows left'], 'row')} left as stored, "
            "with no kept page that the site file can read"
        )
    if rereading.unread:
        url, run, cause = next(iter(rereading.unread.values()))
        pages = plural(len(rereading.unread), "kept page")
        yield f"the site file does not fit {pages}, such as {url} in run {run}: {cause}"
