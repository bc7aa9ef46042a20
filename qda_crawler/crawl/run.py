"""What one run keeps open: the site's lock, the `runs` row, and the tally that its verdict is made from."""

import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qda_crawler.crawl import freshness
from qda_crawler.crawl.checks.verdict import ListingTally, Verdict, judge, suggests_redesign, with_staleness
from qda_crawler.crawl.outcome import Outcome
from qda_crawler.crawl.processor import PageCorrection, Processor
from qda_crawler.crawl.registration import RunConfig, end_long_pause, register_site
from qda_crawler.crawl.tasks import Fetch, PageCommit
from qda_crawler.errors import StorageError
from qda_crawler.items import Page
from qda_crawler.problems import Problem
from qda_crawler.store import kept_pages, listings, runs, sites
from qda_crawler.store.database import connect, lock_site, stop_request, storage_errors, timestamp, transaction
from qda_crawler.store.listings import Completion, LastPass
from qda_crawler.store.moments import RunKind, Timeline
from qda_crawler.store.pages import PageRecords
from qda_crawler.store.passes import PassEffect
from qda_crawler.store.tempmap import TempMap
from qda_crawler.store.writer import BatchWriter, wait_at_most
from qda_crawler.wording import shorten

if TYPE_CHECKING:
    from qda_crawler.crawl.kept.edits import Edits
    from qda_crawler.search.index import SiteIndex

logger = logging.getLogger(__name__)
_MAX_WARNINGS = 20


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
    def completion(self) -> Completion:
        return freshness.completion_after(
            self.last.completion,
            had_content=self.had_content,
            past_refresh=self.past_refresh,
            lacked_table=self.first_page_lacked_table,
        )


class Run(Processor):
    """A crawl's processor. With no `path`, the run has a database of its own that ends with it."""

    def __init__(self, path: Path | None, config: RunConfig, on_abort: Callable[[], None]) -> None:
        self.path = path
        self._on_abort = on_abort
        self.passes: dict[int, Pass] = {}
        self._rows_read = 0
        self._warned: set[str] = set()
        self._skipped_links: Counter[str] = Counter()
        self._started = time.monotonic()
        with ExitStack() as stack, storage_errors(path):
            if path:
                stack.enter_context(lock_site(path, config.name))
                (request := stop_request(path, config.name)).unlink(missing_ok=True)
                stack.callback(request.unlink, missing_ok=True)
            db = stack.enter_context(closing(connect(path)))
            with transaction(db):
                self._begin(db, config)
            self.writer = BatchWriter(db, path, self.id, self.figures, self.abort)
            #: The listing and the address of each page that is requested and not yet committed, by rank.
            self.pending: TempMap[tuple[int, str]] = stack.enter_context(closing(TempMap()))
            self._resources = stack.pop_all()
        fields = {} if self.rows.had_rows else config.site.fields
        self._always_null = {name for name in self.shape.metrics if name in fields and not fields[name].optional}

    def _begin(self, db: sqlite3.Connection, config: RunConfig) -> None:
        now = timestamp()
        site = sites.site_named(db, config.name) or sites.create_site(db, config.name)
        site, shape, memory = register_site(db, site, config)
        timeline = Timeline(db, site.id, RunKind.REBUILD if config.expect.rebuild else RunKind.CRAWL)
        runs.begin_run(db, config.name, timeline.run, now)
        super().__init__(db, site, timeline, config, memory)
        self.shape = shape
        # A rebuild leaves the stored rows in their old shape until it has read a row, since the site may be down.
        if not (config.expect.rebuild and self.rows.had_rows):
            self.rows.reshape(shape, now)
        self.index = self._open_index(site)
        self.pages = PageRecords(db, site.id, self.id)
        self._may_be_corrected = config.keeps_bodies and self.rows.had_rows and site.shape.key == shape.key
        end_long_pause(db, config.name, self.pages)

    def _open_index(self, site: sites.StoredSite) -> "SiteIndex | None":
        config = self.config
        if not config.site.search and site.name not in sites.searchable(self.db):
            return None
        from qda_crawler.search.index import open_index

        return open_index(self.db, site, config.secrets, enabled=config.site.search, rebuild=config.expect.rebuild)

    def corrections_before(self, commit: PageCommit) -> list[PageCorrection]:
        """Return what an edit of the site file changes in the stored rows that this page is about to replace."""
        if not (self._may_be_corrected and commit.result.fetch is Fetch.DOWNLOADED):
            return []
        try:
            with storage_errors(self.path):
                return self._edits.corrections_before(commit) if self._edits else []
        except StorageError as error:
            self.writer.fail(error)
            return []

    @cached_property
    def _edits(self) -> "Edits | None":
        if not (sources := kept_pages.read_by_others(self.db, self.rows.site.id, self.config.site.extraction_digest)):
            return None
        from qda_crawler.crawl.kept.edits import Edits

        return self._resources.enter_context(closing(Edits(self, sources)))

    def note_lack(self, url: str, cause: str) -> None:
        if not self.tally.first_lack:
            self.note(first_lack=f"{url}: {cause}")

    def note_rows(self, page: Page) -> None:
        self._rows_read += len(page.rows) + page.keyless
        for block in page.rows.blocks() if self._always_null else ():
            columns = {name: block.column(name) for name in self._always_null}
            self._always_null = {
                name for name, one in columns.items() if not one.missing and one.values.count(None) == block.size
            }
            if not self._always_null:
                break

    def warn_once(self, message: str, topic: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            logger.warning("%s", self.config.secrets.mask(message))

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
        self.writer.add(partial(listings.register, self.db, self.rows.site.id, names, self.config.has_all_listings))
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
            self.writer.add(partial(listings.set_completion, self.db, ended.last.id, ended.completion))

    def finish(self, stop: str | None) -> Outcome:
        """Judge the run, remove the rows that are gone, and release the site. `stop` says why it ended early."""
        with self._resources:
            self.note(stop=stop)
            self.writer.flush()
            self.writer.add(self._conclude)
            self.writer.flush()
            if self.index and stop not in ("shutdown", "forced", "on request") and not self.writer.failed:
                self._refresh_index(self.index)
            if self.writer.failed:
                self._verdict = Verdict("failed", self.tally.fatal)
                # If even this small write fails, the next run marks this one as killed.
                with suppress(StorageError), storage_errors(self.path):
                    wait_at_most(self.db, seconds=5)
                    with transaction(self.db):
                        runs.end_run(self.db, self.id, "failed", self._reason, timestamp())
        seconds = time.monotonic() - self._started
        status = self._verdict.status
        corrected = max(self.rows.rows_corrected, self.rows.rows_withdrawn)
        return Outcome(
            self.config.name,
            self.id,
            status,
            [Problem(status, line) for line in (self._reason or "").splitlines()],
            self.figures,
            seconds,
            self._skipped_links,
            corrected,
        )

    @property
    def _reason(self) -> str | None:
        return self._verdict.reason and self.config.secrets.mask(self._verdict.reason)

    def _conclude(self) -> None:
        db, figures = self.db, self.figures
        counts, unread = self.rows.places.count_found(), self.pages.listings_with_unread_pages()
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
        self.note(rows_read=self._rows_read, rows_without_key=self.rows_without_key.total())
        self.note(listings=tallies, other_rows=sum(map(sum, counts.values())))
        verdict = self._verdict = judge(self.tally)
        if self.rows.had_rows and not self.config.python_spider and suggests_redesign(self.tally, verdict):
            advice = f"if the site was redesigned, `scrapy repair {self.config.name}` proposes the new selectors"
            self._verdict = replace(verdict, reason=f"{verdict.reason}\n{advice}")
        removes = self.config.site.remove or self.rows.has_new_key
        self.end(self._pass_effects(verdict, removes), timestamp())
        if removes and verdict.count_misses:
            self.pages.delete_unreached(verdict.count_misses, verdict.remove_at_once)
            if self.index:
                self.index.store.remove_deleted_pages()
        self._save_memory()
        self._check_staleness()
        for name in sorted(self._always_null) if figures.rows_added else ():
            logger.warning(
                "%s: fields.%s is NULL in every row; check it, or set optional = true", self.config.label, name
            )
        for tally in tallies:
            one, trusted = self.passes[tally.id], tally.id in verdict.trusted
            listings.set_whole(db, tally.id, trusted)
            listings.set_completion(db, tally.id, one.completion if trusted else Completion.INCOMPLETE)
            if tally.id in verdict.count_misses:
                listings.set_found(db, tally.id, tally.found)
            if one.positions is not None and (trusted or len(one.positions) > len(one.last.positions)):
                listings.set_positions(db, tally.id, one.positions, one.ends_without_table)
        if not self.tally.stop and not self.tally.fatal:
            self.pages.finish()
        figures.urls_known = figures.urls_known or self.pages.count()
        runs.end_run(db, self.id, self._verdict.status, self._reason, timestamp())

    def _check_staleness(self) -> None:
        """This comes after the removals, which are changes too."""
        limit, figures = self.config.site.expect.changes_within, self.figures
        if limit and not (figures.rows_added or figures.rows_changed or figures.rows_removed or self.tally.stop):
            since = datetime.fromisoformat(runs.unchanged_since(self.db, self.config.name))
            self._verdict = with_staleness(self._verdict, since, limit, datetime.now(UTC))

    def _pass_effects(self, verdict: Verdict, removes: bool) -> dict[int, PassEffect]:
        effects = dict.fromkeys(verdict.conclusive, PassEffect.NONE)
        if not removes:
            return effects | dict.fromkeys(verdict.count_misses, PassEffect.MISS)
        effects |= dict.fromkeys(verdict.count_misses, PassEffect.REMOVE_ON_SECOND_MISS)
        effects |= dict.fromkeys(verdict.remove_at_once, PassEffect.REMOVE)
        has_read_all = self.config.has_all_listings and self.passes and verdict.count_misses == self.passes.keys()
        if self.config.expect.rebuild and has_read_all:
            effects |= dict.fromkeys(listings.unlisted(self.db, self.rows.site.id), PassEffect.REMOVE)
        return effects

    def _save_memory(self) -> None:
        for definition, headers in self.headers.items():
            earlier = self.memory.headers.get(definition, ()) if self.checks_changes else ()
            self.memory.headers[definition] = sorted(headers.union(earlier))[:2]
        sites.save_memory(self.db, self.rows.site, self.memory)

    def _refresh_index(self, index: "SiteIndex") -> None:
        """Use many transactions, since one would keep other writers waiting for minutes on a large site."""
        try:
            with storage_errors(self.path):
                for write in index.refresh():
                    with transaction(self.db):
                        write()
        except StorageError as error:
            self.writer.fail(error)
