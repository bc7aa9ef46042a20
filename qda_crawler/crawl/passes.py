"""A pass: one reading of a listing, from its first page to its end."""

from dataclasses import dataclass
from typing import Any

from qda_crawler.store.listings import LOOKED_EMPTY, SETTLED, UNSETTLED, LastPass


@dataclass(slots=True)
class Pass:
    last: LastPass
    #: What messages call the listing; empty where the site has only one.
    label: str = ""
    #: Listings of one group share their followed pages, so none is whole unless all are.
    group: str = ""
    #: Its date is older than `refresh`, and no longer awaited.
    old: bool = False
    #: It has ended, and so have the pages that it led to.
    done: bool = False
    #: A page failed, or the site's own count was missed.
    broken: bool = False
    #: It ended early by `pages.stop`, so it says nothing about the rows further on.
    cut: bool = False
    had_content: bool = False
    #: It was empty in a way that a block page would be too.
    doubtful: bool = False
    #: Where its pages were, if it reached an end.
    trail: list[Any] | None = None
    bare_end: bool = False

    @property
    def whole(self) -> bool:
        return self.done and not self.broken

    @property
    def settled(self) -> int:
        """A date that was empty while recent may yet be published, and an empty page may be an outage."""
        if self.had_content:
            return SETTLED
        if not self.old:
            return UNSETTLED
        return LOOKED_EMPTY if self.doubtful and self.last.settled == UNSETTLED else SETTLED
