"""Decides what kind of page an answer is. A soft error is a block or maintenance notice that comes with status 200."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from qda_crawler.items import ADDRESS, Page, Reject, Row

ACCEPT_ADVICE = "if that is real, run with --accept-drop"
NOT_FOUND_STATUSES = (404, 410)
#: Some APIs answer with these to a page number past the end, or to an expired cursor.
OUT_OF_RANGE_STATUSES = (400, 416, 422)


class PageKind(Enum):
    #: The page has rows, links or text.
    CONTENT = auto()
    #: The page has the table or list that the site file names, with nothing in it.
    EMPTY = auto()
    #: The page has as many links as the one before, but `allow` and `deny` leave none of them.
    FILTERED = auto()
    #: The page lacks the table, rows or links altogether. So does a notice, and on some sites the page past the end.
    NO_TABLE = auto()
    NOT_FOUND = auto()
    OUT_OF_RANGE = auto()
    FAILED = auto()

    @property
    def is_missing(self) -> bool:
        return self in (PageKind.NOT_FOUND, PageKind.OUT_OF_RANGE)


@dataclass(frozen=True, slots=True)
class PageContext:
    """What is known about a page apart from its content."""

    followed: bool = False
    recursive: bool = False
    #: What the page held last time. It is None for a new page, and when the user accepts a loss.
    before: Page | None = None
    #: The number of links on the listing's previous page.
    links_before: int = 0
    field_types: Mapping[str, str] = field(default_factory=dict)


def classify_status(status: int, guessed: bool) -> PageKind | None:
    """Return the kind that an HTTP status settles, or None if the body decides.

    A `guessed` page is one that no page of this run linked to, so the site may rightly refuse its address.
    """
    if status in NOT_FOUND_STATUSES:
        return PageKind.NOT_FOUND
    if guessed and status in OUT_OF_RANGE_STATUSES:
        return PageKind.OUT_OF_RANGE
    return PageKind.FAILED if status >= 300 else None


def classify(page: Page, known: PageContext) -> tuple[PageKind, str | None]:
    """Return the page's kind, and the cause if it failed or lacks something."""
    if known.before and (loss := _loss(page, known.before, known)):
        return PageKind.FAILED, f"{loss}; {ACCEPT_ADVICE}"
    if not page.empty:
        return PageKind.CONTENT, page.lacks
    if page.filtered_links >= max(1, known.links_before):
        return PageKind.FILTERED, page.lacks
    return PageKind.NO_TABLE if page.lacks else PageKind.EMPTY, page.lacks


def with_reject_if_blank(page: Page, only_field: str | None) -> Page:
    """Add a reject to a followed page that should have data and never had any.

    If the page stands for one row, `only_field` names a field of it, and the row counts as one without a key.
    """
    if not (page.empty and page.lacks):
        return page
    return replace(page, rejects=[*page.rejects, Reject(only_field, None, page.lacks)], keyless=int(bool(only_field)))


def _loss(page: Page, before: Page, known: PageContext) -> str | None:
    if not known.followed:
        # A notice has text too, and must not be taken for all that is left of a site that is crawled for search.
        return f"it had links, and now {page.lacks}" if page.digest and not page.links and before.links else None
    if page.empty and (page.lacks or known.recursive) and not before.empty:
        return f"it had data, and now {page.lacks or 'has none'}"
    unmatched = [reject for reject in page.rejects if reject.raw is None]
    # The heading of a notice, such as "Access denied", may well match a text field.
    if unmatched and before.rows and not any(_has_data(row, before, known) for row in page.rows):
        return f"it had data, and now {unmatched[0].reason}"
    return None


def _has_data(row: Row, before: Page, known: PageContext) -> bool:
    """Return True if the row has a number, a date, or any value that the page had before."""
    return any(
        known.field_types[name] in ("number", "date") or any(cell == old.get(name) for old in before.rows)
        for name, cell in row.items()
        if name != ADDRESS and cell[0] is not None
    )
