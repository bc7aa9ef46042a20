"""Telling a notice of a block or of maintenance, sent as a 200, from a page that has changed."""

from qda_crawler.items import ADDRESS, Page, Reject, Row
from qda_crawler.sitefile.schema import Site

ACCEPT = "if that is real, run with --accept-drop"


def loss(site: Site, page: Page, before: Page, followed: bool) -> str | None:
    """What is wrong with a page, held against what it had before."""
    if not followed:
        # A notice has text too, and must not be taken for all that is left of a site.
        lost_links = page.digest and not page.links and before.links
        return f"it had links, and now {page.lacks}; {ACCEPT}" if lost_links else None
    if _is_blank(site, page) and not before.empty:
        return f"it had data, and now {page.lacks or 'has none'}; {ACCEPT}"
    unmatched = [reject for reject in page.rejects if reject.raw is None]
    if unmatched and before.rows and not any(_has_substance(site, row, before) for row in page.rows):
        # Its heading may well match a field, as "Access denied" does.
        return f"it had data, and now {unmatched[0].reason}; {ACCEPT}"
    return None


def _is_blank(site: Site, page: Page) -> bool:
    return page.empty and bool(page.lacks or site.follow.recursive)


def _has_substance(site: Site, row: Row, before: Page) -> bool:
    """Whether it has a number, a date, or any value that the page had before."""
    return any(
        site.shape.types[name] in ("number", "date") or any(cell == old.get(name) for old in before.rows)
        for name, cell in row.items()
        if name != ADDRESS and cell[0] is not None
    )


def reject_blank(site: Site, page: Page) -> None:
    """A followed page that should have data, and never had any, is a reject."""
    if page.empty and page.lacks and site.fields and not site.follow.recursive:
        one_row = site.rows_on_listing or not (site.table or site.rows)
        page.rejects.append(Reject(next(iter(site.fields)) if one_row else None, None, page.lacks))
        page.keyless += one_row
