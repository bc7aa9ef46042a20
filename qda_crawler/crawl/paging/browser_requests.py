"""Turns a site file's `browser` keys into the `meta["browser"]` of a request."""

from typing import Any

from parsel import css2xpath
from scrapy import Request

from qda_crawler.sitefile.schema import BrowserOptions, Site
from qda_crawler.sitefile.selectors import is_xpath


def with_browser(site: Site, request: Request, *, followed: bool = False, **options: Any) -> Request:
    """Have a browser load the request, if the site file says so. `options` are more keys of `meta["browser"]`."""
    if not site.rendered or (followed and (site.file or not site.follow.browser)):
        return request
    # `wait` and `frame` name something on the listing, which its followed pages need not have.
    waits = not followed or site.follow.recursive or site.sitemap
    one_of_many = not followed and (site.variables or any(step.each for step in site.steps))
    browser = site.browser or BrowserOptions.model_construct()
    read = browser.read if followed or not site.follows else None
    request.meta["browser"] = {
        "wait": browser.wait if waits else None,
        "frame": browser.frame if waits else None,
        "read": read,
        "timeout": browser.timeout,
        "steps": [],
        "content": None if read else _content_selector(site, followed),
        "page": 1,
        "empty": "answered" if one_of_many else "never",
    } | options
    return request


def _content_selector(site: Site, followed: bool) -> str | None:
    """Return what the browser watches to tell that the data has come, or has changed."""
    has_rows = followed != site.rows_on_listing or not site.follows or site.follow.recursive
    if has_rows and site.inside:
        return site.inside[0].select
    if has_rows and (site.rows or site.table):
        return site.table or site.row_levels[0]
    if site.follow.links and not followed:
        return site.follow.links
    fields = [field.select for field in site.fields.values() if field.select and field.on != "listing"]
    if site.pages.click and not followed:
        # Any one field may be the same on two pages in a row.
        return " | ".join(f"({field if is_xpath(field) else css2xpath(field)})" for field in fields) or None
    return next(iter(fields), None)
