"""Remembers what a site's pages look like and how its listings end, so that a notice is not taken for an end."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from qda_crawler.crawl.checks import soft_errors
from qda_crawler.crawl.checks.soft_errors import EndEvidence, KnownPages, Signature
from qda_crawler.store.sites import SiteMemory

_MAX_FRAME, _MAX_ENDINGS = 5000, 5


class Endings:
    """`accepts_any` says that the user has accepted the pages that this run finds."""

    def __init__(self, memory: SiteMemory, accepts_any: bool) -> None:
        self._memory, self._accepts_any = memory, accepts_any
        self._known = KnownPages(frozenset(memory.frame), tuple(map(frozenset, memory.endings)))
        self._frame: Signature = frozenset()
        self._accepted: dict[Signature, None] = {}
        self._first_pages: dict[tuple[Signature, EndEvidence], list[tuple[int, str, str]]] = defaultdict(list)

    def add_page_with_rows(self, signature: Iterable[int]) -> None:
        if len(self._frame) < _MAX_FRAME and not self._frame.issuperset(signature):
            self._frame = self._frame.union(signature)
            self._known = replace(self._known, frame=self._frame)

    def doubt(self, signature: Iterable[int], evidence: EndEvidence) -> str | None:
        """Return the reason why a page without the table cannot be the end of its listing, or None if it can."""
        signature = frozenset(signature)
        doubt = None if self._accepts_any else soft_errors.doubt_about_end(signature, self._known, evidence)
        is_first_sight = not self._known.endings and (evidence.ended_without_table or not evidence.has_ended_before)
        if not doubt and (self._accepts_any or is_first_sight) and len(self._accepted) < _MAX_ENDINGS:
            self._accepted[signature] = None
        return doubt

    def add_first_page(
        self, signature: Iterable[int], evidence: EndEvidence, listing: int, url: str, lack: str
    ) -> None:
        """A first page without the table is judged last, when other listings have shown the site's frame."""
        self._first_pages[frozenset(signature), evidence].append((listing, url, lack))

    def close(self) -> list[tuple[int, str, str]]:
        """Update the site's memory, and return the listing, address and cause of each first page that has failed."""
        failed = []
        for (signature, evidence), pages in self._first_pages.items():
            if doubt := self.doubt(signature, evidence):
                failed += [(listing, url, soft_errors.describe_doubt(doubt, lack)) for listing, url, lack in pages]
        if self._frame:
            self._memory.frame = sorted(self._frame)
        if self._frame or self._accepts_any:
            new = [sorted(signature - self._known.frame) for signature in self._accepted]
            self._memory.endings = [*new, *(old for old in self._memory.endings if old not in new)][:_MAX_ENDINGS]
        return failed
