"""Decides which bodies a run keeps, and records each page with its rows."""

import sqlite3
import zlib
from collections.abc import Collection

from scrapy.http import Response

from qda_crawler.crawl.copies import PageCopy, copy_of
from qda_crawler.crawl.registration import RunConfig
from qda_crawler.crawl.soft_errors import PageKind
from qda_crawler.crawl.tasks import WORKER_COPY, Fetch, PageCommit, PageTask
from qda_crawler.items import Page, compact_json
from qda_crawler.packed_list import in_blocks
from qda_crawler.store import kept_pages, passes
from qda_crawler.store.bodies import Bodies
from qda_crawler.store.kept_pages import KeptPage, KeptPageWriter, State


class PageKeeper:
    """Its methods that write need a transaction."""

    def __init__(self, db: sqlite3.Connection, site: int, run: int, config: RunConfig) -> None:
        self._db, self._site, self._run, self._config = db, site, run, config
        self._digest, self._keeps = config.site.extraction_digest, config.site.keeps
        self._bodies, self._records = Bodies(db, site), KeptPageWriter(db, site, run)

    def copy(self, response: Response, commit: PageCommit) -> PageCopy | None:
        """Return the copy of a response that may have to be kept."""
        result = commit.result
        is_wanted = commit.keep and result.fetch is Fetch.DOWNLOADED
        if self._keeps == "none" or not (is_wanted or _may_need_another_site_file(response, commit)):
            return None
        if WORKER_COPY in response.meta:
            copy: PageCopy | None = response.meta.pop(WORKER_COPY)
            return copy
        return copy_of(response, result.page, self._config.secrets)

    def keep(self, commit: PageCommit, is_held: bool, now: str) -> tuple[KeptPage, KeptPage | None]:
        """Record a page whose rows are stored. Return its record, and the last one before that gave rows."""
        last = self._records.last_read(commit.task.identity)
        return self._keep(commit, last, is_held, now), last

    def _keep(self, commit: PageCommit, last: KeptPage | None, is_held: bool, now: str) -> KeptPage:
        page = commit.result.page
        record = self._record(commit.task, page.url, "held" if is_held else "read", now)
        if commit.result.fetch is Fetch.DOWNLOADED:
            fields = kept_pages.fields_with_values(page, self._config.shape)
            record = record._replace(fields=fields, rejects=_checksum(page))
            if last is None or self._is_new(commit, record, last):
                return self._records.put(self._with_body(record, commit.copy, last))
        elif commit.copy:
            return self.keep_failed(commit, now, repeats=True)
        elif last is None:
            return self._records.put(record)
        else:
            record = record._replace(fields=last.fields, rejects=last.rejects, reading=last.reading)
        same = {name: getattr(last, name) for name in ("url", "requested", "fetched", "body", "response")}
        return self._records.put(record._replace(**same))

    def keep_failed(self, commit: PageCommit, now: str, repeats: bool) -> KeptPage:
        """Record a page that gave nothing. Without `repeats`, a body is not kept if the last one gave nothing too."""
        record = self._record(commit.task, commit.task.url, "failed", now)
        last = next(kept_pages.versions_of(self._db, self._site, record.identity), None)
        if last and last.state == "failed" and not repeats and self._keeps != "all":
            return self._records.put(record._replace(fetched=last.fetched, body=last.body, response=last.response))
        return self._records.put(self._with_body(record, commit.copy, last))

    def finish(self, conclusive: Collection[int]) -> None:
        """`conclusive` has the listings that were read to their end."""
        expect = self._config.expect
        mode: passes.Mode = "rebuild" if expect.rebuild else "accept_drop" if expect.accept_drop else "normal"
        self._records.end_unreached(conclusive)
        passes.record(self._db, self._site, self._run, conclusive, mode)

    def _is_new(self, commit: PageCommit, record: KeptPage, last: KeptPage) -> bool:
        if self._keeps == "all" or last.body is None or commit.before is None:
            return True
        is_read_alike = (last.rejects, last.reading) == (record.rejects, record.reading)
        return not is_read_alike or _what_was_read(commit.result.page) != _what_was_read(commit.before)

    def _with_body(self, record: KeptPage, copy: PageCopy | None, last: KeptPage | None) -> KeptPage:
        if copy is None:
            return record
        return record._replace(body=self._bodies.add(copy.body, last.body if last else None), response=copy.response)

    def _record(self, task: PageTask, url: str, state: State, now: str) -> KeptPage:
        config, mask = self._config, self._config.secrets.mask
        url, requested = mask(url), mask(task.url)
        cells = {name: cell for name, cell in task.cells.items() if name not in config.site.fields}
        return KeptPage(
            id=0,
            site=self._site,
            identity=task.identity,
            run=self._run,
            until=None,
            state=state,
            role=task.role,
            listing=task.listing,
            rank=mask(task.rank.rpartition(" ")[0]),
            cells=compact_json(config.secrets.mask_row(cells, config.shape)),
            url=url,
            requested=None if requested == url else requested,
            fetched=now,
            body=None,
            response=None,
            fields="[]",
            rejects=0,
            reading=self._digest,
        )


def open_keeper(db: sqlite3.Connection, site: int, run: int, config: RunConfig) -> PageKeeper | None:
    """Once a site has kept pages, its runs are recorded even without bodies, so that no old body stands for them."""
    if config.python_spider or (config.site.keeps == "none" and not kept_pages.has_any(db, site)):
        return None
    return PageKeeper(db, site, run, config)


def _may_need_another_site_file(response: Response, commit: PageCommit) -> bool:
    """Return True if the site gave a page that could not be used, as after a redesign, and it is no notice."""
    task, result = commit.task, commit.result
    if response.status >= 300 or "no_download" in response.flags or "redirect_urls" in response.meta:
        return False
    if result.may_retry or (commit.keep and not result.page.rejects):
        return False
    is_first_page = task.role == "listing" and task.number <= 1 and not task.guessed
    has_failed = commit.keep or result.kind in (PageKind.FAILED, PageKind.NO_TABLE)
    return has_failed and (is_first_page or bool(commit.before and not commit.before.empty))


def _what_was_read(page: Page) -> tuple[object, ...]:
    return page.digest, page.links, page.link_rows, page.rows


def _checksum(page: Page) -> int:
    checksum = 0
    for block in in_blocks(page.rejects):
        checksum = zlib.crc32(compact_json([reject[:2] for reject in block]).encode(errors="replace"), checksum)
    return checksum
