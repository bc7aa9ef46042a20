"""Compares where a page has its values with where it had them: under which header, or in which part of the page."""

from dataclasses import replace
from itertools import chain

from qda_crawler.crawl.plausibility import CHANGE_ADVICE, general_header, header_changed
from qda_crawler.crawl.run import Run
from qda_crawler.crawl.tasks import PageTask
from qda_crawler.errors import PageError
from qda_crawler.items import NULL, Page, Reject
from qda_crawler.packed_list import PackedList
from qda_crawler.sitefile.schema import Site


def check_headers(run: Run, task: PageTask, page: Page, before: Page | None) -> Page:
    """Return the page with rejects in place of the values whose header has changed. Raise PageError for a key's."""
    site = run.config.site
    for name, (digest, header) in page.layout.items():
        if site.fields[name].column is None or not header:
            continue
        definition, general = f"{name} {digest}", general_header(header, task.cells)
        if before and name in before.layout:
            old = header if page.was_edited(name, before) else before.layout[name][1] or header
            is_changed = header_changed(old, header)
        else:  # A new page is compared with the site's other pages, if they have all had the same header.
            old, *others = run.memory.headers.get(definition) or [general]
            is_changed = old != general and not others
        if not (is_changed and run.checks_changes):
            run.note_header(definition, general)
            continue
        cause = f'its header has changed from "{old}" to "{header}"; mend the column, or {CHANGE_ADVICE}'
        if name in site.shape.key:
            raise PageError(f"fields.{name}: {cause}")
        run.problem(f"fields.{name}: held back, since {cause}")
        page = _without_field(page, name, f"held back, since {cause}")
        layout = {other: entry for other, entry in page.layout.items() if other != name}
        page.layout = layout | ({name: [digest, old]} if before and name in before.layout else {})
    return page


def moved_values(page: Page, before: Page, site: Site) -> list[Reject]:
    """Return a reject for each changed number of a one-row page that now stands in another item of the page."""
    if len(page.rows) != 1 or len(before.rows) != 1:
        return []
    rejects = []
    for name, (_, place) in page.layout.items():
        old = before.layout.get(name, ["", ""])[1]
        if site.fields[name].column is not None or not (place and old) or place == old or page.was_edited(name, before):
            continue
        value, _, raw = page.rows[0].get(name, NULL)
        if value not in (None, before.rows[0].get(name, NULL)[0]):
            cause = f'it has moved from "{old}" to "{place}", and may belong to another item'
            rejects.append(Reject(name, raw, f"held back, since {cause}; narrow the selector, or {CHANGE_ADVICE}"))
    return rejects


def _without_field(page: Page, name: str, reason: str) -> Page:
    held = (row[name] for row in chain(page.rows, page.link_rows) if name in row)
    rows, link_rows = (
        ({other: cell for other, cell in row.items() if other != name} for row in part)
        for part in (page.rows, page.link_rows)
    )
    rejects = (Reject(name, str(cell[2] or cell[0] or "")[:500], reason, cells=0) for cell in held)
    return replace(
        page, rows=PackedList(rows), link_rows=[*link_rows], rejects=PackedList(chain(page.rejects, rejects))
    )
