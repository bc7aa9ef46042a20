"""The spider's side of browser pages: steps, every option of a dropdown, and clicking through a listing."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any

from parsel import css2xpath
from scrapy import Request

from qda_crawler.browser import lease_ended
from qda_crawler.crawl.chain import Chain
from qda_crawler.crawl.plan import Listing, Plan
from qda_crawler.crawl.visits import Answer, Visit
from qda_crawler.sitefile.schema import Pages, Site
from qda_crawler.sitefile.selectors import is_xpath
from qda_crawler.sitefile.templates import fill_text

#: How many pages are tried after one that has no rows.
BARREN_PAGES = 2


def steps_for(plan: Plan, listing: Listing) -> list[dict[str, Any]]:
    return [
        {
            name: fill_text(text, listing.values, plan.secrets.values) if name in ("option", "value") else text
            for name, text in step.model_dump(exclude_none=True).items()
        }
        for step in plan.site.steps
    ]


def render(
    plan: Plan, request: Request, steps: list[dict[str, Any]], *, followed: bool = False, **turn: Any
) -> Request:
    """Have a browser load the request, if the site file says so."""
    site = plan.site
    if not site.rendered or (followed and not site.follow.browser):
        return request
    # `wait` names something on the listing, which its followed pages need not have.
    waits = site.browser and (not followed or site.follow.recursive or site.sitemap)
    one_of_many = not followed and (site.variables or any(step.each for step in site.steps))
    request.meta["browser"] = {
        "wait": site.browser.wait if site.browser and waits else None,
        "timeout": site.browser.timeout if site.browser else None,
        "steps": steps,
        "content": _content(site, followed),
        "click": None,
        "scroll": False,
        "page": 1,
        "lease": None,
        "empty": "answered" if one_of_many else "never",
    } | turn
    return request


def _content(site: Site, followed: bool) -> str | None:
    """What the browser watches to tell that the data has come, or has changed."""
    has_rows = followed != site.rows_on_listing or not site.follows or site.follow.recursive
    if has_rows and (site.rows or site.table):
        return site.rows or site.table
    if site.follow.links and not followed:
        return site.follow.links
    fields = [field.select for field in site.fields.values() if field.select and field.on != "listing"]
    if site.pages.click and not followed:
        # Any one field may be the same on two pages in a row.
        return " | ".join(f"({field if is_xpath(field) else css2xpath(field)})" for field in fields) or None
    return next(iter(fields), None)


async def read_options(chain: Chain, read_chain: Callable[[Chain], Awaitable[None]]) -> None:
    """Ask for the options of the first dropdown that has `each`, and read a chain for every one."""
    walk, plan = chain.walk, chain.walk.plan
    place, step = next((place, step) for place, step in enumerate(chain.steps) if "each" in step)
    request = render(plan, plan.page_request(chain.listing), chain.steps)
    answer = await walk.read(chain.listing, Visit(request, "listing", chain.within, chain.context, chain.rank))
    if answer.kind == "missing" and (chain.within.last.found or not chain.listing.values):
        chain.fail(request.url, answer.page.lacks or "")
    branches = []
    for index, text in (answer.browser or {}).get("options") or []:
        steps = list(chain.steps)
        steps[place] = {"select": step["select"], "index": index, "option": text}
        branches.append(chain.branch({step["each"]: (text, None, None)}, index, steps))
    pages = plan.site.pages
    if plan.numbered or pages.next or pages.cursor:
        # Later pages have addresses of their own, and may know the option only by the session.
        for branch in branches:
            await read_chain(branch)
    else:
        walk.spawn(chain.listing, [partial(read_chain, branch) for branch in branches])


async def click_through(chain: Chain) -> None:
    plan = chain.walk.plan
    pages, lease = plan.site.pages, f"{chain.walk.recorder.run}:{chain.rank}"
    first_barren = None
    try:
        for number in count(1):
            turn: dict[str, Any] = {"click": pages.click, "scroll": pages.scroll, "page": number, "lease": lease}
            request = render(plan, plan.page_request(chain.listing), chain.steps, **turn)
            answer = await chain.read(request, number)
            if answer.kind == "missing" and (number > 1 or chain.within.last.found or not chain.listing.values):
                chain.fail(request.url, answer.page.lacks or "")
            if answer.kind == "page" and first_barren and not pages.scroll:
                chain.fail(request.url, f"the listing goes on after page {first_barren}, which shows no rows")
            first_barren = None if answer.kind == "page" else first_barren or number
            chain.within.cut |= chain.all_known
            if chain.all_known or not _goes_on(answer, pages, number - (first_barren or number)):
                break
            if number >= pages.max:
                chain.reached_max()
                break
        chain.check_total()
    finally:
        chain.walk.send_signal(lease_ended, lease=lease)


def _goes_on(answer: Answer, pages: Pages, barren_before: int) -> bool:
    """A repeated page is a pager that wraps around. An empty one may be a gap, so the next ones are tried."""
    if not (answer.browser and answer.browser.get("more")):
        return False
    return answer.kind == "page" or ((pages.scroll or answer.page.empty) and barren_before < BARREN_PAGES)
