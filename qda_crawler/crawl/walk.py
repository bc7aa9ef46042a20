"""The walk over a site: which listing or link is next, and when each pass is over."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter

from qda_crawler.crawl.archive import Archive
from qda_crawler.crawl.chain import Chain, Job
from qda_crawler.crawl.clicking import render, steps_for
from qda_crawler.crawl.failures import StoppedError, describe
from qda_crawler.crawl.paging import read_chain
from qda_crawler.crawl.passes import Pass
from qda_crawler.crawl.plan import Listing, Plan
from qda_crawler.crawl.recent import Recent
from qda_crawler.crawl.recorder import Recorder
from qda_crawler.crawl.visits import Answer, Visit, Visitor
from qda_crawler.extract.page import PageReader
from qda_crawler.items import Page, Row, compact_json, row_from_json
from qda_crawler.store import listings
from qda_crawler.store.frontier import Frontier

logger = logging.getLogger(__name__)


@dataclass
class OpenListing:
    """A listing whose pass is under way."""

    listing: Listing
    within: Pass
    #: Its jobs and links that have not ended.
    work: int = 0
    conclusions: list[Callable[[], None]] = field(default_factory=list)


class Walk:
    """As many workers as Scrapy allows requests. Each takes a waiting link, else more pages, else a listing."""

    def __init__(self, crawler: Crawler, plan: Plan, reader: PageReader, recorder: Recorder) -> None:
        self.plan, self.recorder = plan, recorder
        self.visitor = Visitor(crawler, plan, reader, recorder)
        self._crawler = crawler
        self._limit = crawler.settings.getint("CONCURRENT_REQUESTS") or 256
        self._max_depth = crawler.settings.getint("DEPTH_LIMIT")
        self._max_length = crawler.settings.getint("URLLENGTH_LIMIT")
        self._listings = plan.listings()
        self._open: dict[int, OpenListing] = {}
        self._spawned: deque[tuple[OpenListing, Iterator[Job]]] = deque()
        self._frontier = Frontier()
        self._recent = Recent()
        self._archive = Archive()
        self._fetching: dict[bytes, asyncio.Event] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._room = asyncio.Event()

    @property
    def waiting(self) -> int:
        return len(self._frontier)

    def resize(self, limit: int) -> None:
        self._limit = limit
        self._room.set()

    async def run(self) -> None:
        recorder, courier = self.recorder, self.visitor.courier
        names = (listing.name for listing in self.plan.listings())
        recorder.later(partial(listings.register, recorder.db, recorder.site.id, names))
        recorder.flush()
        try:
            while True:
                self._room.clear()
                while len(self._running) < self._limit and not (courier.stopped or recorder.troubles.fatal):
                    if (found := self._next_job()) is None:
                        break
                    self._running.add(asyncio.create_task(self._work(*found)))
                if not self._running:
                    break
                await self._room.wait()
                recorder.flush(if_full=True)
        except Exception as error:
            self._abandon(error)
        finally:
            self._frontier.close()
        self._archive.keep_awaited()
        if self.plan.site.follows and next(self._listings, None):
            # A listing that was never begun may lead to the pages that the others have lost.
            for one in recorder.passes:
                one.cut = True

    def _next_job(self) -> tuple[OpenListing, Job] | None:
        if self._frontier:
            index, *link = self._frontier.pop()
            return self._open[index], partial(self._follow, self._open[index], *link)
        while self._spawned:
            entry, jobs = self._spawned[0]
            if job := next(jobs, None):
                entry.work += 1
                return entry, job
            self._spawned.popleft()
            self._done(entry)
        for listing in self._listings:
            if found := self._begin(listing, skip=listing.old):
                return found
        witness = None if self._running else self._archive.witness()
        return self._begin(witness, skip=False) if witness else None

    def _begin(self, listing: Listing, skip: bool) -> tuple[OpenListing, Job] | None:
        recorder = self.recorder
        last = listings.last_pass(recorder.db, recorder.site.id, listing.name)
        if skip and last.settled == listings.SETTLED:
            self._archive.skipped(listing, bool(last.found))
            recorder.listings_skipped += 1
            recorder.figures.pages_skipped += len(last.trail) or 1
            return None
        group = compact_json(listing.cells) if self.plan.site.follows else listing.name
        entry = self._open[listing.index] = OpenListing(listing, Pass(last, listing.label, group, listing.old), work=1)
        recorder.begin_pass(entry.within)
        chain = Chain(self, listing, entry.within, listing.cells, f"{listing.index:06d}", steps_for(self.plan, listing))
        return entry, partial(read_chain, chain)

    async def _work(self, entry: OpenListing, job: Job) -> None:
        try:
            await job()
            self._done(entry)
        except StoppedError:
            pass
        except Exception as error:
            self._abandon(error)
        finally:
            self._running.discard(asyncio.current_task())
            self._room.set()

    def _abandon(self, error: Exception) -> None:
        logger.info("The run cannot go on", exc_info=error)
        self.recorder.troubles.fatal = self.recorder.troubles.fatal or describe(error)

    def _done(self, entry: OpenListing) -> None:
        entry.work -= 1
        if not entry.work:
            for conclude in entry.conclusions:
                conclude()
            self.recorder.end_pass(entry.within)
            self._archive.ended(entry.listing, entry.within)
            del self._open[entry.listing.index]

    def spawn(self, listing: Listing, jobs: Iterable[Job], then: Callable[[], None] | None = None) -> None:
        """Add jobs to a listing's pass. `then` is called once the pass has no work left."""
        entry = self._open[listing.index]
        entry.work += 1
        entry.conclusions += [then] if then else []
        self._spawned.append((entry, iter(jobs)))
        self._room.set()

    def send_signal(self, signal: object, **arguments: Any) -> None:
        self._crawler.signals.send_catch_log(signal, **arguments)

    async def read(self, listing: Listing, visit: Visit) -> Answer:
        """Read a page of the listing itself, and queue its links."""
        follows = self.plan.site.follows
        if follows and visit.role == "listing" and not visit.request.body:
            self._is_new(visit.request.url, visit.context)
        answer = await self.visitor.visit(visit)
        if follows and answer.kind == "page":
            self._queue_links(self._open[listing.index], answer.page, visit, depth=1)
        return answer

    async def _follow(self, entry: OpenListing, url: str, context: dict[str, Any], rank: str, depth: int) -> None:
        request = self._link_request(entry.listing, url)
        identity = self.visitor.identity(request, "followed")
        # Another listing, or another row of this one, may lead to the same page: it is fetched only once.
        while other := self._fetching.get(identity):
            await other.wait()
        done = self._fetching[identity] = asyncio.Event()
        visit = Visit(request, "followed", entry.within, row_from_json(context), rank)
        try:
            answer = await self.visitor.visit(visit, identity)
        finally:
            del self._fetching[identity]
            done.set()
        if answer.page.lacks:
            troubles = self.recorder.troubles
            troubles.first_lack = troubles.first_lack or f"{url}: {answer.page.lacks}"
        if answer.kind == "page":
            self._queue_links(entry, answer.page, visit, depth + 1)

    def _link_request(self, listing: Listing, url: str) -> Request:
        return render(self.plan, self.plan.link_request(listing, url), [], followed=True)

    def _queue_links(self, entry: OpenListing, page: Page, visit: Visit, depth: int) -> None:
        if not page.links or 0 < self._max_depth < depth:
            return
        index = entry.listing.index
        fresh: list[list[Any]] = []
        for position, url in enumerate(page.links):
            context = visit.context | page.link_rows[position] if page.link_rows else visit.context
            if self._is_new(url, context):
                # Which page finds a link first is chance, so deeper pages rank by their address.
                rank = f"{visit.rank}/{position:07d}" if depth == 1 else f"{index:06d}~{url}"
                fresh.append([index, url, context, rank, depth])
        if len(fresh) < len(page.links):
            self._crawler.stats.inc_value("dupefilter/filtered", len(page.links) - len(fresh))
        if self._max_length:
            fresh = [link for link in fresh if len(link[1]) <= self._max_length]
        entry.work += len(fresh)
        self._frontier.extend(fresh)
        self._room.set()

    def _is_new(self, url: str, context: Row) -> bool:
        """Whether this run meets the address for the first time with these listing cells."""
        cells = compact_json(context) if context else ""
        if self._recent.seen(url + cells):
            return False
        dupefilter: BaseDupeFilter = self._crawler.engine.scheduler.df  # type: ignore[union-attr]
        return not dupefilter.request_seen(render(self.plan, Request(url, body=cells), [], followed=True))

    def is_known(self, listing: Listing, page: Page, context: Row) -> bool:
        """To earlier runs: what another listing has stored in this one is still new."""
        recorder, site = self.recorder, self.plan.site
        keys = [site.shape.key_of(recorder.masked(context | row)) for row in page.rows]
        if (page.keyless or page.digest) and not keys and not page.links:
            return False
        if keys and recorder.writer.has_new(keys):
            return False
        requests = (self._link_request(listing, url) for url in page.links)
        return all(recorder.pages.was_read(self.visitor.identity(request, "followed")) for request in requests)
