"""Decides whether a status of success stands for less than the page: 202 Accepted or 206 Partial Content."""

import re

from scrapy import Request
from scrapy.http import Response

from qda_crawler.crawl.failures import describe_status
from qda_crawler.crawl.tasks import TASK
from qda_crawler.extract.link_headers import link_targets
from qda_crawler.extract.select import declares_json, header_text

_CONTENT_RANGE = re.compile(r"(?:(?P<unit>[a-z]+)[ =])?(?P<first>\d{1,18})-(?P<last>\d{1,18})/(?P<size>\d{1,18}|\*)")


def why_partial(request: Request, response: Response, *, is_paged: bool, pages_by_body: bool = False) -> str | None:
    """Return the message for an answer that is not the whole page, or None.

    `is_paged` says that paging is set, and `pages_by_body` that each answer names the next page or the total.
    """
    if response.status == 202 and _asks_for_page(request):
        cause = "the site has not got the data ready; run again later"
    elif response.status == 206 and not _is_wanted_part(request, response, is_paged, pages_by_body):
        cause = "the site sent only a part; run again later, or set pages if it sends its rows page by page"
    else:
        return None
    way_out = f"if its whole answers have this status, set HTTPERROR_ALLOWED_CODES = [{response.status}]"
    return f"{describe_status(response)}: {cause}; {way_out}"


def _asks_for_page(request: Request) -> bool:
    """Any other POST, such as a sign-in, may well be accepted with 202, and must not be sent twice."""
    is_robots_txt = request.meta.get("dont_obey_robotstxt") and request.url.endswith("/robots.txt")
    return TASK in request.meta or (request.method == "GET" and not is_robots_txt)


def _is_wanted_part(request: Request, response: Response, is_paged: bool, pages_by_body: bool) -> bool:
    if "Range" in request.headers:
        return True
    part = _CONTENT_RANGE.fullmatch(header_text(response, "Content-Range").strip().lower())
    if part and int(part["first"]) == 0 and part["size"] == str(int(part["last"]) + 1):
        return True
    # Some APIs answer each page of a listing with 206. They count the part in rows, or link to the next one.
    if part:
        return is_paged and part["unit"] != "bytes"
    return is_paged and bool(link_targets(response, "next") or (pages_by_body and declares_json(response)))
