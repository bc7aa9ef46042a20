"""One run's hold on the database: its lock, its `runs` row, and writes that commit in batches."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from qda_crawler.crawl.failures import OffsiteError
from qda_crawler.crawl.outcome import Count, Outcome, Troubles, judge
from qda_crawler.crawl.passes import Pass
from qda_crawler.errors import InputError, StorageError
from qda_crawler.items import Reject, Row, Shape
from qda_crawler.sitefile.secrets import Secrets
from qda_crawler.store import listings, removal, runs, sites
from qda_crawler.store.database import connect, lock_site, storage_errors, timestamp, transaction
from qda_crawler.store.pages import Pages, StoredPage
from qda_crawler.store.rows import RowWriter, Source

if TYPE_CHECKING:
    from qda_crawler.search.index import SiteIndex

logger = logging.getLogger(__name__)
_BATCH_ROWS = 5000
_LOGGED_FAILURES = 20


@dataclass(frozen=True)
class Brief:
    """What a run is of, and what is expected of it."""

    site: str
    #: What messages call its file.
    label: str
    shape: Shape
    secrets: Secrets
    min_rows: int
    max_drop: float
    reading: str = ""
    #: Whether more fields may turn up during the run, as with a Python spider.
    open_ended: bool = False
    rebuild: bool = False
    accept_drop: bool = False
    search: bool = False
    #: It has no fields, so that its pages count for their text.
    text_only: bool = False


class Recorder:
    """Writes wait in memory and commit together, in order, so the write lock is only ever held briefly."""

    def __init__(self, path: Path | None, brief: Brief) -> None:
        self.path, self.brief = path, brief
        self.figures, self.troubles = runs.Figures(), Troubles()
        self.passes: list[Pass] = []
        self.listings_skipped = 0
        self.outcome: Outcome | None = None
        self._started = time.monotonic()
        self._queue: list[Callable[[], object]] = []
        self._queued_rows = 0
        self._queued_pages: set[bytes] = set()
        self._storage_failed = False
        with ExitStack() as stack, storage_errors(path):
            if path:
                stack.enter_context(lock_site(path, brief.site))
            self.db = stack.enter_context(closing(connect(path)))
            with transaction(self.db):
                self.run = runs.begin_run(self.db, brief.site)
                site = self._register()
                self.index = self._open_index(site)
            self.writer = RowWriter(self.db, site, self.run, self.figures)
            self.pages = Pages(self.db, site.id, self.run)
            self._release = stack.pop_all()

    @property
    def site(self) -> sites.StoredSite:
        return self.writer.site

    def _register(self) -> sites.StoredSite:
        db, brief, shape = self.db, self.brief, self.brief.shape
        site = sites.all_sites(db).get(brief.site) or sites.create_site(db, brief.site)
        conflict = sites.conflict(site.shape, shape)
        if conflict and not brief.rebuild and sites.count_rows(db, site):
            raise InputError(
                f"{brief.label}: {conflict}; change it back, or run `scrapy crawl {brief.site} --rebuild`, "
                "which closes the current rows and keeps their history"
            )
        if brief.rebuild:
            self.figures.rows_removed = removal.remove(db, site, self.run)
            listings.forget_counts(db, site.id)
        elif brief.open_ended and not conflict:
            shape = replace(shape, types={**site.shape.types, **shape.types})
        if brief.rebuild or conflict or site.reading != brief.reading:
            sites.start_over(db, site, brief.reading)
        return sites.reshape(db, site, shape)

    def _open_index(self, site: sites.StoredSite) -> "SiteIndex | None":
        if not self.brief.search and site.name not in sites.searchable(self.db):
            return None
        from qda_crawler.search.index import open_index

        return open_index(self.db, site, self.brief.secrets, wanted=self.brief.search, anew=self.brief.rebuild)

    def later(self, write: Callable[[], object], *, page: bytes | None = None, rows: int = 1) -> None:
        """Queue a write. What is queued between two awaits commits together."""
        self._queue.append(write)
        self._queued_rows += rows
        if page:
            self._queued_pages.add(page)

    def flush(self, *, if_full: bool = False) -> None:
        """Commit what is queued. A failure is noted as fatal, and nothing more is written."""
        if not self._queue or (if_full and self._queued_rows < _BATCH_ROWS):
            return
        queue, self._queue, self._queued_rows = self._queue, [], 0
        self._queued_pages.clear()
        before = vars(self.figures).copy()
        try:
            if not self._storage_failed:
                with storage_errors(self.path), transaction(self.db):
                    for write in queue:
                        write()
                    runs.save_figures(self.db, self.run, self.figures)
        except Exception as error:
            vars(self.figures).update(before)
            self._storage_failed = True
            self.troubles.fatal = f"storage failed: {error}"
            logger.debug("Storage failed", exc_info=True)

    def stored_page(self, identity: bytes) -> StoredPage:
        if identity in self._queued_pages:
            self.flush()
        with storage_errors(self.path):
            return self.pages.get(identity)

    def reshape(self, shape: Shape) -> None:
        def write() -> None:
            self.writer.site = sites.reshape(self.db, self.site, shape)

        self.later(write)

    def write_rows(self, rows: Sequence[Row], rejects: Sequence[Reject], keyless: int, source: Source) -> None:
        """Call this inside a queued write. Rows and the source's address are already masked."""
        self.troubles.rows_offered += len(rows) + keyless
        self.troubles.keyless += keyless
        self._write_rejects(source.url, rejects)
        for loser, reject in self.writer.write(rows, source, timestamp()) if rows else ():
            self._write_rejects(loser.url, [reject])
            self.pages.make_due(loser.identity)

    def _write_rejects(self, url: str, rejects: Sequence[Reject]) -> None:
        if not rejects:
            return
        rejects = [self.brief.secrets.mask_reject(reject) for reject in rejects]
        runs.add_rejects(self.db, self.brief.site, self.run, url, rejects)
        self.figures.rejects += len(rejects)
        self.troubles.count(rejects)

    def masked(self, row: Row) -> Row:
        return self.brief.secrets.mask_row(row, self.brief.shape)

    def page_failed(self, url: str, cause: str) -> None:
        message = self.brief.secrets.mask(f"{url}: {cause}")
        self.figures.pages_failed += 1
        self.troubles.first_failure = self.troubles.first_failure or message
        logger.log(logging.WARNING if self.figures.pages_failed <= _LOGGED_FAILURES else logging.INFO, "%s", message)

    def passed_over(self, url: str, error: Exception | None = None) -> None:
        """A followed link is dead, forbidden or leads off the site. That is no failure, but must show."""
        kind = "not found" if error is None else "off the site" if isinstance(error, OffsiteError) else "forbidden"
        self.troubles.passed_over[kind] += 1
        if isinstance(error, OffsiteError) and self.troubles.passed_over[kind] == 1:
            logger.warning("%s: %s", url, error)

    def begin_pass(self, one: Pass) -> None:
        self.passes.append(one)
        self.later(lambda: listings.set_whole(self.db, one.last.id, False))

    def end_pass(self, one: Pass) -> None:
        one.done = True
        if one.whole and one.had_content and not one.last.found:
            # At once, so that a long archive is not read again after a kill.
            self.later(lambda: listings.set_settled(self.db, one.last.id, one.settled))

    def finish(self, stop: str | None = None) -> Outcome:
        """Judge the run, remove what is gone, and let go of the site. `stop` says why it ended early."""
        if self.outcome is None:
            with self._release:
                self.flush()
                self.later(lambda: self._conclude(stop))
                self.flush()
                if self.index and stop not in ("shutdown", "forced") and not self._storage_failed:
                    self._refresh(self.index)
                if self._storage_failed:
                    self._give_up()
        assert self.outcome
        return self.outcome

    def _refresh(self, index: "SiteIndex") -> None:
        """In many transactions, since a large site would keep other writers waiting for minutes."""
        try:
            with storage_errors(self.path):
                for write in index.refresh():
                    with transaction(self.db):
                        write()
        except StorageError as error:
            self._storage_failed, self.troubles.fatal = True, f"storage failed: {error}"

    def _conclude(self, stop: str | None) -> None:
        db, brief, figures, troubles = self.db, self.brief, self.figures, self.troubles
        tallies = removal.tally(db, self.site)
        count = Count.of(self.passes, tallies, brief.max_drop)
        accepted = brief.accept_drop and bool(count.dropped or count.found)
        waived = count.missed(brief.min_rows, brief.max_drop)
        missed = [] if accepted else waived
        usable = bool(count.found) or self._rightly_empty(count, accepted)
        dropped = {one.last.id for one, _, _ in count.dropped}
        if usable and not missed and (brief.accept_drop or not troubles.rows_unknown):
            ids = [one.last.id for one in count.conclusive]
            at_once = (dropped or ids) if waived else ()
            figures.rows_removed += removal.sweep(db, self.site, self.run, ids, at_once)
            self.pages.sweep(ids, at_once)
            if self.index:
                self.index.store.remove_swept()
            for number in ids:
                listings.set_found(db, number, tallies.get(number, removal.Tally()).found)
        for one in self.passes:
            self._remember(one, trusted=usable and one.whole and (accepted or one.last.id not in dropped))
        if not stop and not troubles.fatal:
            self.pages.finish()
        figures.urls_known = figures.urls_known or self.pages.count()
        self._end(*judge(troubles, figures, usable, missed, stop), rows=count.found)

    def _rightly_empty(self, count: Count, accepted: bool) -> bool:
        figures = self.figures
        if self.brief.text_only:
            rest_known = self.listings_skipped and not figures.pages_failed
            return any(one.had_content for one in self.passes) or bool(rest_known)
        if not self.brief.min_rows:
            return any(one.had_content or one.whole for one in self.passes) or not self.passes
        if figures.pages_failed or self.troubles.fatal or self.troubles.rejected_cells:
            return False
        return accepted or bool(self.listings_skipped and count.total and not count.dropped)

    def _remember(self, one: Pass, trusted: bool) -> None:
        number = one.last.id
        listings.set_whole(self.db, number, trusted)
        listings.set_settled(self.db, number, one.settled if trusted else listings.UNSETTLED)
        if one.trail is not None and (trusted or len(one.trail) > len(one.last.trail)):
            listings.set_trail(self.db, number, one.trail, one.bare_end)

    def _end(self, status: str, reason: str | None, rows: int) -> None:
        reason = reason and self.brief.secrets.mask(reason)
        seconds = time.monotonic() - self._started
        self.outcome = Outcome(
            self.brief.site, self.run, status, reason, self.figures, rows, seconds, self.troubles.passed_over
        )
        runs.end_run(self.db, self.run, status, reason)

    def _give_up(self) -> None:
        """If even this small write fails, the next run marks this one as killed."""
        with suppress(StorageError), storage_errors(self.path):
            self.db.execute("PRAGMA busy_timeout = 5000")
            self._end("failed", self.troubles.fatal, rows=0)
