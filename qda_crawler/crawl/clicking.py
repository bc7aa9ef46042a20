"""The spider's side of browser pages: steps, every option of a dropdown, and clicking through a listing."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any

from scrapy import Request

from qda_crawler.browser import lease_ended
from qda_crawler.crawl.chain import Chain
from qda_crawler.crawl.plan import Listing, Plan
from qda_crawler.crawl.visits import Visit
from qda_crawler.sitefile.templates import fill_text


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
    has_rows = followed != site.rows_on_listing or not site.follows or site.follow.recursive
    rows = (site.rows or site.table) if has_rows else None
    field = next((field.select for field in site.fields.values() if field.select and field.on != "listing"), None)
    # `wait` names something on the listing, which its followed pages need not have.
    waits = site.browser and (not followed or site.follow.recursive or site.sitemap)
    request.meta["browser"] = {
        "wait": site.browser.wait if site.browser and waits else None,
        "timeout": site.browser.timeout if site.browser else None,
        "steps": steps,
        "content": rows or (field if followed else site.follow.links or field),
        "click": None,
        "scroll": False,
        "page": 1,
        "lease": None,
    } | turn
    return request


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
    try:
        for number in count(1):
            turn: dict[str, Any] = {"click": pages.click, "scroll": pages.scroll, "page": number, "lease": lease}
            request = render(plan, plan.page_request(chain.listing), chain.steps, **turn)
            answer = await chain.read(request, number)
            more = bool(answer.browser and answer.browser.get("more"))
            if answer.kind == "missing" and (number > 1 or chain.within.last.found or not chain.listing.values):
                chain.fail(request.url, answer.page.lacks or "")
            if chain.all_known:
                chain.within.cut = True
            if not more or chain.all_known or (answer.kind == "refused" and not pages.scroll):
                break
            if number >= pages.max:
                chain.reached_max()
                break
        chain.check_total()
    finally:
        chain.walk.send_signal(lease_ended, lease=lease)
