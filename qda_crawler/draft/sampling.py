"""Reading further pages of a listing, each at most once."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scrapy.http import Response

from qda_crawler.crawl.failures import describe_status
from qda_crawler.crawl.soft_errors import NOT_FOUND_STATUSES as NOT_FOUND
from qda_crawler.draft.layout import Candidate, Layout
from qda_crawler.draft.pagers import Pager, read_pager
from qda_crawler.errors import PageError
from qda_crawler.extract.links import host_of, without_anchor, without_noise
from qda_crawler.extract.select import Document, open_document

#: Takes an address and `meta["browser"]`, if any. Raises PageError.
Fetch = Callable[[str, dict[str, Any] | None], Awaitable[Response]]
_PAGE_NUMBER = re.compile(r"\.\w{3,4}$|(?:page|seite|p[aá]gina|offset|of|von|sur|de|p)?[\W_]?\d+|index|[\W_]", re.I)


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

    @property
    def title(self) -> str:
        title = self.document.root.findtext(".//title") if self.document.kind == "html" else None
        return " ".join((title or "").split())

    def repeats(self, other: "Sample") -> bool:
        return len(set(self.marks) & set(other.marks)) > len(set(self.marks) | set(other.marks)) / 2

    def adds_to(self, *others: "Sample") -> bool:
        return bool(set(self.marks).difference(*(other.marks for other in others)))


class Sampler:
    def __init__(self, fetch: Fetch, candidate: Candidate, browser: bool) -> None:
        self._fetch, self.layout, self.browser = fetch, candidate.layout, browser
        self._has_numbers = candidate.has_numbers and not candidate.aside
        self._known: dict[str, Sample | None] = {}
        #: By address: why it could not be read. A 404 is an answer, and not listed.
        self.failures: dict[str, str] = {}
        #: The addresses that lead out of the listing, as the link to a manual's next chapter does.
        self.foreign: set[str] = set()
        #: Whether the way back to the first page was cut short.
        self.starts_late = False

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
        if sample and self._is_foreign(sample):
            self.foreign.add(url)
            return None
        return sample if sample and sample.marks else None

    def _is_foreign(self, sample: Sample) -> bool:
        pasted = next(iter(self._known.values()))
        assert pasted
        if _alike(sample.url.partition("?")[0], pasted.url.partition("?")[0]):
            return False
        return not sample.marks or not (self._has_numbers or _alike(sample.title, pasted.title))


def _alike(one: str, other: str) -> bool:
    """Whether two addresses or titles differ by no more than a page number and the words around it."""
    return _PAGE_NUMBER.sub("", one) == _PAGE_NUMBER.sub("", other)
