"""Listings by date: which are read for good, and what skipping those could hide."""

from datetime import date, timedelta

from qda_crawler.crawl.passes import Pass
from qda_crawler.crawl.plan import Listing
from qda_crawler.sitefile.variables import VarValue

#: How long a date is awaited, if it is empty and so are all later ones. Yearly figures can take that long.
AWAITED = timedelta(days=730)


class Archive:
    def __init__(self) -> None:
        self._latest: dict[tuple[VarValue, ...], date] = {}
        self._empty: list[tuple[Listing, Pass]] = []
        self._witness: Listing | None = None
        self._any_read = False

    def skipped(self, listing: Listing, had_rows: bool) -> None:
        if had_rows:
            self._witness = listing
            self._note_rows(listing)

    def ended(self, listing: Listing, one: Pass) -> None:
        self._any_read |= one.had_content
        if one.had_content:
            self._note_rows(listing)
        elif listing.day:
            self._empty.append((listing, one))

    def _note_rows(self, listing: Listing) -> None:
        if listing.day:
            self._latest[listing.series] = max(listing.day, self._latest.get(listing.series, date.min))

    def witness(self) -> Listing | None:
        """Where only pages without a table were read, a listing that had rows tells a holiday from a redesign."""
        witness, self._witness = self._witness, None
        return witness if not self._any_read and any(one.doubtful for _, one in self._empty) else None

    def keep_awaited(self) -> None:
        """An empty date is a gap for good only once a later one has rows. Until then it may just be late."""
        for listing, one in self._empty:
            if listing.day and listing.day > max(date.today() - AWAITED, self._latest.get(listing.series, date.min)):
                one.old = False
