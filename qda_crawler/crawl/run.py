"""What one run keeps open: the site's lock, the `runs` row, and the tally that its verdict is made from."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qda_crawler.crawl import freshness
from qda_crawler.crawl.held import HeldValues
from qda_crawler.crawl.keeping import open_keeper
from qda_crawler.crawl.outcome import Outcome
from qda_crawler.crawl.registration import RunConfig, end_long_pause, register_site
from qda_crawler.crawl.verdict import ListingTally, RunTally, Verdict, judge, suggests_redesign, with_staleness
from qda_crawler.errors import StorageError
from qda_crawler.rows import Row
from qda_crawler.store import listings, removal, runs, sites
from qda_crawler.store.database import connect, lock_site, stop_request, storage_errors, transaction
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
        self.checks_changes = config.site.expect.steady and not (config.expect.accept_change or config.expect.rebuild)
        self._has_new_key, self._corrected = False, 0
        self._headers: dict[str, set[str]] = defaultdict(set)
        self._warned: set[str] = set()
        self._skipped_links: Counter[str] = Counter()
        self._started = time.monotonic()
        with ExitStack() as stack, storage_errors(path):
            if path:
                stack.enter_context(lock_site(path, config.name))
                (request := stop_request(path, config.name)).unlink(missing_ok=True)
                stack.callback(request.unlink, missing_ok=True)
            self.db = stack.enter_context(closing(connect(path)))
            with transaction(self.db):
                self.id = runs.begin_run(self.db, config.name)
                # `shape` has the fields so far. A Python spider adds to them.
                site, self.shape, self.memory = register_site(self.db, config, self.id)
                self.index = self._open_index(site)
                self.pages = PageRecords(self.db, site.id, self.id)
                self.keeper = open_keeper(self.db, site.id, self.id, config) if path else None
                end_long_pause(self.db, config.name, self.pages)
            self.rows = RowWriter(self.db, site, self.id, self.figures, config.expect.rebuild)
            self.held = HeldValues(self.rows, self.checks_changes)
            self.writer = BatchWriter(self.db, path, self.id, self.figures, self.abort)
            #: The listing and the address of each page that is requested and not yet committed, by rank.
            self.pending: TempMap[tuple[int, str]] = stack.enter_context(closing(TempMap()))
            self._resources = stack.pop_all()
        fields = {} if self.rows.had_rows else config.site.fields
        self._always_null = {name for name in self.shape.metrics if name in fields and not fields[name].optional}

    def _open_index(self, site: sites.StoredSite) -> "SiteIndex | None":
        config = self.config
        if not config.site.search and site.name not in sites.searchable(self.db):
            return None
        from qda_crawler.search.index import open_index

        return open_index(self.db, site, config.secrets, enabled=config.site.search, rebuild=config.expect.rebuild)

    def apply_shape(self) -> None:
        """Give the database this run's columns before rows are written. Call this in a transaction."""
        stored = self.rows.site
        if stored.shape != self.shape:
            if stored.shape.key != self.shape.key:
                self._has_new_key = True
                removal.mark_all_missed(self.db, stored)
            self.rows.site = sites.reshape(self.db, stored, self.shape, self.id)

    def note(self, **changes: Any) -> None:
        self.tally = replace(self.tally, **changes)

    def note_lack(self, url: str, cause: str) -> None:
        if not self.tally.first_lack:
            self.note(first_lack=f"{url}: {cause}")

    def note_header(self, definition: str, header: str) -> None:
        if len(self._headers[definition]) < 2:
            self._headers[definition].add(header)

    def note_values(self, rows: Sequence[Row]) -> None:
        self._always_null = {n for n in self._always_null if all(n in row and row[n][0] is None for row in rows)}

    def problem(self, message: str) -> None:
        """Make the run partial for a cause that is not one page's."""
        if message not in self.tally.problems:
            self.note(problems=(*self.tally.problems[:10], message))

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
            self.writer.add(partial(listings.set_settled, self.db, ended.last.id, ended.settled))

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
                    self.db.execute("PRAGMA busy_timeout = 5000")
                    with transaction(self.db):
                        runs.end_run(self.db, self.id, "failed", self._reason)
        seconds = time.monotonic() - self._started
        status = self._verdict.status
        return Outcome(
            self.config.name, self.id, status, self._reason, self.figures, seconds, self._skipped_links, self._corrected
        )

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
        if self.rows.had_rows and not self.config.python_spider and suggests_redesign(self.tally, verdict):
            advice = f"if the site was redesigned, `scrapy repair {self.config.name}` proposes the new selectors"
            self._verdict = replace(verdict, reason=f"{verdict.reason}\n{advice}")
        if not (self.rows.baselines.is_empty or self.config.expect.rebuild):
            self.rows.baselines.withdraw_former_rows(self.rows.site, self.id, verdict.trusted)
        self._corrected = self.rows.baselines.count_corrected(self.id)
        if verdict.count_misses and (self.config.site.remove or self._has_new_key):
            self._remove_rows(verdict)
        if self.keeper:
            self.keeper.finish(verdict.conclusive)
        runs.delete_repeated_rejects(db, self.config.name, self.id)
        self._save_memory()
        self._check_staleness()
        for name in sorted(self._always_null) if figures.rows_added else ():
            logger.warning(
                "%s: fields.%s is NULL in every row; check it, or set optional = true", self.config.label, name
            )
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
        runs.end_run(db, self.id, self._verdict.status, self._reason)

    def _check_staleness(self) -> None:
        """This comes after the removals, which are changes too."""
        limit, figures = self.config.site.expect.changes_within, self.figures
        if limit and not (figures.rows_added or figures.rows_changed or figures.rows_removed or self.tally.stop):
            since = datetime.fromisoformat(runs.unchanged_since(self.db, self.config.name))
            self._verdict = with_staleness(self._verdict, since, limit, datetime.now(UTC))

    def _remove_rows(self, verdict: Verdict) -> None:
        db, site, scope = self.db, self.rows.site, (verdict.count_misses, verdict.remove_at_once)
        self.figures.rows_removed += removal.remove_unseen(db, site, self.id, *scope)
        if self.config.expect.rebuild and self.config.has_all_listings and verdict.count_misses == self.passes.keys():
            self.figures.rows_removed += removal.remove(db, site, self.id, removal.UNLISTED)
        self.pages.delete_unreached(*scope)
        if self.index:
            self.index.store.remove_deleted_pages()

    def _save_memory(self) -> None:
        for definition, headers in self._headers.items():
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
