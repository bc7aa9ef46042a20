"""The doubts that a check can raise, and how a hold on each of them ends. docs/checks.md describes them."""

from dataclasses import dataclass
from enum import StrEnum

from qda_crawler.problems import Remedy

#: A doubt about an outage is confirmed by this many runs in a row.
RUNS_TO_CONFIRM = 3


class DoubtKind(StrEnum):
    #: These are about a listing.
    FEWER_ROWS = "fewer_rows"
    TOO_FEW_ROWS = "too_few_rows"
    PUSHED_OUT = "pushed_out"
    #: These are about whole pages.
    ITEM_GONE = "item_gone"
    ITEM_BLANK = "item_blank"
    OLDER_COPY = "older_copy"
    OTHER_PAGE = "other_page"
    NEW_KEYS = "new_keys"
    #: These are about a field.
    EMPTIED = "emptied"
    MOVED = "moved"
    LARGER = "larger"
    SMALLER = "smaller"
    UNSIGNED = "unsigned"
    OTHER_HEADER = "other_header"
    MISSING_COLUMN = "missing_column"

    @property
    def settles(self) -> bool:
        """Return True if the doubt is about an outage, so that later runs can confirm the readings."""
        return self in (self.FEWER_ROWS, self.ITEM_GONE, self.OLDER_COPY, self.EMPTIED, self.MOVED)

    @property
    def is_about_one_page(self) -> bool:
        """Return True if each page gets a hold of its own, because one page's runs say nothing about another's."""
        return self in (self.ITEM_GONE, self.ITEM_BLANK, self.OLDER_COPY, self.MOVED)

    @property
    def is_loss(self) -> bool:
        """Return True if accepting the readings removes rows."""
        return self in (self.FEWER_ROWS, self.TOO_FEW_ROWS, self.PUSHED_OUT, self.ITEM_GONE, self.ITEM_BLANK)

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        accept = Remedy.ACCEPT_DROP if self.is_loss else Remedy.ACCEPT_CHANGE
        if self is self.MISSING_COLUMN:  # It may only have another name, so nobody should accept its NULLs unseen.
            return Remedy.REVIEW, Remedy.REPAIR
        if self in (self.MOVED, self.OTHER_HEADER):
            return Remedy.REVIEW, accept, Remedy.REPAIR
        return Remedy.REVIEW, accept


@dataclass(frozen=True, slots=True)
class Doubt:
    kind: DoubtKind
    #: What was seen. The hold's message adds the field or the page.
    cause: str
    #: It is None if a whole page or listing is in doubt.
    field: str | None = None
    #: Once a person has accepted a doubt with this kind, field and pattern, it is not raised again.
    pattern: str = ""


def is_problem(kind: DoubtKind, runs: int, *, is_familiar: bool) -> bool:
    """Return True if an open hold that `runs` runs have shown makes a run partial.

    `is_familiar` says that an earlier hold of this kind has ended without harm.
    """
    if kind is DoubtKind.OLDER_COPY:  # A cache that lags is common, and the stored values are the newer ones.
        return False
    if kind is DoubtKind.PUSHED_OUT:  # It happens once whenever the site adds a row while it is read.
        return runs > 1
    if kind is DoubtKind.ITEM_BLANK:
        return runs >= RUNS_TO_CONFIRM or not is_familiar
    return not (kind.settles and is_familiar)
