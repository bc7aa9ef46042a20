"""Reads what a listing's page says about the other pages: which comes next, how many rows all have, and the end."""

import re
from contextlib import suppress
from typing import Any

from scrapy.http import Response

from qda_crawler.errors import PageError, UnclearValueError
from qda_crawler.extract.forms import next_page_submission
from qda_crawler.extract.links import base_of, hrefs, resolve, without_anchor
from qda_crawler.extract.numbers import parse_number
from qda_crawler.extract.select import Document, is_element
from qda_crawler.extract.text import visible_text
from qda_crawler.items import Page
from qda_crawler.sitefile.schema import Site
from qda_crawler.sitefile.selectors import header_name

_DIGIT_GROUPS = re.compile(r"\d{1,3}(?:[.,'’\s]\d{3})+(?!\d)|\d+")
_SCRIPT_CALL = re.compile(r"\s*javascript:\s*(?!void)[\w$.]+\(", re.IGNORECASE)


def read_paging(site: Site, document: Document, page: Page, response: Response) -> None:
    pages = site.pages

    def select(selector: str) -> list[Any]:
        name = header_name(selector)
        return header_values(response, name) if name else document.find(selector)

    page.is_end = document.matches(pages.end)
    if pages.next:
        found = [href for href in hrefs(select(pages.next)) if href.strip()]
        urls = [resolve(base_of(document), href, document.encoding) for href in found]
        page.next = list(dict.fromkeys(without_anchor(url, site.rendered) for url in urls if url))
        if not page.next and any(_SCRIPT_CALL.match(href) for href in found):
            key = "submit" if any("PostBack" in href for href in found) else "click"
            raise PageError(f'pages.next: "{pages.next}" runs a script and has no address; use pages.{key}')
    if pages.submit:
        page.form = next_page_submission(document, pages.submit)
    if pages.cursor:
        tokens = map(_match_text, select(pages.cursor))
        page.next = [token for token in tokens if token != "" and type(token) in (str, int, float)]
    if pages.total:
        page.total = _parse_total([_match_text(match) for match in select(pages.total)], site.locale)


def _parse_total(texts: list[Any], locale: str) -> int | None:
    """Return the total that the page states. In a sentence such as "1 to 20 of 1,045" it is the largest number."""
    if not texts or texts[0] is None:
        return None
    if type(texts[0]) in (int, float):
        return int(texts[0]) if abs(texts[0]) < 2**63 else None
    with suppress(UnclearValueError):
        if number := parse_number(str(texts[0]), locale):
            return int(number[0])
    groups = _DIGIT_GROUPS.findall(str(texts[0])[:500])
    return max((int(re.sub(r"\D", "", digits)) for digits in groups), default=None)


def header_values(response: Response, name: str, rel: str = "next") -> list[str]:
    """Return the values of a header. Of `Link`, they are the addresses with this `rel`."""
    values = [value.decode("latin-1") for value in response.headers.getlist(name)]
    if name.lower() != "link":
        return values
    link = rf"""(?i)<([^<>]*)>[^<]*?;\s*rel\s*=\s*(?:"[^"]*\b{rel}\b|'?{rel}\b)"""
    return [url for value in values for url in re.findall(link, value)]


def _match_text(match: Any) -> Any:
    if is_element(match):
        return visible_text(match) or match.get("value") or ""
    return match.strip() if isinstance(match, str) else match
