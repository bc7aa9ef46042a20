"""What one run keeps open: the site's lock, the `runs` row, and the tally that its verdict is made from."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qda_crawler.crawl import freshness
from qda_crawler.crawl.outcome import Outcome
from qda_crawler.crawl.verdict import Expectations, ListingTally, RunTally, Verdict, judge
from qda_crawler.errors import InputError, StorageError
from qda_crawler.items import RowShape
from qda_crawler.sitefile.schema import Site
from qda_crawler.sitefile.secrets import Secrets
from qda_crawler.store import listings, removal, runs, sites
from qda_crawler.store.database import connect, lock_site, storage_errors, transaction
from qda_crawler.store.listings import LastPass, Settled
from qda_crawler.store.pages import PageRecords
from qda_crawler.store.rows import RowWriter
from qda_crawler.store.tempmap import TempMap
from qda_crawler.store.writer import BatchWriter
from qda_crawler.wording import shorten

if TYPE_CHECKING:
    from qda_crawler.search.index import SiteIndex

logger = logging.getLogger(__name__)
_MAX_WARNINGS = 20


@dataclass(frozen=True)
class RunConfig:
    name: str
    #: What messages call the site file or the Python spider.
    label: str
    site: Site
    shape: RowShape
    secrets: Secrets
    expect: Expectations
    #: A Python spider's fields turn up during the run, and its pages have no records.
    python_spider: bool = False
    rebuild: bool = False


@dataclass(slots=True)
class Pass:
    """One reading of a listing. See `ListingTally` and `LastPass` for the members that they share."""

    last: LastPass
    label: str = ""
    group: str = ""
    #: The listing's date is older than `refresh`, and it is not expected to be published late.
    past_refresh: bool = False
    #: The listing's pages, and those that they link to, have all been dealt with.
    done: bool = False
    failed: bool = False
    shortened: bool = False
    had_content: bool = False
    first_page_lacked_table: bool = False
    #: It is None until the listing's end has been found.
    positions: list[Any] | None = None
    ends_without_table: bool = False

    @property
    def settled(self) -> Settled:
        return freshness.settled_after(
            self.last.settled,
            had_content=self.had_content,
            past_refresh=self.past_refresh,
            lacked_table=self.first_page_lacked_table,
        )


class Run:
    """With no `path`, the run has a database of its own that ends with it."""

    def __init__(self, path: Path | None, config: RunConfig, on_abort: Callable[[], None]) -> None:
        self.path, self.config, self._on_abort = path, config, on_abort
        self.figures, self.tally = runs.Figures(), RunTally(config.expect)
        self.passes: dict[int, Pass] = {}
        self.rows_read = self.rows_without_key = 0
        self._skipped_links: Counter[str] = Counter()
        self._started = time.monotonic()
        with ExitStack() as stack, storage_errors(path):
            if path:
                stack.enter_context(lock_site(path, config.name))
            self.db = stack.enter_context(closing(connect(path)))
            with transaction(self.db):
                self.id = runs.begin_run(self.db, config.name)
                site = self._register_site()
                self.index = self._open_index(site)
            self.rows = RowWriter(self.db, site, self.id, self.figures)
            self.pages = PageRecords(self.db, site.id, self.id)
            self.writer = BatchWriter(self.db, path, self.id, self.figures, self.abort)
            #: The listing and the address of each page that is requested and not yet committed, by rank.
            self.pending: TempMap[tuple[int, str]] = stack.enter_context(closing(TempMap()))
            self._resources = stack.pop_all()
        #: The fields so far. The database gets a Python spider's new ones with the next batch.
        self.shape = site.shape

    def _register_site(self) -> sites.StoredSite:
        db, config, shape = self.db, self.config, self.config.shape
        site = sites.all_sites(db).get(config.name) or sites.create_site(db, config.name)
        conflict = sites.conflict(site.shape, shape)
        if conflict and not config.rebuild and sites.count_rows(db, site):
            raise InputError(
                f"{config.label}: {conflict}; change it back, or run `scrapy crawl {config.name} --rebuild`, "
                "which closes the current rows and keeps their history"
            )
        if config.rebuild:
            self.figures.rows_removed = removal.remove(db, site, self.id)
            listings.forget_counts(db, site.id)
        elif config.python_spider and not conflict:
            shape = replace(shape, types={**site.shape.types, **shape.types})
        digest = "" if config.python_spider else config.site.extraction_digest
        if config.rebuild or conflict or site.extraction_digest != digest:
            sites.forget_pages(db, site, digest)
        return sites.reshape(db, site, shape)

    def _open_index(self, site: sites.StoredSite) -> "SiteIndex | None":
        config = self.config
        if not config.site.search and site.name not in sites.searchable(self.db):
            return None
        from qda_crawler.search.index import open_index

        return open_index(self.db, site, config.secrets, enabled=config.site.search, rebuild=config.rebuild)

    def reshape(self, shape: RowShape) -> None:
        def write() -> None:
            self.rows.site = sites.reshape(self.db, self.rows.site, shape)

        self.shape = shape
        self.writer.add(write)

    def note(self, **changes: Any) -> None:
        self.tally = replace(self.tally, **changes)

    def note_lack(self, url: str, cause: str) -> None:
        if not self.tally.first_lack:
            self.note(first_lack=f"{url}: {cause}")

    def abort(self, cause: str) -> None:
        """End the run because no further page can be fetched or stored."""
        self.note(fatal=self.tally.fatal or cause)
        self._on_abort()

    def page_failed(self, listing: int, url: str, cause: str) -> None:
        message = self.config.secrets.mask(f"{url}: {cause}")
        self.passes[listing].failed = True
        self.figures.pages_failed += 1
        self.note(pages_failed=self.figures.pages_failed, first_failure=self.tally.first_failure or message)
        logger.log(logging.WARNING if self.figures.pages_failed <= _MAX_WARNINGS else logging.INFO, "%s", message)

    def link_skipped(self, url: str, label: str, warning: str | None = None) -> None:
        """Count a followed link that gives no page and is no failure, such as a dead one."""
        self._skipped_links[label] += 1
        if warning and self._skipped_links[label] <= _MAX_WARNINGS:
            logger.warning("%s: %s", shorten(self.config.secrets.mask(url), 300), warning)

    def register_listings(self, names: Iterable[str]) -> None:
        self.writer.add(partial(listings.register, self.db, self.rows.site.id, names))
        self.writer.flush()

    def last_pass(self, name: str) -> LastPass:
        with storage_errors(self.path):
            return listings.last_pass(self.db, self.rows.site.id, name)

    def begin_pass(self, new: Pass) -> None:
        self.passes[new.last.id] = new
        self.writer.add(partial(listings.set_whole, self.db, new.last.id, False))

    def end_pass(self, ended: Pass) -> None:
        ended.done = True
        if ended.had_content and not ended.failed and not ended.last.found:
            # This is saved at once, so that a long archive is not read again after a kill.
            self.writer.add(partial(listings.set_settled, self.db, ended.last.id, ended.settled))

    def finish(self, stop: str | None) -> Outcome:
        """Judge the run, remove the rows that are gone, and release the site. `stop` says why it ended early."""
        with self._resources:
            self.note(stop=stop)
            self.writer.flush()
            self.writer.add(self._conclude)
            self.writer.flush()
            if self.index and stop not in ("shutdown", "forced") and not self.writer.failed:
                self._refresh_index(self.index)
            if self.writer.failed:
                self._verdict = Verdict("failed", self.tally.fatal)
                # If even this small write fails, the next run marks this one as killed.
                with suppress(StorageError), storage_errors(self.path):
                    self.db.execute("PRAGMA busy_timeout = 5000")
                    runs.end_run(self.db, self.id, "failed", self._reason)
        seconds = time.monotonic() - self._started
        status = self._verdict.status
        return Outcome(self.config.name, self.id, status, self._reason, self.figures, seconds, self._skipped_links)

    @property
    def _reason(self) -> str | None:
        return self._verdict.reason and self.config.secrets.mask(self._verdict.reason)

    def _conclude(self) -> None:
        db, figures = self.db, self.figures
        counts, unread = removal.count_found(db, self.rows.site), self.pages.listings_with_unread_pages()
        tallies = tuple(
            ListingTally(
                number,
                *counts.pop(number, (0, 0)),
                found_before=one.last.found,
                whole=one.done and not one.failed,
                shortened=one.shortened or number in unread,
                had_content=one.had_content,
                label=one.label,
                group=one.group,
            )
            for number, one in self.passes.items()
        )
        self.note(rows_read=self.rows_read, rows_without_key=self.rows_without_key)
        self.note(listings=tallies, other_rows=sum(map(sum, counts.values())))
        verdict = self._verdict = judge(self.tally)
        if verdict.count_misses:
            scope = verdict.count_misses, verdict.remove_at_once
            figures.rows_removed += removal.remove_unseen(db, self.rows.site, self.id, *scope)
            self.pages.delete_unreached(*scope)
            if self.index:
                self.index.store.remove_deleted_pages()
        for tally in tallies:
            one, trusted = self.passes[tally.id], tally.id in verdict.trusted
            listings.set_whole(db, tally.id, trusted)
            listings.set_settled(db, tally.id, one.settled if trusted else Settled.NO)
            if tally.id in verdict.count_misses:
                listings.set_found(db, tally.id, tally.found)
            if one.positions is not None and (trusted or len(one.positions) > len(one.last.positions)):
                listings.set_positions(db, tally.id, one.positions, one.ends_without_table)
        if not self.tally.stop and not self.tally.fatal:
            self.pages.finish()
        figures.urls_known = figures.urls_known or self.pages.count()
        runs.end_run(db, self.id, verdict.status, self._reason)

    def _refresh_index(self, index: "SiteIndex") -> None:
        """Use many transactions, since one would keep other writers waiting for minutes on a large site."""
        try:
            with storage_errors(self.path):
                for write in index.refresh():
                    with transaction(self.db):
                        write()
        except StorageError as error:
            self.writer.fail(error)
