"""Makes a `PageResult` from a response, from a failed download, or from what the database holds of the page."""

from dataclasses import replace

from scrapy.http import Response

from qda_crawler.crawl.failures import NotDueError, OffsiteError, SkippedLinkError, describe, describe_status
from qda_crawler.crawl.run import Run
from qda_crawler.crawl.soft_errors import PageContext, PageKind, classify, classify_status, with_reject_if_blank
from qda_crawler.crawl.tasks import EARLY_READING, Fetch, PageHistory, PageResult, PageTask
from qda_crawler.errors import PageError
from qda_crawler.extract.page import PageReader, Role
from qda_crawler.items import Page
from qda_crawler.store.pages import StoredPage, unpack


def read_page(reader: PageReader, response: Response, role: Role) -> Page:
    """Raise PageError if the page cannot be read as the site file says."""
    early = response.meta.get(EARLY_READING)
    page: Page | PageError = early.result if early else reader.read(response, role)
    if isinstance(page, PageError):
        raise page
    return page


def body_size(response: Response) -> int:
    early = response.meta.get(EARLY_READING)
    return int(early.body_size) if early else len(response.body)


def history_of(run: Run, task: PageTask, stored: StoredPage) -> PageHistory:
    if not stored.content:
        return PageHistory(outcome=stored.outcome)
    page, cells = unpack(stored.content)
    if secrets := run.config.secrets:
        page.links = [secrets.reveal(link) for link in page.links]
        page.next = [secrets.reveal(link) if isinstance(link, str) else link for link in page.next]
    today = secrets.mask_row(task.cells, run.shape)
    if cells != today:
        page.rows = [{name: cell for name, cell in row.items() if name not in cells} | today for row in page.rows]
    return PageHistory(page, cells == today, stored.outcome)


def result_of_response(
    run: Run, reader: PageReader, task: PageTask, history: PageHistory, response: Response
) -> PageResult:
    site = reader.site
    run.figures.bytes += body_size(response)
    if response.status == 304 and history.page:
        run.figures.pages_unchanged += 1
        return _stored_result(task, history.page, Fetch.NOT_MODIFIED)
    if kind := classify_status(response.status, task.guessed):
        if kind is PageKind.NOT_FOUND and task.role == "followed":
            run.link_skipped(task.url, "not found")
        return PageResult(kind, Page(task.url), describe_status(response))
    browser = response.meta.get("browser_result") or {}
    if browser.get("options") is not None:
        return PageResult(PageKind.EMPTY, Page(response.url), browser=browser)

    page, followed = read_page(reader, response, task.role), task.role == "followed"
    before = None if run.config.expect.accept_drop else history.page
    context = PageContext(followed, site.follow.recursive, before, task.links_before, site.shape.types)
    kind, cause = classify(page, context)
    if kind is PageKind.FAILED:
        return PageResult(kind, Page(task.url), cause)
    if followed and site.fields and not site.follow.recursive:
        is_one_row = site.rows_on_listing or not (site.table or site.rows)
        page = with_reject_if_blank(page, next(iter(site.fields)) if is_one_row else None)
    rows = [run.config.secrets.mask_row(task.cells | row, run.shape) for row in page.rows]
    etag, modified = ((response.headers.get(name) or b"").decode("latin-1") for name in ("ETag", "Last-Modified"))
    emptied = bool(before and before.rows and not rows)
    return PageResult(
        kind, replace(page, rows=rows), cause, Fetch.DOWNLOADED, browser, etag or None, modified or None, emptied
    )


def result_of_error(run: Run, task: PageTask, history: PageHistory, error: BaseException) -> PageResult:
    if isinstance(error, NotDueError):
        if history.outcome in ("failed", "missing") or not history.page:
            return PageResult(PageKind.FAILED if history.outcome == "failed" else PageKind.NOT_FOUND, Page(task.url))
        run.figures.pages_skipped += history.outcome is None
        return _stored_result(task, history.page, Fetch.REPLAYED)
    # A page with data that now redirects off the site has failed: it may lead to a consent or parking page.
    if (
        isinstance(error, SkippedLinkError)
        and task.role == "followed"
        and not (history.page and isinstance(error, OffsiteError))
    ):
        run.link_skipped(task.url, error.label, str(error) if error.warns else None)
        if history.page:
            return _stored_result(task, history.page, Fetch.REPLAYED)
        return PageResult(PageKind.NOT_FOUND, Page(task.url), describe(error))
    return PageResult(PageKind.FAILED, Page(task.url), describe(error))


def _stored_result(task: PageTask, page: Page, fetch: Fetch) -> PageResult:
    kind, cause = classify(page, PageContext(links_before=task.links_before))
    return PageResult(kind, page, cause, fetch)
