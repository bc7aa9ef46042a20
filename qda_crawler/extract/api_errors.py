"""Reads the errors that an API reports beside its data, as GraphQL does with status 200."""

from typing import Any

from qda_crawler.extract.select import Document
from qda_crawler.items import Page, Reject
from qda_crawler.rows import RowList
from qda_crawler.sitefile.schema import Site
from qda_crawler.sitefile.sdmx_structures import is_sdmx
from qda_crawler.wording import shorten


def apply_api_errors(document: Document, page: Page, site: Site) -> None:
    """If the answer has errors, a null is no value: it becomes a reject, and a missing row fails the page."""
    root = document.root
    if not isinstance(root, dict) or site.rows in ("errors", "error"):
        return
    # An `error` member is no standard, and may be a remark. It counts only on a page without rows.
    errors = root.get("errors") or (root.get("error") if page.empty and not page.lacks else None)
    if isinstance(errors, list):
        errors = [error for error in errors if not _is_remark(error)]
    if not errors or not isinstance(errors, list | dict | str):
        return
    cause = f'the answer reports an error, "{shorten(_message(errors), 200)}"'
    # GraphQL leaves a null for what failed, but SDMX leaves the observations out.
    has_lost_rows = page.empty or page.keyless or is_sdmx(root)
    if has_lost_rows or any(None in document.select(root, one) for one in site.row_levels[:1]):
        page.notice = f"{cause}; run again later, or mend the request"
        return
    rows, held = list(page.rows), set[str]()
    for row in (*rows, *page.link_rows):
        for name in [name for name, cell in row.items() if cell[0] is None]:
            del row[name]
            held.add(name)
            page.rejects.append(Reject(name, "null", f"{cause}, so the stored value stays"))
    page.rows = RowList(rows)
    page.held = sorted(held)


def _is_remark(error: Any) -> bool:
    """SDMX also lists among its errors what it has to say about an answer that is whole."""
    return isinstance(error, dict) and error.get("code") == 200


def _message(errors: Any) -> str:
    first = errors[0] if isinstance(errors, list) else errors
    texts = [first.get(name) for name in ("message", "title", "detail", "label")] if isinstance(first, dict) else []
    return str(next(filter(None, texts), first))
