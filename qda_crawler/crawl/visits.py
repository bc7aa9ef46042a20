"""One page's way: is it due, fetch or replay it, pass its rows through the pipelines, queue its commit."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from itemadapter import ItemAdapter
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from qda_crawler.crawl.audience import items_may_change
from qda_crawler.crawl.cleaning import Cleaner, as_item
from qda_crawler.crawl.elsewhere import READING, ROLE
from qda_crawler.crawl.exchange import Courier, Exchange
from qda_crawler.crawl.failures import (
    NOT_FOUND,
    OUT_OF_RANGE,
    ForbiddenError,
    OffsiteError,
    StoppedError,
    describe,
    describe_status,
)
from qda_crawler.crawl.login import Session
from qda_crawler.crawl.notices import loss, reject_blank
from qda_crawler.crawl.passes import Pass
from qda_crawler.crawl.plan import Plan
from qda_crawler.crawl.recorder import Recorder
from qda_crawler.errors import FatalError, PageError, StorageError
from qda_crawler.extract.page import PageReader, Role
from qda_crawler.extract.select import declares_json
from qda_crawler.items import ADDRESS, Page, Reject, Row
from qda_crawler.store.database import timestamp
from qda_crawler.store.pages import StoredPage, pack, unpack
from qda_crawler.store.rows import Source

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Visit:
    request: Request
    role: Role
    within: Pass
    #: The cells that its rows get from the listing: vars, options and fields `on` the listing.
    context: Row
    rank: str
    #: Shown a listing's page before it is stored. False says that it lies past the end.
    accept: Callable[[Page], bool] = lambda page: True
    #: No page of this run said that it exists: its number was counted on, or its cursor is an earlier run's.
    guessed: bool = False


@dataclass(frozen=True, slots=True)
class Answer:
    kind: Literal["page", "refused", "missing", "failed"]
    page: Page
    #: For a rendered page: whether there is more, and the options of a dropdown.
    browser: dict[str, Any] | None = None
    #: It is missing by a status that could mean something else too.
    unsure: bool = False


class _SignedOutError(Exception):
    pass


class _MovedError(Exception):
    """Another address than last time answered 304, to a date that was not its own."""


def _ask_whether_changed(request: Request, stored: StoredPage | None) -> None:
    for header, value in (("If-None-Match", stored and stored.etag), ("If-Modified-Since", stored and stored.modified)):
        if value:
            request.headers[header] = value.encode("latin-1")
        else:
            request.headers.pop(header, None)


class Visitor:
    def __init__(self, crawler: Crawler, plan: Plan, reader: PageReader, recorder: Recorder) -> None:
        self._crawler, self._reader, self._recorder = crawler, reader, recorder
        self._site, self._secrets = plan.site, plan.secrets
        self.courier = Courier(crawler)
        self._session = Session(plan, self.courier) if plan.site.login else None
        self._witness: Visit | None = None
        self._cleaner = Cleaner({}, plan.site.locale, plan.site.timezone)
        shape = plan.site.shape
        self._columns = {**({ADDRESS: "url"} if ADDRESS in shape.key else {}), **shape.types}
        self._altered = items_may_change(crawler)
        self._has_feeds = bool(crawler.settings.getdict("FEEDS"))
        #: Called with each page that was fetched and is to be stored.
        self.on_page: Callable[[Page], None] = lambda page: None

    def identity(self, request: Request, role: Role) -> bytes:
        return self._crawler.request_fingerprinter.fingerprint(request) + role[:1].encode()

    async def visit(self, visit: Visit, identity: bytes | None = None) -> Answer:
        identity = identity or self.identity(visit.request, visit.role)
        stored = self._recorder.stored_page(identity)
        if visit.role == "followed" and stored.outcome in ("failed", "missing"):
            visit.within.broken |= stored.outcome == "failed"
            return Answer("refused", Page(visit.request.url))
        known = self._recall(visit, stored)
        if known and visit.role == "followed" and not self._is_due(stored):
            self._recorder.figures.pages_skipped += stored.outcome is None
            return self._replay(visit, identity, known, confirmed=False)
        if known and visit.request.method == "GET" and "browser" not in visit.request.meta:
            _ask_whether_changed(visit.request, stored)
        try:
            return await self._fetch_signed_in(visit, identity, stored, known)
        except (StoppedError, FatalError, StorageError):
            raise
        except (ForbiddenError, OffsiteError) as error:
            if visit.role == "followed" and not stored.content:
                self._recorder.passed_over(visit.request.url, error)
                return self._miss(visit, identity, describe(error))
            if visit.role == "followed" and isinstance(error, ForbiddenError) and stored.content:
                self._recorder.passed_over(visit.request.url, error)
                return self._replay(visit, identity, self._unpack(visit, stored.content)[0], confirmed=False)
            return self._fail(visit, identity, describe(error))
        except Exception as error:
            logger.debug("%s failed", visit.request, exc_info=True)
            return self._fail(visit, identity, describe(error))

    def _is_due(self, stored: StoredPage) -> bool:
        if stored.outcome or stored.unfinished:
            return False
        age = datetime.now(UTC) - datetime.fromisoformat(stored.fetched or "")
        return abs(age) >= self._site.follow.revisit

    def _recall(self, visit: Visit, stored: StoredPage) -> Page | None:
        """The page as it was stored, if that may stand in for fetching it."""
        if not stored.content or (stored.due and not stored.outcome):
            return None
        page, same_context = self._unpack(visit, stored.content)
        # Rows with other listing cells are new items, which pipelines and feeds must get to see.
        return page if same_context or not (self._altered or (self._has_feeds and stored.outcome)) else None

    def _unpack(self, visit: Visit, content: bytes) -> tuple[Page, bool]:
        page, context = unpack(content)
        if self._secrets:
            reveal = self._secrets.reveal
            page.links = [reveal(link) for link in page.links]
            page.next = [reveal(link) if isinstance(link, str) else link for link in page.next]
        if context != visit.context:
            page.rows = [{n: cell for n, cell in row.items() if n not in context} | visit.context for row in page.rows]
        return page, context == visit.context

    async def _fetch_signed_in(self, visit: Visit, identity: bytes, stored: StoredPage, known: Page | None) -> Answer:
        session = self._session
        if session is None:
            return await self._fetch_here(visit, visit.request, identity, stored, known)
        stale = 0
        for _ in range(2):
            await session.renew(stale)
            stale = session.generation
            try:
                answer = await self._fetch_here(visit, visit.request.copy(), identity, stored, known)
            except _SignedOutError:
                continue
            if answer.kind == "page" and visit.role != "sitemap":
                session.proven = True
                if not (self._witness or answer.page.empty or visit.request.meta.get("browser", {}).get("lease")):
                    self._witness = visit
            return answer
        raise session.signed_out()

    async def _fetch_here(
        self, visit: Visit, request: Request, identity: bytes, stored: StoredPage, known: Page | None
    ) -> Answer:
        try:
            return await self._fetch(visit, request, identity, stored, known)
        except _MovedError:
            request = request.copy()
            _ask_whether_changed(request, None)
            return await self._fetch(visit, request, identity, stored, None)

    async def _fetch(
        self, visit: Visit, request: Request, identity: bytes, stored: StoredPage, known: Page | None
    ) -> Answer:
        figures = self._recorder.figures
        request.meta[ROLE] = visit.role
        async with self.courier.send(request) as (response, exchange):
            reading = response.meta.get(READING)
            figures.bytes += reading.size if reading else len(response.body)
            if response.status == 304 and known:
                if self._secrets.mask(self._reader.address(response)) != known.url:
                    raise _MovedError
                figures.pages_unchanged += 1
                return self._replay(visit, identity, known, confirmed=True)
            if response.status in NOT_FOUND or (visit.guessed and response.status in OUT_OF_RANGE):
                await self._check_signed_in()
                if visit.role == "followed":
                    self._recorder.passed_over(request.url)
                missing = self._miss(visit, identity, describe_status(response))
                return replace(missing, unsure=response.status in OUT_OF_RANGE)
            if self._session and response.status in (401, 403):
                raise _SignedOutError
            if response.status >= 300:
                raise PageError(describe_status(response))
            browser = response.meta.get("browser_result")
            if browser and browser.get("options") is not None:
                return Answer("page", Page(response.url), browser)
            page = self._read(response, visit.role)
            if page.signed_out:
                raise _SignedOutError
            if page.empty and page.lacks and declares_json(response):
                await self._check_signed_in()
            emptied = self._check_no_notice(visit, page, stored)
            if not visit.accept(page):
                figures.pages_fetched += 1
                return Answer("refused", page, browser)
            kept = await self._emit(visit, page, exchange)
            figures.pages_fetched += 1
            # Were an emptied page replayed, one look at it would count as both of the passes that remove a row.
            self._store(visit, identity, kept, response, due=emptied or bool(kept.rejects))
            return Answer("page", page, browser)

    def _read(self, response: Response, role: Role) -> Page:
        reading = response.meta.get(READING)
        return reading.page() if reading else self._reader.read(response, role)

    async def _check_signed_in(self) -> None:
        """A 404, or an error in JSON, cannot pass `login.check`. A page that has passed it is asked instead."""
        if self._witness is None:
            return
        request = self._witness.request.copy()
        _ask_whether_changed(request, None)
        request.meta[ROLE] = self._witness.role
        async with self.courier.send(request) as (response, _):
            if response.status >= 500:
                raise PageError(f"the sign-in could not be checked: {describe_status(response)}")
            if response.status >= 300 or self._read(response, self._witness.role).empty:
                raise _SignedOutError

    def _check_no_notice(self, visit: Visit, page: Page, stored: StoredPage) -> bool:
        """Gives whether the page has lost all its rows."""
        followed, before = visit.role == "followed", Page("")
        doubtful = (not page.rows or page.rejects) if followed else page.digest and not page.links
        if doubtful and stored.content and not self._recorder.brief.accept_drop:
            before = unpack(stored.content)[0]
            if cause := loss(self._site, page, before, followed):
                raise PageError(cause)
        if followed:
            reject_blank(self._site, page)
        return bool(before.rows and not page.rows)

    async def _emit(self, visit: Visit, page: Page, exchange: Exchange) -> Page:
        """The page with the rows that come out of the pipelines."""
        rows = [self._recorder.masked({**visit.context, **row}) for row in page.rows]
        kept = replace(page, rows=rows, rejects=list(page.rejects))
        if not rows:
            return kept
        if not self.courier.has_audience:
            self._crawler.stats.inc_value("item_scraped_count", len(rows))
            return kept
        items = await exchange.emit([as_item(row, self._columns) for row in rows])
        if self._altered:
            shape = self._site.shape
            by_key = {shape.key_of(row): row for row in rows}
            kept.rows = []
            for item in items:
                values = ItemAdapter(item)
                read = getattr(item, "row", None) or by_key.get(
                    shape.key_of({n: (values.get(n), None, None) for n in shape.key})
                )
                row, rejects = self._cleaner.row(values, self._columns, read)
                kept.rejects += rejects
                if all(row.get(name, (None,))[0] is not None for name in shape.key):
                    kept.rows.append(row)
                else:
                    kept.keyless += 1
                    kept.rejects.append(Reject(shape.key[0], None, "a pipeline left the row without its key"))
        return kept

    def _source(self, visit: Visit, identity: bytes, page: Page) -> Source:
        return Source(self._secrets.mask(page.url), visit.within.last.id, visit.rank, identity)

    def _store(self, visit: Visit, identity: bytes, page: Page, response: Response, due: bool) -> None:
        recorder, mask = self._recorder, self._secrets.mask
        source = self._source(visit, identity, page)
        etag, modified = ((response.headers.get(name) or b"").decode("latin-1") for name in ("ETag", "Last-Modified"))
        content = None
        if visit.role == "followed" or etag or modified or page.digest:
            hidden = page
            if self._secrets:
                turns = [mask(link) if isinstance(link, str) else link for link in page.next]
                hidden = replace(page, url=source.url, links=[mask(link) for link in page.links], next=turns)
                hidden.link_rows, hidden.lacks = (
                    [recorder.masked(row) for row in page.link_rows],
                    page.lacks and mask(page.lacks),
                )
            content = pack(hidden, recorder.masked(visit.context))
        record = StoredPage(due, True, timestamp(), etag or None, modified or None, content, "read")

        def write() -> None:
            number = recorder.pages.save(identity, source.url, source.listing, record)
            if recorder.index and page.text:
                recorder.index.put(number, page.url, visit.request.url, page.text)
            recorder.write_rows(page.rows, page.rejects, page.keyless, source)

        recorder.later(write, page=identity, rows=1 + len(page.rows))
        self.on_page(page)

    def _replay(self, visit: Visit, identity: bytes, page: Page, confirmed: bool) -> Answer:
        if not visit.accept(page):
            return Answer("refused", page)
        recorder, source = self._recorder, self._source(visit, identity, page)

        def write() -> None:
            recorder.pages.keep(identity, source.listing, timestamp() if confirmed else None)
            recorder.write_rows(page.rows, (), 0, source)

        recorder.later(write, page=identity, rows=1 + len(page.rows))
        return Answer("page", page)

    def _miss(self, visit: Visit, identity: bytes, cause: str) -> Answer:
        self._recorder.later(lambda: self._recorder.pages.miss(identity), page=identity)
        if index := self._recorder.index:
            self._recorder.later(lambda: index.store.remove_missing(identity))
        return Answer("missing", Page(visit.request.url, lacks=cause))

    def _fail(self, visit: Visit, identity: bytes, cause: str) -> Answer:
        recorder, url = self._recorder, visit.request.url
        visit.within.broken = True
        recorder.page_failed(url, cause)
        if visit.role == "followed":
            shown = self._secrets.mask(url)
            recorder.later(lambda: recorder.pages.fail(identity, shown, visit.within.last.id), page=identity)
        return Answer("failed", Page(url))
