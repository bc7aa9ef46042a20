"""Selectors, compiled once. Whether one is CSS or JMESPath depends on the response that it meets."""

import re
from functools import cache
from typing import Literal

import jmespath
from cssselect import SelectorError
from jmespath.exceptions import JMESPathError
from jmespath.parser import ParsedResult
from lxml import etree
from parsel.csstranslator import GenericTranslator, HTMLTranslator

Markup = Literal["html", "xml"]
_EXSLT = {"re": "http://exslt.org/regular-expressions", "set": "http://exslt.org/sets"}


def is_xpath(selector: str) -> bool:
    return selector.startswith(("/", "./", "../", "(")) or selector == "."


@cache
def for_markup(selector: str, markup: Markup = "html") -> etree.XPath:
    """Raises ValueError with the reason where this is no CSS or XPath."""
    translator = HTMLTranslator() if markup == "html" else GenericTranslator()
    try:
        path = selector if is_xpath(selector) else translator.css_to_xpath(selector)
        compiled = etree.XPath(path, namespaces=_EXSLT, smart_strings=False)
        compiled(_probe(path))
    except (SelectorError, etree.XPathError) as error:
        raise ValueError(f"not valid {'XPath' if is_xpath(selector) else 'CSS'} ({error})") from None
    return compiled


def _probe(path: str) -> etree._Element:
    """A tree that has what the path names, since an unknown function is only noticed when it is called."""
    root = element = etree.Element("probe")
    for name in re.findall(r"[A-Za-z]\w*", path, re.ASCII)[:20]:
        element = etree.SubElement(element, name)
    return root


@cache
def for_json(selector: str) -> ParsedResult:
    """Raises ValueError with the reason where this is no JMESPath."""
    try:
        return jmespath.compile(selector)
    except JMESPathError as error:
        raise ValueError(f"not valid JMESPath ({str(error).splitlines()[0].rstrip(':')})") from None


def check_selector(selector: str) -> str:
    selector = selector.strip()
    try:
        for_markup(selector)
    except ValueError as markup_error:
        try:
            for_json(selector)
        except ValueError:
            raise ValueError(f'the selector "{selector}" is {markup_error}, nor JMESPath') from None
    return selector
