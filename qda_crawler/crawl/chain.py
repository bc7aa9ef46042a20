"""A chain: the pages of one listing that follow from each other, and what they have shown so far."""

from array import array
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from scrapy import Request

from qda_crawler.crawl.notices import ACCEPT
from qda_crawler.crawl.passes import Pass
from qda_crawler.crawl.plan import Listing, Plan
from qda_crawler.crawl.recorder import Recorder
from qda_crawler.crawl.visits import Answer, Visit
from qda_crawler.items import ADDRESS, NULL, Page, Row
from qda_crawler.store.sites import has_rows
from qda_crawler.wording import plural

Job = Callable[[], Awaitable[None]]
CAP_STEP = 500


class Walker(Protocol):
    """What a chain needs of the walk that it is part of."""

    plan: Plan
    recorder: Recorder

    async def read(self, listing: Listing, visit: Visit) -> Answer: ...

    def spawn(self, listing: Listing, jobs: Iterable[Job], then: Callable[[], None] | None = None) -> None: ...

    def is_known(self, listing: Listing, page: Page, context: Row) -> bool: ...

    def send_signal(self, signal: object, **arguments: Any) -> None: ...


@dataclass
class Chain:
    walk: Walker
    listing: Listing
    within: Pass
    context: Row
    rank: str
    #: The browser steps for its first page.
    steps: list[dict[str, Any]]
    #: Whether the page last accepted had no key or link that earlier runs did not know.
    all_known: bool = False
    #: Whether the page last read was refused only for having the values of the one before.
    lookalike: bool = False
    _marks: "array[int]" = field(default_factory=lambda: array("q"))
    _pages: set[int] = field(default_factory=set)
    _previous: int | None = None
    _links_before: int = 0
    _totals: list[int] = field(default_factory=list)

    def branch(self, cells: Row, position: int, steps: list[dict[str, Any]]) -> Self:
        """The chain for one option of a dropdown."""
        rank = f"{self.rank}.{position:06d}"
        return replace(
            self,
            context=self.context | cells,
            rank=rank,
            steps=steps,
            _marks=array("q"),
            _pages=set(),
            _totals=[],
        )

    async def read(self, request: Request, number: int, *, repeats_end: bool = True, probe: bool = False) -> Answer:
        """Read page `number`, from 1. A `probe` lies past the end, and counts only if it has something new."""

        def accept(page: Page) -> bool:
            marks = self._marks_of(page)
            # The page past the end may count its own rows, which are none.
            if page.total is not None and not (page.empty and self._totals):
                self._totals.append(page.total)
            if (
                page.empty
                or (repeats_end and self._repeats(page, marks))
                or (probe and set(self._marks).issuperset(marks))
            ):
                return False
            self._marks.extend(marks)
            self._links_before = len(page.links)
            self.within.had_content = True
            self.all_known = self.may_stop and self.walk.is_known(self.listing, page, self.context)
            return True

        self.lookalike = False
        counted_on = number > 1 and self.walk.plan.numbered and self.walk.plan.site.pages.to is None
        guessed = not self._may_be_capped() if counted_on else probe
        visit = Visit(request, "listing", self.within, self.context, f"{self.rank}/{number:07d}", accept, guessed)
        answer = await self.walk.read(self.listing, visit)
        if number == 1 and answer.kind in ("refused", "missing"):
            troubles = self.walk.recorder.troubles
            troubles.first_lack = troubles.first_lack or f"{request.url}: {answer.page.lacks or 'it has none'}"
            self.within.doubtful = self.is_bare(answer)
            if self.within.doubtful and self._option_had_rows():
                self.fail(request.url, f"an option that had rows now has none: {answer.page.lacks}; {ACCEPT}")
        return answer

    def _may_be_capped(self) -> bool:
        """Some APIs refuse to page on past a round number of rows, just as others refuse the page past the end."""
        return bool(self._marks) and len(self._marks) % CAP_STEP == 0

    def is_sifted(self, answer: Answer) -> bool:
        """It has as many links as other pages, unlike a notice, but `allow` and `deny` let none through."""
        return answer.page.sifted >= max(1, self._links_before)

    def is_bare(self, answer: Answer) -> bool:
        """It lacks the very table, rows or links, as a notice does, and on some sites the page past the end."""
        if answer.unsure:
            return self.walk.plan.numbered
        return answer.kind == "refused" and answer.page.empty and bool(answer.page.lacks) and not self.is_sifted(answer)

    def is_notice(self, answer: Answer, number: int) -> bool:
        """It is bare, though it had rows last time and this listing's end does not look like that."""
        last = self.within.last
        had_rows = not self.options and 1 < number <= len(last.trail)
        return had_rows and self.is_bare(answer) and not last.bare_end and not self.walk.recorder.brief.accept_drop

    @property
    def options(self) -> Row:
        """The dropdowns' choices. These share one listing, and so have no trail or count of their own."""
        return {name: cell for name, cell in self.context.items() if name not in self.listing.cells}

    def _option_had_rows(self) -> bool:
        recorder = self.walk.recorder
        checked = self.options and not recorder.brief.accept_drop
        return bool(checked) and has_rows(recorder.db, recorder.site, self.within.last.id, self.options)

    @property
    def may_stop(self) -> bool:
        return self.walk.plan.site.pages.stop == "known" and self.within.last.whole

    def _marks_of(self, page: Page) -> list[int]:
        """A number for each link or source row, from what identifies it: values and clocks may tick."""
        site = self.walk.plan.site
        names = [name for name in site.shape.key if name != site.column_label]
        if page.digest and not page.links:
            return [page.digest]
        if site.follows and not site.follow.recursive:
            return [hash(link) for link in page.links] + [hash(repr(row)) for row in page.rows]
        return [hash(tuple(row.get(name, NULL)[0] for name in names)) for row in page.rows] or list(
            map(hash, page.links)
        )

    def _repeats(self, page: Page, marks: list[int]) -> bool:
        signature = hash((frozenset(marks), *(reject.raw for reject in page.rejects if page.keyless)))
        repeats = signature in self._pages
        self._pages.add(signature)
        if not repeats and page.rows and ADDRESS in page.rows[0]:
            # The address is in the key, so a last page shown again under the next number has new keys.
            values = hash(repr([{**row, ADDRESS: NULL} for row in page.rows]))
            self.lookalike, self._previous = values == self._previous, values
        return repeats or self.lookalike

    def fail(self, url: str, cause: str) -> None:
        self.within.broken = True
        self.walk.recorder.page_failed(url, cause)

    def problem(self, text: str) -> None:
        self.within.broken = True
        label = self.listing.label
        self.walk.recorder.troubles.problems.append(f"{text} (listing {label})" if label else text)

    def reached_max(self) -> None:
        limit = self.walk.plan.site.pages.max
        self.problem(f"pages.max: stopped after {plural(limit, 'page')}; raise it if the listing is that long")

    def check_total(self) -> None:
        """A site that is edited meanwhile may show several totals, and any count between them is right."""
        selector, totals = self.walk.plan.site.pages.total, self._totals
        if not selector or self.within.broken or self.within.cut:
            return
        found = len(set(self._marks))
        if not totals and found:
            self.problem(f'pages.total: "{selector}" finds no number; mend the selector')
        elif totals and not min(totals) <= found <= max(totals):
            self.problem(
                f"pages.total: the site counts {totals[0]:,} rows, but {found:,} were found; check pages and key"
            )
