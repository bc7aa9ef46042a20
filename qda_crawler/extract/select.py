"""Parses a response into a document and runs selectors on it."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from jmespath.exceptions import JMESPathError
from lxml import etree
from scrapy.http import Response, TextResponse, XmlResponse
from w3lib.encoding import resolve_encoding

from qda_crawler.errors import PageError
from qda_crawler.extract.parsing import parse_html, parse_xml, read_browser_html
from qda_crawler.extract.text import visible_text
from qda_crawler.sitefile.selectors import compile_css_or_xpath, compile_jmespath
from qda_crawler.wording import quoted, shorten

_LANGUAGE = etree.XPath("string((ancestor-or-self::*/@*[name() = 'lang' or name() = 'xml:lang'])[last()])")
# An answer that starts without any of these tags is XML under a wrong media type.
_HTML_START = re.compile(
    r"<(?:!--|!doctype html|(?:html|head|body|meta|div|span|table|tr|ul|li|p|a|h\d)\b)", re.IGNORECASE
)
_META_LANGUAGE = etree.XPath("string(head/meta[translate(@http-equiv, 'CL', 'cl') = 'content-language']/@content)")


def is_element(match: object) -> bool:
    return etree.iselement(match)


@dataclass(frozen=True)
class Document:
    root: Any
    kind: Literal["html", "xml", "json"]
    #: Relative links are resolved against this URL, unless the page has a `<base>`.
    url: str
    encoding: str = "utf-8"
    #: The language that the response's header names.
    content_language: str = ""

    def language(self, element: Any = None) -> str:
        """Return the language tag that the page declares for an element, or for all its content."""
        if self.kind == "json":
            return self.content_language
        return (
            str(_LANGUAGE(self.root if element is None else element) or _META_LANGUAGE(self.root))
            or self.content_language
        )

    def select(self, node: Any, selector: str, *, with_origin: bool = False) -> list[Any]:
        """Return the matching elements, texts or JSON values. A JSON null is a match, but a missing key is not."""
        try:
            if self.kind == "json":
                return _select_json(node, selector)
            if not is_element(node):
                raise ValueError("used on a text; a selector for rows must end on elements")
            found = compile_css_or_xpath(selector, self.kind, with_origin)(node)
        except (ValueError, etree.XPathError, JMESPathError) as error:
            raise PageError(f'the page is {self.kind.upper()}, and "{selector}" is {error}') from None
        if not isinstance(found, list):
            return [found]
        if selector.endswith(("::text", "/text()")):
            # White space between tags does not count as a match, and an element without text counts as an empty cell.
            parent_selector = selector.removesuffix("::text").removesuffix("/text()").strip() or "."
            texts = [text for text in found if not isinstance(text, str) or text.strip()]
            return texts or [element for element in self.select(node, parent_selector) if not _has_text(element)]
        return found

    def has_empty_list(self, selector: str) -> bool:
        return self.kind == "json" and compile_jmespath(selector).search(self.root) == []

    def describe(self, node: Any, wanted: Literal["table", "rows", "links", "fields"]) -> str:
        """Describe what the node contains, for a message about a selector that matched nothing."""
        if self.kind == "json":
            return f"its JSON has {quoted(node) if isinstance(node, dict) else shorten(json.dumps(node))}"
        tags = {"table": ("table",), "links": ("a",)}.get(wanted, (etree.Element,))
        names = Counter(_selector_for(element) for element in node.iter(*tags))
        if wanted in ("rows", "fields"):
            min_count = 2 if wanted == "rows" else 1
            named = {name: n for name, n in names.items() if n >= min_count and (name == "tr" or not name.isalnum())}
            names = Counter(named)
        if names:
            return f"it has {quoted(name for name, _ in names.most_common(12))}"
        body = node.find("body")
        text = visible_text(node if body is None else body)
        return f'it says "{shorten(text)}"' if text else "it shows no text; if a script fills it, add [browser]"


def declares_json(response: Response) -> bool:
    return b"json" in (response.headers.get("Content-Type") or b"")


def open_document(response: Response, encoding: str | None = None) -> Document | None:
    """Parse a response as HTML, XML or JSON. Return None for a binary file, such as a PDF or an image."""
    if not isinstance(response, TextResponse):
        return None
    rendered = _is_rendered(response)
    text, encoding = decode(response, None if rendered else encoding)
    language = (response.headers.get("Content-Language") or b"").decode("latin-1")
    declared_json = declares_json(response)
    start = text[:1000].lstrip()
    if start.startswith(("{", "[")) or (declared_json and response.body):
        try:
            return Document(json.loads(text), "json", response.url, content_language=language)
        except (ValueError, RecursionError) as error:
            if declared_json:
                raise PageError(f"the response is not valid JSON ({error})") from None
    if isinstance(response, XmlResponse) and start and "<html" not in start:
        return Document(parse_xml(text), "xml", response.url, encoding, language)
    is_xhtml = b"xml" in (response.headers.get("Content-Type") or b"") or not _HTML_START.search(start)
    root = read_browser_html(text) if rendered else parse_html(text, is_xhtml=is_xhtml)
    return Document(root, "html", response.url, encoding, language)


def decode(response: TextResponse, encoding: str | None) -> tuple[str, str]:
    """Return the response's text and the name of its encoding. The given encoding overrides the declared one."""
    if encoding and not resolve_encoding(encoding):
        # Scrapy ignores an encoding that browsers do not have, such as cp850.
        return response.body.decode(encoding, "replace").removeprefix("\ufeff"), encoding
    response = response.replace(encoding=encoding) if encoding else response
    return response.text, response.encoding


def _is_rendered(response: Response) -> bool:
    return response.request is not None and "browser" in response.request.meta


def _has_text(element: Any) -> bool:
    return not is_element(element) or bool(visible_text(element))


def _selector_for(element: Any) -> str:
    if element.get("id") and element.tag == "table":
        return f"#{element.get('id')}"
    classes = (element.get("class") or "").split()
    if classes:
        return f"{element.tag}.{classes[0]}"
    return f"#{element.get('id')}" if element.get("id") else str(element.tag)


class _JsonNull(dict[str, Any]):
    """Replaces a JSON null and every key below it, because JMESPath cannot tell a null from a missing key."""

    def get(self, key: str, default: object = None) -> Any:
        return self


def _with_null_markers(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _with_null_markers(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_null_markers(value) for value in node]
    return _JsonNull() if node is None else node


def _select_json(node: Any, selector: str) -> list[Any]:
    expression = compile_jmespath(selector)
    found = expression.search(node)
    if found is None:
        try:
            return [] if expression.search(_with_null_markers(node)) is None else [None]
        except JMESPathError:
            return []
    return found if isinstance(found, list) else [found]
