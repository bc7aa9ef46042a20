"""Selectors for elements, made of the names that are likeliest to last."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from qda_crawler.errors import PageError
from qda_crawler.extract.select import Document
from qda_crawler.extract.text import is_hidden, words

_PLAIN_NAME = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_GENERATED = re.compile(r"\d{3}|^(?:css|sc|jsx|svelte|ng)-|__(?=[a-z]*[A-Z\d])\w{5}$|\d[a-z]+\d")
_STATE = re.compile(r"(?:.*[-_])?(?:odd|even|alt|first|last|active|selected|current|up|down|positive|negative)")
_STYLING = re.compile(
    r"(?:col|row|[mp][trblxyse]?|[whd]|text|font|fw|fs|bg|border|flex|grid|gap|items|justify|align|rounded|shadow"
    r"|float|pull|small|bold|muted|left|right|center|clearfix|container|wrapper|inner)(?:-.*)?"
)
_FRAME_TAGS = words("nav header footer aside menu")
_FRAME_NAME = re.compile(
    r"(?:^| )(?:(?:site|main|top|page|sphinx)[-_]?)?"
    r"(?:nav(?:bar|box|igation|header|footer)?|menu|sidebar|footer|breadcrumbs?|pagination|pager|toc|related"
    r"|facets?(?:-results)?|filters?|banner|contentinfo|complementary)(?: |$)",
    re.IGNORECASE,
)
# Not `head`: on a page without a body tag, the parser leaves `main` and `article` in it.
UNSEEN = words("script style template noscript select datalist svg")


def is_plain(name: object) -> bool:
    """Whether a tag, class or id can stand in a selector as it is."""
    return isinstance(name, str) and _PLAIN_NAME.fullmatch(name) is not None


def classes(element: Any) -> tuple[str, ...]:
    """An element's classes that can be relied on, those that say what it is first."""
    return _classes(element.get("class") or "")


@lru_cache(maxsize=4096)
def _classes(attribute: str) -> tuple[str, ...]:
    names = [name for name in attribute.split()[:12] if is_plain(name) and not _STATE.fullmatch(name)]
    return tuple(sorted(dict.fromkeys(names), key=is_styling))


def is_styling(name: str) -> bool:
    return bool(_STYLING.fullmatch(name) or _GENERATED.search(name))


def names(element: Any) -> list[str]:
    """The simple selectors that match an element, best first."""
    if not is_plain(element.tag):
        return []
    own = element.get("id")
    lasting = is_plain(own) and not _GENERATED.search(own)
    return [f"#{own}"] * lasting + [f"{element.tag}.{name}" for name in classes(element)] + [element.tag]


def scoped(element: Any, own: Sequence[str]) -> Iterator[str]:
    """These selectors of an element, then the same within each of its nearest named ancestors."""
    yield from own
    for ancestor in islice(element.iterancestors(), 8):
        for name in names(ancestor)[:3]:
            if name not in ("div", "span", "html"):
                yield from (f"{name} {inner}" for inner in own[:3])


def matches(document: Document, node: Any, selector: str) -> list[Any]:
    """Nothing where a page's text has made the selector invalid, or the page is of another kind."""
    try:
        return document.select(node, selector)
    except PageError:
        return []


def exact(document: Document, selectors: Iterable[str], elements: Sequence[Any]) -> str | None:
    """The first selector that matches these elements and no others."""
    return next((found for found in selectors if matches(document, document.root, found) == elements), None)


def literal(text: str) -> str:
    """A text as XPath writes it, which has no escapes."""
    if '"' not in text:
        return f'"{text}"'
    return f"'{text}'" if "'" not in text else "concat(" + ", '\"', ".join(map(literal, text.split('"'))) + ")"


def spaced(element: Any) -> str:
    """An element's text as XPath's `normalize-space()` gives it."""
    return str(element.xpath("normalize-space()"))


def is_frame(element: Any) -> bool:
    """Whether an element is part of what surrounds a page's content, or is not shown."""
    if element.tag in ("html", "body"):
        return False
    named = " ".join(element.get(name) or "" for name in ("class", "id", "role"))
    if element.tag in _FRAME_TAGS or is_hidden(element) or _FRAME_NAME.search(named):
        return not element.xpath(".//main | .//*[@role='main']")
    return False


def in_frame(element: Any) -> bool:
    return is_frame(element) or any(map(is_frame, element.iterancestors()))
