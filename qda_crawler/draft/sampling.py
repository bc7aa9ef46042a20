"""Reading further pages of a listing, each at most once."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scrapy.http import Response

from qda_crawler.crawl.failures import NOT_FOUND, describe_status
from qda_crawler.draft.layout import Layout
from qda_crawler.draft.pagers import Pager, read_pager
from qda_crawler.errors import PageError
from qda_crawler.extract.links import host_of, without_anchor, without_noise
from qda_crawler.extract.select import Document, open_document

#: Takes an address and `meta["browser"]`, if any. Raises PageError.
Fetch = Callable[[str, dict[str, Any] | None], Awaitable[Response]]


@dataclass(frozen=True)
class Sample:
    """A page that was fetched. `url` is the address to ask for it."""

    url: str
    response: Response
    document: Document
    layout: Layout
    rendered: bool

    @cached_property
    def marks(self) -> list[str]:
        return self.layout.marks(self.document)

    @cached_property
    def pager(self) -> Pager:
        return read_pager(self.document, self.layout, self.rendered)

    @property
    def address(self) -> str:
        """Where its redirects ended."""
        return without_noise(without_anchor(self.response.url, self.rendered))

    def repeats(self, other: "Sample") -> bool:
        return len(set(self.marks) & set(other.marks)) > len(set(self.marks) | set(other.marks)) / 2

    def adds_to(self, *others: "Sample") -> bool:
        return bool(set(self.marks).difference(*(other.marks for other in others)))


class Sampler:
    def __init__(self, fetch: Fetch, layout: Layout, browser: bool) -> None:
        self._fetch, self.layout, self.browser = fetch, layout, browser
        self._known: dict[str, Sample | None] = {}
        #: By address: why it could not be read. A 404 is an answer, and not listed.
        self.failures: dict[str, str] = {}

    def adopt(self, url: str, response: Response, document: Document) -> Sample:
        # A crawl keeps to the host of its address, so a redirect to another one must not be needed.
        if host_of(url) != host_of(response.url):
            url = without_noise(response.url)
        sample = self._known[url] = Sample(url, response, document, self.layout, self.browser)
        self._known.setdefault(sample.address, sample)
        return sample

    async def get(self, url: str) -> Sample | None:
        """The page, if it has rows in the listing's layout."""
        if url not in self._known:
            self._known[url] = await self.read(url, {})
        return self._known[url]

    async def read(self, url: str, turn: dict[str, Any]) -> Sample | None:
        """`turn` has the keys of `meta["browser"]` that click or scroll to a page."""
        try:
            response = await self._fetch(url, {"content": self.layout.selector} | turn if self.browser else None)
            if response.status >= 300 and response.status not in NOT_FOUND:
                raise PageError(describe_status(response))
            document = open_document(response) if response.status < 300 else None
        except PageError as error:
            self.failures[url] = str(error)
            return None
        sample = document and Sample(url, response, document, self.layout, self.browser)
        return sample if sample and sample.marks else None
