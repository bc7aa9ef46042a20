"""Recording a Python spider, which counts as one listing and finds its own way through a site."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from itemadapter import ItemAdapter
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from qda_crawler.canonical import canonical_url
from qda_crawler.crawl.cleaning import Cleaner, as_item, type_of
from qda_crawler.crawl.failures import NOT_FOUND, ForbiddenError, StoppedError, describe, describe_status
from qda_crawler.crawl.passes import Pass
from qda_crawler.crawl.recorder import Recorder
from qda_crawler.errors import FatalError
from qda_crawler.items import RESERVED_NAMES, Reject, Row, RowItem
from qda_crawler.store import listings
from qda_crawler.store.rows import Source
from qda_crawler.store.sites import UNTYPED

_ORDER = "qda_order"


class CleanItem(RowItem):
    __slots__ = ("rejects",)
    rejects: list[Reject]


@dataclass
class _Sheet:
    """Rows of one response that wait for the next commit."""

    source: Source
    rows: list[Row] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    keyless: int = 0


class Collector:
    def __init__(self, crawler: Crawler, recorder: Recorder, cleaner: Cleaner) -> None:
        self._recorder, self._cleaner = recorder, cleaner
        self._shape = recorder.site.shape
        self._order = count(1)
        self._sheets: dict[str, _Sheet] = {}
        recorder.later(lambda: listings.register(recorder.db, recorder.site.id, ["[]"]))
        recorder.flush()
        self._pass = Pass(listings.last_pass(recorder.db, recorder.site.id, "[]"))
        recorder.begin_pass(self._pass)
        crawler.signals.connect(self._scheduled, signals.request_scheduled)
        crawler.signals.connect(self._received, signals.response_received)
        crawler.signals.connect(self.error, signals.spider_error)

    def end(self) -> None:
        self._pass.had_content = bool(self._recorder.figures.pages_fetched)
        self._recorder.end_pass(self._pass)

    def clean(self, item: Any) -> CleanItem:
        values = ItemAdapter(item).asdict()
        self._learn_fields(values)
        row, rejects = self._cleaner.row(values, self._shape.types, None)
        clean = CleanItem(as_item(row, self._shape.types))
        clean.row, clean.rejects = row, rejects
        return clean

    def _learn_fields(self, values: Mapping[str, Any]) -> None:
        types = dict(self._shape.types)
        for name, value in values.items():
            if name not in types and (
                not isinstance(name, str)
                or not name.isprintable()
                or name.casefold() in map(str.casefold, (*types, *RESERVED_NAMES))
            ):
                raise ValueError(f"{name!r} cannot name a column, or is taken, letter case aside")
            if types.get(name, UNTYPED) == UNTYPED:
                single = value[0] if isinstance(value, list) and len(value) == 1 else value
                types[name] = type_of(single) or UNTYPED
        if types != self._shape.types:
            self._shape = replace(self._shape, types=types)
            self._sheets.clear()  # Later rows must be written after the new column is there.
            self._recorder.reshape(self._shape)

    def keep(self, item: CleanItem | None, response: object) -> None:
        if item is None:
            return
        sheet = self._sheet(response)
        sheet.rejects += item.rejects
        lacking = [name for name in self._shape.key if item.get(name) is None]
        if not lacking:
            sheet.rows.append(item.row)
            return
        sheet.keyless += 1
        if not any(reject.field in lacking for reject in item.rejects):
            sheet.rejects.append(Reject(lacking[0], None, "the key is empty, so the whole row is left out"))

    def _sheet(self, response: object) -> _Sheet:
        request = getattr(response, "request", None)
        rank = f"{request.meta.get(_ORDER, 0) if request else 0:010d}"
        if rank not in self._sheets:
            sheet = self._sheets[rank] = _Sheet(Source(_address(response), self._pass.last.id, rank))

            def write() -> None:
                self._sheets.pop(rank, None)
                self._recorder.write_rows(sheet.rows, sheet.rejects, sheet.keyless, sheet.source)

            self._recorder.later(write)
        return self._sheets[rank]

    def error(self, failure: Failure, response: object) -> None:
        """The spider or a pipeline raised. A page fails once, however many of its items do."""
        request = getattr(response, "request", None)
        if failure.value is not None and not (request and request.meta.get("qda_failed")):
            self._fail(_address(response) or "start()", describe(failure.value))
        if request:
            request.meta["qda_failed"] = True

    def _fail(self, url: str, cause: str) -> None:
        self._pass.broken = True
        self._recorder.page_failed(url, cause)

    def _received(self, response: Response, request: Request) -> None:
        if _ORDER in request.meta:
            figures = self._recorder.figures
            figures.bytes += len(response.body)
            figures.pages_fetched += response.status < 300
            figures.urls_known += response.status < 300

    def _scheduled(self, request: Request) -> None:
        """Scrapy tells nobody but the errback that a download failed for good."""
        history = request.meta.get("redirect_urls")
        if history and canonical_url(request.url) in map(canonical_url, history):
            request.dont_filter = True  # Back to where it began, perhaps with a new cookie.
        if isinstance(request.errback, _Watched):
            return
        request.meta[_ORDER] = next(self._order)
        request.errback = _Watched(self, request.errback)

    def download_failed(self, failure: Failure) -> None:
        error, request = failure.value, failure.request  # type: ignore[attr-defined]
        is_start = request.meta.get("is_start_request")
        if isinstance(error, FatalError):
            self._recorder.troubles.fatal = str(error)
        elif isinstance(error, HttpError):
            if is_start or error.response.status not in NOT_FOUND:
                self._fail(request.url, describe_status(error.response))
        elif isinstance(error, StoppedError) or error is None:
            self._pass.broken = True
        elif is_start or not _is_left_out(error):
            self._fail(request.url, describe(error))


@dataclass(frozen=True)
class _Watched:
    collector: Collector
    errback: Any

    def __call__(self, failure: Failure) -> Any:
        self.collector.download_failed(failure)
        return self.errback(failure) if self.errback else None


def _is_left_out(error: BaseException) -> bool:
    """Scrapy raises one kind of error both for requests left out on purpose and for two real failures."""
    failed = any(text in str(error) for text in ("max redirections", "DOWNLOAD_MAXSIZE"))
    return isinstance(error, ForbiddenError) or (isinstance(error, IgnoreRequest) and not failed)


def _address(response: object) -> str:
    with suppress(AttributeError):
        return str(getattr(response, "url", None) or response.request.url)  # type: ignore[attr-defined]
    return ""
