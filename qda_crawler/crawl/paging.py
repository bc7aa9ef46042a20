"""Reading a listing to its end: by page numbers, next links, cursors or sitemaps."""

from collections import deque
from functools import partial
from typing import Any

from scrapy import Request

from qda_crawler.crawl.chain import Chain
from qda_crawler.crawl.clicking import click_through, read_options, render
from qda_crawler.crawl.notices import ACCEPT
from qda_crawler.crawl.visits import Answer, Visit
from qda_crawler.extract.links import without_noise

#: This many failed or empty pages in a row, and a pass looks no further.
PATIENCE = 3
#: Where rows are known by their page's address, this many pages with the same values are one page shown again.
LOOKALIKES = 10
MAX_SITEMAP_DEPTH = 5


async def read_chain(chain: Chain) -> None:
    plan = chain.walk.plan
    pages = plan.site.pages
    if plan.site.sitemap:
        await _read_sitemaps(chain)
    elif any("each" in step for step in chain.steps):
        await read_options(chain, read_chain)
    elif pages.click or pages.scroll:
        await click_through(chain)
    elif pages.to is not None and not chain.may_stop and not chain.steps:
        await _read_range(chain, range(pages.start, pages.to + (1 if pages.step > 0 else -1), pages.step))
    else:
        await _Pager(chain).read()


def _is_rightly_absent(chain: Chain) -> bool:
    """Whether a first page may be a 404."""
    last = chain.within.last
    had_rows = last.found or last.trail
    return bool(chain.walk.recorder.brief.accept_drop if had_rows else chain.listing.values)


def _waited_in_vain(answer: Answer) -> str | None:
    """What a browser waited for, if it took the page for empty although it may have stalled."""
    return answer.browser.get("absent") if answer.browser else None


def _gap(answer: Answer) -> str:
    if selector := _waited_in_vain(answer):
        return f"the listing goes on after this page, but the browser waited in vain for {selector} to appear"
    return f"the listing goes on after this page, but {answer.page.lacks or 'it shows no new rows'}"


def _lost(answer: Answer) -> str:
    return f"it had rows, and now {answer.page.lacks}; {ACCEPT}"


class _Pager:
    """Goes from page to page until one shows that the listing has ended.

    A position is a page's number, address or cursor; None on the first page of the last two.
    """

    def __init__(self, chain: Chain) -> None:
        self._chain, self._plan = chain, chain.walk.plan
        self._pages = self._plan.site.pages
        self._last = [] if chain.options else chain.within.last.trail
        self._trail: list[Any] = []
        self._visited: set[Any] = set()

    async def read(self) -> None:
        chain = self._chain
        position = self._pages.start if self._plan.numbered else None
        end = 0  # The number of the last page that held rows or failed.
        gap: tuple[str, str] | None = None
        past: list[tuple[str, Answer]] = []  # The pages after it.
        probing, barren = False, 0
        while True:
            request, answer = await self._read_next(position, probing)
            if answer.kind == "missing" and self._must_exist():
                chain.fail(request.url, answer.page.lacks or "")
                answer = Answer("failed", answer.page)
                barren += 0 if self._last or len(self._trail) > 1 else PATIENCE
            if answer.kind == "page" and gap:
                chain.fail(*gap)
            if answer.kind in ("page", "failed"):
                end, gap = len(self._trail), None
            past = [*past, (request.url, answer)] if end < len(self._trail) else []
            barren = 0 if answer.kind == "page" else barren + 1
            if chain.all_known:
                chain.within.cut = True
                return
            position, unsure = self._onward(answer, probing)
            gap = gap or ((request.url, unsure) if unsure else None)
            probing = bool(unsure) and not (answer.page.empty and answer.page.next)
            if position is None or (barren >= PATIENCE and self._pages.to is None):
                break
            if len(self._trail) >= self._pages.max:
                if answer.kind == "page" and not probing:
                    chain.reached_max()
                break
        if answer.kind != "failed":
            self._conclude(end, past)
        chain.check_total()

    def _conclude(self, end: int, past: list[tuple[str, Answer]]) -> None:
        chain = self._chain
        # With open-ended numbers nothing promised this page, and only the same notice on the next gives it away.
        promised = not self._plan.numbered or self._pages.to is not None
        if past and chain.is_notice(past[0][1], end + 1) and (promised or chain.is_bare(past[-1][1])):
            chain.fail(past[0][0], _lost(past[0][1]))
        elif not chain.options:
            chain.within.trail = [self._masked(position) for position in self._trail[:end]]
            chain.within.bare_end = bool(past) and chain.is_bare(past[0][1])

    async def _read_next(self, position: Any, probing: bool) -> tuple[Request, Answer]:
        """Pages that only look like the one before are read again for good once something else follows them."""
        chain, start = self._chain, len(self._trail)
        alike: list[Request] = []
        while True:
            request = self._request(position)
            answer = await chain.read(request, len(self._trail), probe=probing)
            if not chain.lookalike:
                break
            position = self._guess() if self._plan.numbered else None
            if position is None:
                answer = await chain.read(request.copy(), len(self._trail), repeats_end=False)
                break
            alike.append(request)
            if len(alike) == LOOKALIKES:
                return request, answer
        for number, earlier in enumerate(alike, start + 1):
            await chain.read(earlier.copy(), number, repeats_end=False)
        return request, answer

    def _must_exist(self) -> bool:
        return not _is_rightly_absent(self._chain) if len(self._trail) == 1 else self._pages.to is not None

    def _onward(self, answer: Answer, probing: bool) -> tuple[Any, str | None]:
        """The next position, if any. With it, what would be wrong with this page should rows go on there."""
        page, number = answer.page, len(self._trail)
        if answer.kind == "failed":
            return self._guess(), None
        if self._plan.numbered and (answer.kind == "page" or self._chain.is_sifted(answer)):
            return self._guess(), None
        # Even a page of rows that were all seen leads on: new ones may have pushed them down.
        onward = next((turn for turn in page.next if self._plain(turn) not in self._visited), None)
        if onward is not None:
            return onward, _gap(answer) if self._chain.is_bare(answer) else None
        if answer.kind == "page":
            shorter = number < len(self._last)
            cause = "the listing goes on after this page, but it has no next link or cursor"
        else:
            shorter = (number <= len(self._last) and not probing) or (self._pages.to is not None and number > 1)
            shorter |= bool(_waited_in_vain(answer) or answer.unsure) and not probing
            cause = _gap(answer)
        if shorter and not self._chain.walk.recorder.brief.accept_drop:
            return self._guess(), cause
        return None, None

    def _guess(self) -> Any:
        """Where the next page is by its number, or was last time."""
        number, pages = len(self._trail), self._pages
        if self._plan.numbered:
            position = pages.start + number * pages.step
            return position if pages.to is None or (pages.to - position) * pages.step >= 0 else None
        last = self._last[number] if number < len(self._last) else None
        last = self._plan.secrets.reveal(last) if isinstance(last, str) else last
        return None if last is None or self._plain(last) in self._visited else last

    def _request(self, position: Any) -> Request:
        plan, listing = self._plan, self._chain.listing
        if plan.numbered:
            request = plan.page_request(listing, page=position)
        elif self._pages.cursor or position is None:
            request = plan.page_request(listing, cursor=position)
        else:
            request = plan.link_request(listing, position)
        self._trail.append(position)
        self._visited.add(self._plain(position if self._pages.cursor else request.url))
        if len(self._trail) == 1:
            return render(plan, request, self._chain.steps)
        return render(plan, request, [], empty="calm" if plan.numbered and self._pages.to is None else "never")

    def _plain(self, position: Any) -> Any:
        return without_noise(position, self._plan.site.ignore_params) if self._pages.next else position

    def _masked(self, position: Any) -> Any:
        return self._plan.secrets.mask(position) if isinstance(position, str) else position


async def _read_range(chain: Chain, positions: range) -> None:
    """With `pages.to` no page depends on another, so all but the first are read side by side."""
    plan = chain.walk.plan
    empty: dict[int, tuple[str, Answer]] = {}
    last_with_rows = 0

    async def read(number: int, position: int) -> Answer:
        nonlocal last_with_rows
        request = render(plan, plan.page_request(chain.listing, page=position), [])
        answer = await chain.read(request, number, repeats_end=False)
        if answer.kind == "page":
            last_with_rows = max(last_with_rows, number)
        elif answer.kind == "refused" and not chain.is_sifted(answer):
            empty[number] = (request.url, answer)
        elif answer.kind == "missing" and (number > 1 or not _is_rightly_absent(chain)):
            chain.fail(request.url, f"{answer.page.lacks}, or pages.from and pages.to")
        return answer

    async def job(number: int, position: int) -> None:
        await read(number, position)

    def conclude() -> None:
        for number, (url, answer) in sorted(empty.items()):
            if number < last_with_rows or chain.is_notice(answer, number):
                chain.fail(url, _gap(answer) if number < last_with_rows else _lost(answer))
        if not chain.options:
            chain.within.trail = list(positions[:last_with_rows])
            chain.within.bare_end = last_with_rows + 1 in empty and chain.is_bare(empty[last_with_rows + 1][1])
        if positions[plan.site.pages.max :]:
            chain.reached_max()
        chain.check_total()

    if (await read(1, positions[0])).kind == "missing" and _is_rightly_absent(chain):
        return
    rest = enumerate(positions[1 : plan.site.pages.max], 2)
    chain.walk.spawn(chain.listing, (partial(job, *page) for page in rest), conclude)


async def _read_sitemaps(chain: Chain) -> None:
    walk, listing = chain.walk, chain.listing
    first = walk.plan.page_request(listing)
    queue, queued, number = deque([(first, 1)]), {first.url}, 0
    while queue:
        request, depth = queue.popleft()
        number += 1
        answer = await walk.read(
            listing, Visit(request, "sitemap", chain.within, chain.context, f"{chain.rank}/{number:07d}")
        )
        page, troubles = answer.page, walk.recorder.troubles
        chain.within.had_content |= bool(page.links)
        if page.lacks:
            troubles.first_lack = troubles.first_lack or f"{request.url}: {page.lacks}"
        if answer.kind == "missing" and (number > 1 or not _is_rightly_absent(chain)):
            chain.fail(request.url, page.lacks or "")
        further = [url for url in page.next if url not in queued]
        if further and depth >= MAX_SITEMAP_DEPTH:
            chain.fail(
                request.url,
                f"sitemaps nest deeper than the limit of {MAX_SITEMAP_DEPTH}; start from an inner one",
            )
        elif len(queued) + len(further) > walk.plan.site.pages.max:
            chain.reached_max()
        else:
            queued.update(further)
            queue += [(walk.plan.link_request(listing, url), depth + 1) for url in further]
