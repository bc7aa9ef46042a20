"""Compares where a page has its values with where it had them: under which header, or in which part of the page."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from qda_crawler.crawl.checks.plausibility import CHANGE_ADVICE, general_header, header_changed
from qda_crawler.crawl.processor import Processor
from qda_crawler.crawl.tasks import PageTask
from qda_crawler.errors import PageError
from qda_crawler.items import Page, Reject
from qda_crawler.packed_list import PackedList
from qda_crawler.rows import NULL, Row
from qda_crawler.sitefile.schema import Site


class Header(NamedTuple):
    """A column field's header on a page, with the one that was expected if it has changed."""

    field: str
    #: The field's name and the digest of its definition.
    definition: str
    text: str
    general: str
    changed_from: str | None


def _headers_of(
    page: Page, before: Page | None, site: Site, cells: Row, known: Mapping[str, list[str]]
) -> list[Header]:
    """`known` has the headers of the site's other pages: see `SiteMemory`."""
    headers = []
    for name, (digest, header) in page.layout.items():
        if site.fields[name].column is None or not header:
            continue
        definition, general = f"{name} {digest}", general_header(header, cells)
        if before and name in before.layout:
            old = header if page.was_edited(name, before) else before.layout[name][1] or header
            is_changed = header_changed(old, header)
        else:  # A new page is compared with the site's other pages, if they have all had the same header.
            old, *others = known.get(definition) or [general]
            is_changed = old != general and not others
        headers.append(Header(name, definition, header, general, old if is_changed else None))
    return headers


def check_headers(run: Processor, task: PageTask, page: Page, before: Page | None) -> Page:
    """Return the page with rejects in place of the values whose header has changed. Raise PageError for a key's."""
    site = run.config.site
    for header in _headers_of(page, before, site, task.cells, run.memory.headers):
        if header.changed_from is None or not run.checks_changes:
            run.note_header(header.definition, header.general)
        else:
            page = _hold_back(page, before, site, header)
            run.problem(f"fields.{header.field}: held back, since {_cause(header)}")
    return page


def _hold_back(page: Page, before: Page | None, site: Site, header: Header) -> Page:
    """Return the page without the values under a changed header. Raise PageError if they are part of the key."""
    name = header.field
    if name in site.shape.key:
        raise PageError(f"fields.{name}: {_cause(header)}")
    layout = {other: entry for other, entry in page.layout.items() if other != name}
    if before and name in before.layout:
        layout[name] = [page.layout[name][0], header.changed_from or ""]
    return replace(_without_field(page, name, f"held back, since {_cause(header)}"), layout=layout)


def _cause(header: Header) -> str:
    change = f'from "{header.changed_from}" to "{header.text}"'
    return f"its header has changed {change}; mend the column, or {CHANGE_ADVICE}"


def moved_values(page: Page, before: Page, site: Site) -> list[Reject]:
    """Return a reject for each changed number of a one-row page that now stands in another item of the page."""
    if len(page.rows) != 1 or len(before.rows) != 1:
        return []
    rejects = []
    for name, (_, place) in page.layout.items():
        old = before.layout.get(name, ["", ""])[1]
        if site.fields[name].column is not None or not (place and old) or place == old or page.was_edited(name, before):
            continue
        value, _, raw = page.rows.first().get(name, NULL)
        if value not in (None, before.rows.first().get(name, NULL)[0]):
            cause = f'it has moved from "{old}" to "{place}", and may belong to another item'
            rejects.append(Reject(name, raw, f"held back, since {cause}; narrow the selector, or {CHANGE_ADVICE}"))
    return rejects


def _without_field(page: Page, name: str, reason: str) -> Page:
    held = (row[name] for row in chain(page.rows, page.link_rows) if name in row)
    rejects = (Reject(name, str(cell[2] or cell[0] or "")[:500], reason, cells=0) for cell in held)
    return replace(
        page,
        rows=page.rows.map_blocks(lambda block: block.without([name])),
        link_rows=[{other: cell for other, cell in row.items() if other != name} for row in page.link_rows],
        rejects=PackedList(chain(page.rejects, rejects)),
        held=[*page.held, name],
    )
