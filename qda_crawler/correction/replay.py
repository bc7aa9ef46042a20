"""Runs a site's crawls again on its kept pages, into a temporary database."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import closing

from qda_crawler.crawl.held import HeldValues, Release
from qda_crawler.crawl.kept_reader import KeptReader, PageRows
from qda_crawler.crawl.layout_check import headers_of, hold_back, moved_values
from qda_crawler.crawl.results import with_reject_if_no_data
from qda_crawler.crawl.soft_errors import PageContext, PageKind, classify
from qda_crawler.crawl.verdict import Expectations, ListingTally, RunTally, judge
from qda_crawler.errors import PageError
from qda_crawler.items import Page, Reject, row_from_json
from qda_crawler.packed_list import in_blocks
from qda_crawler.sitefile.schema import Site
from qda_crawler.store import kept_pages, passes, removal, runs, sites
from qda_crawler.store.database import connect
from qda_crawler.store.kept_pages import KeptPage
from qda_crawler.store.row_history import REMOVALS
from qda_crawler.store.rows import RowWriter, Source
from qda_crawler.store.runs import SiteRun
from qda_crawler.store.sites import StoredSite


class Replay:
    """After `run`, `db` has the history that today's site file gives, as far as the kept pages reach."""

    def __init__(self, source: sqlite3.Connection, stored: StoredSite, site: Site) -> None:
        self._source, self._stored, self._site = source, stored, site
        self.db = connect(None)
        self.db.execute("BEGIN")
        self.site = sites.reshape(self.db, sites.create_site(self.db, stored.name), site.shape)
        self._reader = KeptReader(source, stored.id, site)
        #: The runs and the kept pages of the stored entries that the replay stands for.
        self.covered: set[tuple[int, int | None]] = set()
        #: The runs and the keys of the stored removals that it stands for.
        self.covered_removals: set[tuple[int, str]] = set()
        #: The kept pages that were read, by id, as they are to be recorded.
        self.read: dict[int, KeptPage] = {}
        #: The ids of those whose values the crawl did not store, or not all.
        self.recovered: set[int | None] = set()
        #: The kept pages that were not read, with the cause.
        self.left: dict[KeptPage, str] = {}
        #: For each address, the run and the time from which on all its pages were read.
        self.read_since: dict[str, tuple[int, str]] = {}
        #: The number of rejects of each run whose pages were all read.
        self.rejects: dict[int, int] = {}
        self._last_read: dict[tuple[bytes, str], KeptPage] = {}
        self._digest = site.extraction_digest
        self._headers = sites.read_memory(source, stored).headers
        self._found: dict[int, int] = {}

    def close(self) -> None:
        self._reader.close()
        self.db.close()

    def run(self) -> None:
        starting: dict[int, list[KeptPage]] = defaultdict(list)
        for record in kept_pages.select(self._source, "site = ? ORDER BY id", self._stored.id):
            self._reader.read(record)
            starting[record.run].append(record)
        ranges, all_runs = passes.of_site(self._source, self._stored.id), runs.runs_of(self._source, self._stored.name)
        in_effect: list[KeptPage] = []
        last: tuple[object, ...] = ()
        last_run = 0
        for run in all_runs:
            in_effect = [one for one in (*in_effect, *starting[run.id]) if _is_in_effect(one, run.id)]
            whole = {one.listing: one.mode for one in ranges if run.has_found_rows and _is_in_effect(one, run.id)}
            query = "SELECT DISTINCT page FROM changes WHERE run = ?"
            cited = {page for (page,) in self._source.execute(query, (run.id,))}
            has_misses = self.db.execute(f"SELECT 1 FROM {self.site.table} WHERE missed").fetchone()
            if cited or has_misses or (in_effect, whole) != last or run is all_runs[-1]:
                due = [one for one in in_effect if one.listing in whole or one.run == run.id or one.id in cited]
                self._replay(run, sorted(due, key=lambda one: one.rank), in_effect, whole)
                last, last_run = (in_effect, whole), run.id
            elif last_run in self.rejects:
                self.rejects[run.id] = self.rejects[last_run]

    def _replay(
        self, run: SiteRun, records: list[KeptPage], in_effect: list[KeptPage], whole: dict[int, passes.Mode]
    ) -> None:
        figures, tally, seen = runs.Figures(), Counter[str](), set[bytes]()
        with closing(RowWriter(self.db, self.site, run.id, figures)) as writer:
            # A run that stored all that it read has passed the checks, or the user has accepted the change.
            has_doubts = any(record.state != "read" for record in records)
            held, unsure, replayed = HeldValues(writer, self._site.expect.steady), set[str](), set[int]()
            if not has_doubts:  # Otherwise `held` settles which page has a key.
                self._claim_unchanged(run, writer, records, in_effect)
            for number, one in enumerate(self._reader.with_rows(records, in_effect)):
                record, page = one.record, self._usable_page(one, in_effect)
                is_past_the_end = record.state == "failed" and record.role == "listing" and not one.reading.page.rows
                if (page is None or record.state == "failed") and not is_past_the_end:
                    unsure.add(self._group(record))
                if page is None:
                    continue
                is_held, page = page is not one.reading.page, with_reject_if_no_data(page, self._site, record.role)
                time = max(record.fetched, run.started)
                rank = f"{record.rank} {number:010d}"
                source = Source(record.url, record.listing, rank, record.identity, time, record.id, one.linked_from)
                release = Release(source, page.rows)
                if has_doubts and page.rows:
                    reviewed = held.review(page, self._before(record, in_effect), source, record.run == run.id)
                    release = release if record.state == "read" else reviewed
                if record.identity not in seen:  # A page that several listings share is fetched once.
                    self._add_rejects(run, record.url, page.rejects, figures)
                    seen.add(record.identity)
                self._write(run, writer, release, figures)
                self._note_read(run, one, time, is_held or release.is_partial)
                tally.update(rows=len(page.rows) + page.keyless, keyless=page.keyless)
                replayed.add(record.id)
            all_pages_read = not unsure and all(record.listing in whole for record in records)
            for release in held.release_waiting(all_pages_read):
                self._write(run, writer, release, figures)
            groups = {record.listing: self._group(record) for record in records}
            judged = {listing: mode for listing, mode in whole.items() if groups.get(listing) not in unsure}
            self._compare_with_stored(run, replayed, judged)
            if judged and self._site.remove:
                self._remove_rows(run, judged, tally)
        runs.delete_repeated_rejects(self.db, self.site.name, run.id)
        if replayed and not unsure:
            self.rejects[run.id] = figures.rejects

    def _claim_unchanged(self, run: SiteRun, writer: RowWriter, due: list[KeptPage], in_effect: list[KeptPage]) -> None:
        """Let the other pages of a listing that was read in part keep their rows from duplicates.

        It is not known whether the run reached these pages. So they change nothing, and give up a row that it changed.
        """
        listings, ids = {record.listing for record in due}, {record.id for record in due}
        others = [record for record in in_effect if record.listing in listings and record.id not in ids]
        if not others:
            return
        query = "SELECT keys.key FROM changes JOIN keys ON keys.id = changes.key WHERE run = ?"
        changed = {key for (key,) in self._source.execute(query, (run.id,))}
        for record, reading, _ in self._reader.with_rows(others, in_effect):
            source = Source(record.url, record.listing, f"{record.rank} ", record.identity)
            for block in in_blocks(() if reading.problem else reading.page.rows):
                rows = {key: row for row in block if (key := self.site.shape.key_of(row)) not in changed}
                stored = writer.stored_rows(list(rows))
                own = ((rows[key], old) for key, old in stored.items() if old.url == record.url)
                writer.write([row for row, old in own if not old.differences(row)], source, run.started)

    def _group(self, record: KeptPage) -> str:
        """A followed page counts for whichever listing found it first, among those with the same vars."""
        return record.cells if self._site.follows else str(record.listing)

    def _usable_page(self, one: PageRows, in_effect: list[KeptPage]) -> Page | None:
        record, reading, _ = one
        cause = reading.problem or (f'it gives no "{min(reading.lost)}" there now' if reading.lost else None)
        if cause is None:
            return reading.page if record.state == "read" else self._checked(record, reading.page, in_effect)
        if record.state != "failed":
            self.left[record] = cause
            self.read_since.pop(record.url, None)
        return None

    def _checked(self, record: KeptPage, page: Page, in_effect: list[KeptPage]) -> Page | None:
        """Put a page that the crawl did not trust through the crawl's checks again."""
        site, before = self._site, self._before(record, in_effect)
        if record.state == "failed" and not self._is_mended(record, page, before):
            return None
        if not site.expect.steady:
            return page
        if before and moved_values(page, before, site):
            return None
        try:
            for header in headers_of(page, before, site, row_from_json(json.loads(record.cells)), self._headers):
                page = page if header.changed_from is None else hold_back(page, before, site, header)
        except PageError:
            return None
        return page

    def _is_mended(self, record: KeptPage, page: Page, before: Page | None) -> bool:
        """Return True if a page that failed gives values or links with today's site file."""
        site = self._site
        checks_row = site.has_one_row_a_page and site.expect.steady
        context = PageContext(record.role == "followed", site.follow.recursive, before, 0, site.shape.types, checks_row)
        has_content = bool(page.links) or any(cell[0] is not None for row in page.rows for cell in row.values())
        is_edited = record.reading != self._digest
        return is_edited and has_content and classify(page, context)[0] is PageKind.CONTENT

    def _before(self, record: KeptPage, in_effect: list[KeptPage]) -> Page | None:
        earlier = self._last_read.get((record.identity, record.cells)) if record.state != "read" else None
        return next(self._reader.with_rows([earlier], in_effect)).reading.page if earlier else None

    def _note_read(self, run: SiteRun, one: PageRows, time: str, is_held: bool) -> None:
        record, reading, _ = one
        self.read_since.setdefault(record.url, (run.id, time))
        if record.state != "read":
            self.recovered.add(record.id)
        if not is_held:
            self._last_read[record.identity, record.cells] = record
        if record.id not in self.read:
            fields = kept_pages.fields_with_values(reading.page, self._site.shape)
            state: kept_pages.State = "held" if is_held else "read"
            self.read[record.id] = record._replace(state=state, fields=fields, reading=self._digest)

    def _write(self, run: SiteRun, writer: RowWriter, release: Release, figures: runs.Figures) -> None:
        self._add_rejects(run, release.source.url, release.rejects, figures)
        for rows in in_blocks(release.rows):
            for loser, reject in writer.write(rows, release.source, release.source.fetched or run.started):
                self._add_rejects(run, loser.url, [reject], figures)

    def _add_rejects(self, run: SiteRun, url: str, rejects: Iterable[Reject], figures: runs.Figures) -> None:
        for block in in_blocks(rejects):
            runs.add_rejects(self.db, self.site.name, run.id, url, block)
            figures.rejects += len(block)

    def _compare_with_stored(self, run: SiteRun, replayed: set[int], judged: dict[int, passes.Mode]) -> None:
        """Note which of the run's stored entries the replay stands for.

        After any other, the replay no longer knows the row, so it forgets it. The next page that has it gives it whole.
        """
        for key, kind, page in self._source.execute(
            "SELECT keys.key, kind, page FROM changes JOIN keys ON keys.id = changes.key WHERE run = ?", (run.id,)
        ):
            if page in replayed:
                self.covered.add((run.id, page))
                continue
            row = self.db.execute(
                f"SELECT r.key, listing, r.key IN (SELECT key FROM claims) FROM keys"
                f" JOIN {self.site.table} AS r ON r.key = keys.id WHERE site = ? AND keys.key = ?",
                (self.site.id, key),
            ).fetchone()
            if row and kind in REMOVALS and (row[2] or row[1] in judged):
                self.covered_removals.add((run.id, key))
            elif row:
                self.db.execute(f"DELETE FROM {self.site.table} WHERE key = ?", row[:1])

    def _remove_rows(self, run: SiteRun, judged: dict[int, passes.Mode], tally: Counter[str]) -> None:
        counts, mode = removal.count_found(self.db, self.site), next(iter(judged.values()))
        expect = Expectations(
            self._site.min_rows, self._site.expect.max_drop, mode == "accept_drop", rebuild=mode == "rebuild"
        )
        listings = tuple(ListingTally(one, *counts.pop(one, (0, 0)), self._found.get(one, 0)) for one in judged)
        others = sum(map(sum, counts.values()))
        verdict = judge(RunTally(expect, listings, 0, others, tally["rows"], tally["keyless"]))
        scope = verdict.count_misses, verdict.remove_at_once
        removal.remove_unseen(self.db, self.site, run.id, *scope, now=run.finished or run.started)
        self._found |= {one.id: one.found for one in listings if one.id in verdict.count_misses}


def _is_in_effect(record: KeptPage | passes.PassRange, run: int) -> bool:
    return record.run <= run and (record.until is None or run < record.until)
