"""Writes a `PageCommit`: the page's rows, its rejects, and its record with the links and the done mark."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from qda_crawler.crawl.held import Release, describe_move
from qda_crawler.crawl.run import Run
from qda_crawler.crawl.soft_errors import PageKind
from qda_crawler.crawl.tasks import Fetch, PageCommit, PageTask
from qda_crawler.items import Page, Reject
from qda_crawler.packed_list import in_blocks
from qda_crawler.store import runs
from qda_crawler.store.database import timestamp
from qda_crawler.store.pages import StoredPage, pack
from qda_crawler.store.rows import Source


def commit_page(run: Run, commit: PageCommit) -> None:
    """Count the page, and queue its writes as one."""
    task, result = commit.task, commit.result
    if result.warning:
        run.link_skipped(task.url, "with an older copy", f"{result.warning}, which is kept")
    if commit.copy and not commit.keep:
        run.writer.add(partial(_write_failed, run, commit))
    if result.kind is PageKind.FAILED:
        run.passes[task.listing].failed = True
        if result.cause:
            run.page_failed(task.listing, task.url, result.cause)
        if task.role == "followed":
            url = run.config.secrets.mask(task.url)
            run.writer.add(partial(run.pages.fail, task.identity, url, task.listing), page=task.identity)
    elif result.kind.is_missing:
        run.writer.add(partial(_write_missing, run, task.identity), page=task.identity)
    else:
        run.figures.pages_fetched += result.fetch is Fetch.DOWNLOADED
        if commit.keep:
            run.writer.add(partial(_write_page, run, commit), page=task.identity, rows=len(result.page.rows))


def commit_waiting_rows(run: Run) -> None:
    """Queue the rows that had to wait for the run's other pages. Call this when no more pages are read."""

    def write() -> None:
        all_pages_read = all(one.done and not one.failed for one in run.passes.values())
        for release in run.held.release_waiting(all_pages_read):
            _write_rows(run, release)
        for name, move in run.held.moves.items():
            run.problem(f"fields.{name}: {describe_move(move)}")

    run.writer.add(write)


def _write_missing(run: Run, identity: bytes) -> None:
    run.pages.miss(identity)
    if run.index:
        run.index.store.remove_missing(identity)


def _write_failed(run: Run, commit: PageCommit) -> None:
    """A listing that never had rows may be rightly empty, so its page is kept once, unless the site has no rows."""
    assert run.keeper
    run.keeper.keep_failed(commit, timestamp(), repeats=commit.before is not None or not run.rows.had_rows)


def _write_page(run: Run, commit: PageCommit) -> None:
    task, result, page, now = commit.task, commit.result, commit.result.page, timestamp()
    source = Source(run.config.secrets.mask(page.url), task.listing, task.rank, task.identity, now)
    if result.fetch is Fetch.DOWNLOADED:
        due = bool(page.rejects) or _has_lost_something(run, commit)
        is_as_stored = commit.before is not None and page.rows is commit.before.rows
        content = None if is_as_stored else _pack(run, page, task)
        record = StoredPage(due, True, now, result.etag, result.modified, content, result.age)
        number = run.pages.save(task.identity, source.url, task.listing, record)
        if run.index and page.text:
            run.index.put(number, page.url, task.url, page.text)
    elif result.fetch:
        run.pages.keep(task.identity, task.listing, now if result.fetch is Fetch.NOT_MODIFIED else None, result.age)
        if result.due:
            run.pages.make_due(task.identity)

    run.rows_read += len(page.rows) + page.keyless
    run.rows_without_key += page.keyless
    _write_rejects(run, source.url, page.rejects)
    release = Release(source, ())
    if page.rows:
        run.apply_shape()
        run.note_values(page.rows)
        release = run.held.review(page, commit.before, source, result.fetch in (Fetch.DOWNLOADED, None))
    if run.keeper and result.fetch:
        is_held = release.is_partial or any(not reject.cells for reject in page.rejects)
        kept, last = run.keeper.keep(commit, is_held, now)
        source.page, source.linked_from = kept.id, task.linked_from
        # The same body gives the baselines that `edits` cannot, where the user's own code changes the rows.
        has_same_body = last and last.state == "read" and last.body and last.body == kept.body
        if last and has_same_body and last.reading != kept.reading and not task.linked_from:
            run.rows.baselines.add(page.rows, commit.before.rows if commit.before else (), run.shape)
    _write_rows(run, release)


def _has_lost_something(run: Run, commit: PageCommit) -> bool:
    """If such a page were replayed, one reading would count as both of the passes that remove a row."""
    page, before = commit.result.page, commit.before
    if before is None:
        return False
    if commit.task.role != "followed":  # Its rows and links move on to the next page all the time.
        return len(page.rows) < len(before.rows) or len(page.links) < len(before.links)
    links, keys = set(page.links), set(map(run.shape.key_of, page.rows))
    return not (links.issuperset(before.links) and all(run.shape.key_of(row) in keys for row in before.rows))


def _write_rows(run: Run, release: Release) -> None:
    _write_rejects(run, release.source.url, release.rejects)
    if release.is_partial:
        run.pages.make_due(release.source.identity)
    now = release.source.fetched or timestamp()
    for rows in in_blocks(release.rows):
        for loser, reject in run.rows.write(rows, release.source, now):
            _write_rejects(run, loser.url, [reject])
            run.pages.make_due(loser.identity)


def _pack(run: Run, page: Page, task: PageTask) -> bytes:
    secrets = run.config.secrets
    if secrets:
        page = replace(
            page,
            url=secrets.mask(page.url),
            links=[secrets.mask(link) for link in page.links],
            link_rows=[secrets.mask_row(row, run.shape) for row in page.link_rows],
            next=[secrets.mask(link) if isinstance(link, str) else link for link in page.next],
            pager={label: secrets.mask(link) for label, link in page.pager.items()},
            lacks=page.lacks and secrets.mask(page.lacks),
        )
    return pack(page, secrets.mask_row(task.cells, run.shape))


def _write_rejects(run: Run, url: str, rejects: Iterable[Reject]) -> None:
    for masked in in_blocks(map(run.config.secrets.mask_reject, rejects)):
        runs.add_rejects(run.db, run.config.name, run.id, url, masked)
        run.figures.rejects += len(masked)
        by_field = dict(run.tally.rejects)
        for reject in masked:
            if reject.field is not None and reject.cells:
                first = by_field.get(reject.field)
                by_field[reject.field] = first._replace(cells=first.cells + reject.cells) if first else reject
        run.note(rejects=by_field)
