"""A page's markup as lines of text, each with a letter for the kind of place that it stands in."""

import re
from functools import lru_cache
from typing import Any

from lxml import etree

from qda_crawler.extract.text import collapse, is_hidden, words

HEADING = "h"
#: What names a table, a column or a defined term.
LABEL = "l"
CELL = "c"
PROSE = "p"
#: A line that is mostly the text of links.
LINKS = "a"
#: What the markup itself calls navigation, or the frame around the content.
NAVIGATION = "n"
#: Hidden, though its links count: it may be a menu that opens on a click.
_HIDDEN = "x"

#: Longer than this, a heading or a label is a tag that was never closed.
_MAX_NAME = 300
#: Not `head`: where a page has no `body` tag, the parser leaves `main` and the like in there.
_SKIPPED = words("script style template svg select datalist textarea iframe rt rp")
_INLINE = words(
    "a abbr b bdi bdo big cite code data dfn em font i img ins kbd mark nobr q ruby samp small span strong "
    "sub time tt u var wbr"
)
#: Side by side with no space between them, these are still set apart by their style.
_BOXES = words("a span time data")
_KINDS = {
    **dict.fromkeys(words("h1 h2 h3 h4 h5 h6"), HEADING),
    **dict.fromkeys(words("caption dt figcaption legend summary th"), LABEL),
    "td": CELL,
    "dd": CELL,
}
_FRAME = words("header footer aside")
_FRAME_ROLES = words("navigation banner contentinfo search menu menubar complementary")
_UNVOUCHED = words("nofollow sponsored ugc")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def one_line(text: str) -> str:
    text = collapse(text)
    return text if text.isprintable() else " ".join(_CONTROL.sub(" ", text).split())


def read_lines(root: Any) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """The lines as (kind, text), and the links that the page vouches for as (href, text)."""
    reader = _Reader()
    walk = etree.iterwalk(root, events=("start", "end", "comment", "pi"))
    for event, element in walk:
        if event == "start":
            if _is_skipped(element):
                walk.skip_subtree()
                reader.skip()
            else:
                reader.start(element)
        elif event == "end":
            reader.end(element)
        else:
            reader.add(element.tail)
    reader.end_line()
    return reader.lines, reader.links


def _is_skipped(element: Any) -> bool:
    tag = element.tag
    if tag == "title":
        return next(element.iterancestors("head"), None) is not None
    return tag in _SKIPPED or tag is etree.Entity


@lru_cache(maxsize=1024)
def _inner(kind: str, in_main: bool, tag: str, role: str | None) -> tuple[str, bool]:
    """The kind of an element's text, from that of the text around it, and whether it is in the main content."""
    if kind == _HIDDEN:
        return kind, in_main
    if tag == "main" or role == "main":
        return PROSE, True
    if tag == "nav" or role in _FRAME_ROLES or (tag in _FRAME and not in_main):
        return NAVIGATION, in_main
    if kind == NAVIGATION and tag != "h1":
        return kind, in_main
    return HEADING if role == "heading" else _KINDS.get(tag, kind), in_main or tag in ("article", "section")


class _Reader:
    def __init__(self) -> None:
        self.lines: list[tuple[str, str]] = []
        self.links: list[tuple[str, str]] = []
        self._kind, self._in_main = PROSE, False
        #: For each open element: the state around it, and whether it ends a line.
        self._open: list[tuple[str, bool, bool]] = []
        self._pieces: list[str] = []
        self._linked = 0
        self._link: Any = None
        self._label: list[str] = []
        self._after_box = False

    def add(self, text: str | None) -> None:
        if not text:
            return
        self._after_box = False
        if self._link is not None:
            self._label.append(text)
        if self._kind != _HIDDEN:
            self._pieces.append(text)
            self._linked += len(text.strip()) if self._link is not None else 0

    def skip(self) -> None:
        self._open.append((self._kind, self._in_main, False))

    def start(self, element: Any) -> None:
        tag, text = element.tag, element.text
        block = tag not in _INLINE
        self._open.append((self._kind, self._in_main, block))
        if block:
            self.end_line()
            self._kind, self._in_main = _inner(self._kind, self._in_main, tag, element.get("role"))
        elif self._after_box and tag in _BOXES and self._abuts(text):
            self.add(" ")
        if tag == "noscript" or (is_hidden(element) and element.get("role") != "tabpanel"):
            self._kind = _HIDDEN
        if tag in ("a", "area") and element.get("href") is not None:
            self._end_link()
            self._link = element
        if tag in ("img", "area") and self._link is not None:
            self._label.append(f" {element.get('alt', '')} ")
        self.add(text)

    def end(self, element: Any) -> None:
        kind, in_main, block = self._open.pop()
        if block:
            self.end_line()
        if element is self._link:
            self._end_link()
        self._kind, self._in_main = kind, in_main
        self._after_box = self._after_box or element.tag in _BOXES
        self.add(element.tail)

    def end_line(self) -> None:
        if self._link is not None:
            self._label.append(" ")
        if self._pieces and (line := one_line("".join(self._pieces))):
            kind = self._kind
            if kind in (HEADING, LABEL) and len(line) > _MAX_NAME:
                kind = PROSE
            if kind in (PROSE, CELL) and self._linked > 0.6 * len(line):
                kind = LINKS
            self.lines.append((kind, line))
        self._pieces, self._linked = [], 0

    def _abuts(self, text: str | None) -> bool:
        return bool(self._pieces) and self._pieces[-1][-1].isalnum() and (not text or text[0].isalnum())

    def _end_link(self) -> None:
        link = self._link
        if link is not None and _UNVOUCHED.isdisjoint(link.get("rel", "").lower().replace(",", " ").split()):
            self.links.append((link.get("href").strip(), one_line("".join(self._label))))
        self._link, self._label = None, []
