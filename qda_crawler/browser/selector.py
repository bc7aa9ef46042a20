"""Converts a Scrapy selector to the form that the injected scripts take."""

import re

from cssselect import SelectorError
from parsel import css2xpath

from qda_crawler.sitefile.selectors import is_xpath

Selector = dict[str, str | None]

PSEUDO_ELEMENT = re.compile(r"\s*::(?:text|attr\(\s*([^)\s]*)\s*\))")


def for_page(text: str | None) -> Selector | None:
    if text is None:
        return None
    if is_xpath(text):
        attribute = re.search(r"/@([\w-]+)$", text)
        return {"text": text, "xpath": text, "attribute": attribute and attribute[1]}
    css = PSEUDO_ELEMENT.sub("", text) or "*"
    try:
        xpath = css2xpath(css)
    except SelectorError:
        # The browser supports some CSS that Scrapy does not.
        xpath = ""
    attribute = PSEUDO_ELEMENT.search(text)
    return {"text": text, "css": css, "xpath": xpath, "attribute": attribute and attribute[1]}
