"""A series: the pages of a listing that follow one another. Each option of a dropdown has a series of its own.

This module remembers what the pages have shown and builds their requests. The decisions are in `pagination`.
"""

from array import array
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from scrapy import Request

from qda_crawler.crawl import pagination
from qda_crawler.crawl.browser_requests import with_browser
from qda_crawler.crawl.pagination import End, Mode, PageFacts, PagingRules, PagingState
from qda_crawler.crawl.plan import Listing, SitePlan
from qda_crawler.crawl.run import Pass, Run
from qda_crawler.crawl.soft_errors import PageKind
from qda_crawler.crawl.tasks import PageResult, PageTask
from qda_crawler.extract.links import without_ignored_params
from qda_crawler.items import ADDRESS, NULL, Page, Row
from qda_crawler.store.sites import has_rows
from qda_crawler.wording import plural

Steps = list[dict[str, Any]]


class PageSeries:
    """A page's position is its number, address or cursor. The first page of the last two kinds has None."""

    def __init__(
        self, run: Run, plan: SitePlan, listing: Listing, current: Pass, rank: str, options: Row, steps: Steps
    ) -> None:
        self.listing, self.rank, self.cells = listing, rank, listing.cells | options
        self.lease = f"{run.id}:{rank}"
        self.ended = False
        #: The series for the options that its page offers, if it has a step with `each`.
        self.branches: list[PageSeries] = []
        self._run, self._plan, self._pass, self._options, self._steps = run, plan, current, options, steps
        self._pages = plan.site.pages
        # The options of a dropdown share one listing, and so have no positions of their own from the last run.
        self._positions_before = [] if options else current.last.positions
        self._may_stop = self._pages.stop == "known" and current.last.whole
        self.state = PagingState(self._rules())
        self._positions: list[Any] = [None]
        self._requested: set[Any] = set()
        self._sitemap_depths = [1]
        #: Pages that have arrived and wait for an earlier one, by number.
        self._arrived: dict[int, PageFacts] = {}
        self._row_hashes = array("q")
        self._page_hashes: set[int] = set()
        self._previous_values: int | None = None
        self._links_before = 0
        self._totals: list[int] = []

    def _rules(self) -> PagingRules:
        pages, last, accept_drop = self._pages, self._pass.last, self._run.config.expect.accept_drop
        if self._plan.site.sitemap or any("each" in step for step in self._steps):
            mode = Mode.INDEX
        elif pages.click or pages.scroll:
            mode = Mode.SCROLL if pages.scroll else Mode.CLICKS
        else:
            mode = Mode.NUMBERS if self._plan.numbered else Mode.LINKS
        count = None if pages.to is None or mode is not Mode.NUMBERS else (pages.to - pages.start) // pages.step + 1
        return PagingRules(
            mode,
            pages.max,
            page_count=count,
            parallel=count is not None and not self._may_stop and not self._steps,
            pages_before=len(self._positions_before),
            ended_without_table=last.ended_without_table,
            may_be_missing=accept_drop if last.found or last.positions else bool(self.listing.values),
            accept_drop=accept_drop,
        )

    def request(self, number: int) -> tuple[Request, dict[str, Any]]:
        """Return the request for a page, and the members of its `PageTask` that only the series knows."""
        plan, pages, mode = self._plan, self._pages, self.state.rules.mode
        position = self._position(number)
        if mode is Mode.NUMBERS:
            request = plan.page_request(self.listing, page=position)
        elif position is None or pages.cursor:
            request = plan.page_request(self.listing, cursor=position)
        else:
            request = plan.link_request(self.listing, position)
        if mode in (Mode.LINKS, Mode.INDEX):
            self._requested.add(self._comparable(position if pages.cursor else request.url))
        if mode in (Mode.CLICKS, Mode.SCROLL):
            turn: dict[str, Any] = {"click": pages.click, "scroll": pages.scroll, "page": number, "lease": self.lease}
            with_browser(plan.site, request, steps=self._steps, **turn)
        elif self.state.rules.parallel or (number == 1 and not plan.site.sitemap):
            with_browser(plan.site, request, steps=self._steps)
        elif not plan.site.sitemap:
            with_browser(plan.site, request, empty="calm" if plan.numbered and pages.to is None else "never")
        guessed = pagination.is_guessed(self.state, len(self._row_hashes))
        return request, {"series": self.rank, "number": number, "guessed": guessed, "links_before": self._links_before}

    def record(self, task: PageTask, result: PageResult, is_known: Callable[[Page], bool]) -> bool:
        """Take note of a page, and return True if it is to be stored."""
        page, rules = result.page, self.state.rules
        facts = PageFacts(task.url, result.kind, result.cause, waited_for=result.browser.get("absent"))
        if rules.mode is Mode.INDEX:
            self._arrived[task.number] = self._record_index(facts, result, task.number)
            return task.role == "sitemap"
        # The page past the end may count its own rows, which are none.
        if page.total is not None and not (page.empty and self._totals):
            self._totals.append(page.total)
        hashes, is_read_again = self._hashes(page), task.number < self.state.number or self.ended
        if result.kind is PageKind.CONTENT and not is_read_again:
            facts = self._compare(facts, page, hashes)
        keep = pagination.keeps_rows(rules, task.number, facts)
        if keep:
            self._row_hashes.extend(hashes)
            self._links_before, self._pass.had_content = len(page.links), True
            facts = replace(facts, all_known=self._may_stop and is_known(page))
        elif task.number == 1 and result.kind is not PageKind.FAILED:
            self._run.note_lack(task.url, result.cause or "it has none")
            self._pass.first_page_lacked_table = pagination.lacks_table(rules, facts)
            if self._options and has_rows(self._run.db, self._run.rows.site, task.listing, self._options):
                facts = replace(facts, option_had_rows=True)
        if not is_read_again:
            self._arrived[task.number] = self._find_next(facts, result, task.number)
        return keep

    def advance(self) -> Iterable[int]:
        """Decide on the pages that have arrived, in order, and return the numbers of the pages to request."""
        numbers: list[Iterable[int]] = []
        while not self.ended and (facts := self._arrived.pop(self.state.number, None)):
            rules, step = self.state.rules, pagination.next_step(self.state, facts)
            for gap in step.gaps:
                self._run.page_failed(self._pass.last.id, gap.url, gap.cause)
            numbers.append(step.read_again)
            if isinstance(step, End):
                self._end(step)
                continue
            self.state = step.state
            if not rules.parallel:
                numbers.append([self.state.number])
            elif self.state.number == 2:
                numbers.append(range(2, min(rules.page_count or 0, rules.max_pages) + 1))
        return chain.from_iterable(numbers)

    def check_total(self) -> None:
        """Call this when all pages of the listing have been dealt with."""
        selector, conclusive = self._pages.total, not (self._pass.failed or self._pass.shortened)
        if selector and conclusive and self.state.rules.mode is not Mode.INDEX:
            self._report(pagination.total_mismatch(selector, tuple(self._totals), len(set(self._row_hashes))))

    def _end(self, end: End) -> None:
        self.ended = True
        self._pass.shortened |= end.at_known_page
        if end.at_limit:
            pages = plural(self._pages.max, "page")
            self._report(f"pages.max: stopped after {pages}; raise it if the listing is that long")
        if end.page_count is not None and not self._options:
            positions, mask = map(self._position, range(1, end.page_count + 1)), self._plan.secrets.mask
            self._pass.positions = [mask(one) if isinstance(one, str) else one for one in positions]
            self._pass.ends_without_table = end.without_table

    def _report(self, problem: str | None) -> None:
        if problem:
            self._pass.failed = True
            named = f"{problem} (listing {self.listing.label})" if self.listing.label else problem
            self._run.note(problems=(*self._run.tally.problems[:10], named))

    def _position(self, number: int) -> Any:
        if self.state.rules.mode is Mode.NUMBERS:
            return self._pages.start + (number - 1) * self._pages.step
        return self._positions[number - 1] if number <= len(self._positions) else None

    def _comparable(self, position: Any) -> Any:
        return without_ignored_params(position, self._plan.site.ignore_params) if self._pages.next else position

    def _find_next(self, facts: PageFacts, result: PageResult, number: int) -> PageFacts:
        """Note where the next page is: where this one points to, or else where it was in the last run."""
        if self.state.rules.mode is not Mode.LINKS:
            has_button = bool(result.browser.get("more")) and self.state.rules.mode is not Mode.NUMBERS
            return replace(facts, has_next=has_button)
        reveal = self._plan.secrets.reveal
        before = [reveal(one) if isinstance(one, str) else one for one in self._positions_before[number : number + 1]]
        offered, former = (
            [one for one in positions if one is not None and self._comparable(one) not in self._requested]
            for positions in (result.page.next, before)
        )
        self._positions += [*offered, *former][:1]
        return replace(facts, has_next=bool(offered), had_next=bool(former))

    def _record_index(self, facts: PageFacts, result: PageResult, number: int) -> PageFacts:
        self._pass.had_content |= bool(result.page.links)
        if result.cause and result.kind is not PageKind.FAILED:
            self._run.note_lack(facts.url, result.cause)
        self.branches = [self._branch(index, text) for index, text in result.browser.get("options") or ()]
        sitemaps = [url for url in dict.fromkeys(result.page.next) if url not in self._requested]
        depth = self._sitemap_depths[number - 1]
        if depth < pagination.MAX_SITEMAP_DEPTH and len(self._positions) <= self._pages.max:
            self._requested.update(sitemaps)
            self._positions += sitemaps
            self._sitemap_depths += [depth + 1] * len(sitemaps)
        too_deep = bool(sitemaps) and depth >= pagination.MAX_SITEMAP_DEPTH
        return replace(facts, has_next=number < len(self._positions), too_deep=too_deep)

    def _branch(self, index: int, text: str) -> "PageSeries":
        place, step = next((place, step) for place, step in enumerate(self._steps) if "each" in step)
        steps = list(self._steps)
        steps[place] = {"select": step["select"], "index": index, "option": text}
        options: Row = self._options | {step["each"]: (text, None, None)}
        return PageSeries(self._run, self._plan, self.listing, self._pass, f"{self.rank}.{index:06d}", options, steps)

    def _hashes(self, page: Page) -> list[int]:
        """Return a hash for each link or source row. It covers only what identifies it, since values may tick."""
        site = self._plan.site
        if page.digest and not page.links:
            return [page.digest]
        if site.follows and not site.follow.recursive:
            return [*map(hash, page.links), *(hash(repr(sorted(row.items()))) for row in page.rows)]
        names = [name for name in site.shape.key if name != site.column_label]
        keys = [tuple(row.get(name, NULL)[0] for name in names) for row in page.rows]
        return list(map(hash, keys or page.links))

    def _compare(self, facts: PageFacts, page: Page, hashes: list[int]) -> PageFacts:
        """Compare a page with those that came before it."""
        whole = hash((frozenset(hashes), *(reject.raw for reject in page.rejects if page.keyless)))
        repeated = whole in self._page_hashes or (self.state.probing and set(self._row_hashes).issuperset(hashes))
        self._page_hashes.add(whole)
        if repeated or not page.rows or ADDRESS not in page.rows[0]:
            return replace(facts, repeated=repeated)
        # The address is in the key, so a last page that is shown again under the next number has new keys.
        values = hash(repr([{**row, ADDRESS: NULL} for row in page.rows]))
        equal, self._previous_values = values == self._previous_values, values
        return replace(facts, equals_previous=equal)
