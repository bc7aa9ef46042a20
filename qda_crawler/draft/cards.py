"""Repeated elements as candidates for a page's main data."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from qda_crawler.draft.cardfields import card_columns, is_split_figure
from qda_crawler.draft.layout import ASIDE, SCORED_ROWS, Candidate, Column, Layout
from qda_crawler.draft.markup import UNSEEN, classes, exact, is_frame, is_plain, is_styling, matches, names, scoped
from qda_crawler.extract.select import Document
from qda_crawler.extract.text import visible_text, words

#: Of the kinds of repeated element on a page, so many of those with most text are looked at.
MAX_CANDIDATES = 40
#: An element with more than this inside is a part of the page, not a row.
MAX_CARD_ELEMENTS = 300
_NEVER_CARDS = words("html body tbody thead tfoot tr th dt dd option br b i em strong code pre label button")
_HEADER = re.compile(r"(?:.*[-_])?t?head(?:er|ing)?s?(?:[-_]row)?")
_SENTENCE = re.compile(r"(?: [^\W\d]{1,30},?){7}")
_SECTION_NUMBER = re.compile(r"[\d.]+[.:]|\d+\.\d\d?\.\d\d?")
_DATE = re.compile(r".{0,20}\b(?:19|20)\d\d\b.{0,6}")
#: A link to another page that is no part of a sentence.
_OWN_LINK = "descendant-or-self::a[@href][not(starts-with(@href, '#'))][not(../text()[normalize-space()])]"


@dataclass(frozen=True)
class CardLayout(Layout):
    #: A row that is built like the cards and names their parts, as in a table made of `div`s.
    header: Any = None

    def nodes(self, document: Document) -> list[Any]:
        found = matches(document, document.root, self.selector) if document.kind != "json" else []
        return [node for node in found if visible_text(node) or document.kind == "xml"]

    def columns(self, documents: Sequence[Document]) -> list[Column]:
        columns = card_columns(documents[0], [node for document in documents for node in self.nodes(document)])
        return columns if self.header is None else [self._named(documents[0], column) for column in columns]

    def _named(self, document: Document, column: Column) -> Column:
        above = [] if column.is_link else matches(document, self.header, column.source["select"])
        return replace(column, label=Column.read("", {}, [above]).texts[0] or column.label)


def find_cards(document: Document, tables: set[Any]) -> list[Candidate]:
    """`tables` are read as tables, so nothing in them is a card."""
    groups: dict[tuple[Any, ...], str] = {}
    # Of several names for the same elements, the one that says what they are.
    for selector, elements in sorted(_repeated(document.root, tables).items(), key=lambda item: _is_vague(item[0])):
        if len(elements) > 1 and not any(map(_is_large, elements[:SCORED_ROWS])) and not _nest(elements):
            groups.setdefault(tuple(elements), selector)
    found = []
    sentences = sum(len(text) for p in document.root.iter("p") if _SENTENCE.search(text := visible_text(p)))
    for group in sorted(groups, key=_bulk, reverse=True)[:MAX_CANDIDATES]:
        if not is_split_figure(group[0]) and (layout := _layout(document, groups[group], list(group))):
            nodes = layout.nodes(document)
            if len(nodes) > 1 and (columns := card_columns(document, nodes[:SCORED_ROWS])):
                is_story = _is_story(columns, nodes, sentences)
                factor = ASIDE if is_story else 0.95 if _is_vague(groups[group]) else 1
                candidate = Candidate.rated(layout, columns, len(nodes), factor)
                candidate = replace(candidate, aside=is_story)
                found += [candidate] * (not _is_prose(candidate, columns, nodes[:SCORED_ROWS]))
    return found


def _is_prose(candidate: Candidate, columns: Sequence[Column], nodes: Sequence[Any]) -> bool:
    """Paragraphs and sections repeat too. Without numbers, cards are short, and have parts or a link each."""
    length = sum(len(visible_text(node)) for node in nodes) / len(nodes)
    if candidate.has_numbers:
        return length > 2000
    linked = any(column.is_link for column in columns)
    whole = [column for column in columns if all(column.texts) and column.source["select"] != "."]
    return length > (600 if linked else 200) or (len(whole) < 2 and not linked)


def _is_story(columns: Sequence[Column], nodes: Sequence[Any], sentences: int) -> bool:
    """Parts of a text, which are a listing only if they have pages. `sentences` is the length of the page's prose."""
    first = nodes[:SCORED_ROWS]
    if sum(node.find(".//pre") is not None for node in first) > len(first) / 2:
        return True
    if any(map(_has_figures, columns)):
        return False
    texts = [visible_text(node) for node in first]
    told = sum(bool(_SENTENCE.search(text)) for text in texts) > len(first) / 2
    is_minor = sentences > max(500, 2 * sum(map(len, texts)) * len(nodes) / len(first))
    return is_minor or (told and not all(node.xpath(_OWN_LINK) for node in first))


def _has_figures(column: Column) -> bool:
    texts = [text for text in column.texts if text and not _SECTION_NUMBER.fullmatch(text)]
    return len(texts) >= max(2, len(column.texts) / 2) and (column.is_numeric or all(map(_DATE.fullmatch, texts)))


def _repeated(root: Any, tables: set[Any]) -> dict[str, list[Any]]:
    """The elements of the page's content by class, and those without one by their parent."""
    groups: dict[str, list[Any]] = defaultdict(list)
    stack = [root]
    while stack:
        element = stack.pop()
        if not is_plain(element.tag) or element.tag in UNSEEN or element in tables or is_frame(element):
            continue
        if not _is_running_text(element):
            stack += reversed(element)
        parent = element.getparent()
        if element.tag in _NEVER_CARDS or parent is None:
            continue
        own = classes(element)
        for name in own:
            groups[f"{element.tag}.{name}"].append(element)
        if is_plain(role := element.get("role")):
            groups[f"{element.tag}[role={role}]"].append(element)
        if not own or is_styling(own[0]):
            outer = names(parent)
            for name in outer[:-1][:2] or outer:
                groups[f"{name} > {element.tag}"].append(element)
    return groups


def _is_running_text(element: Any) -> bool:
    if element.tag in ("pre", "code"):
        return True
    return element.tag == "p" and sum(len((child.tail or "").strip()) for child in element) > 20


def _is_vague(selector: str) -> bool:
    return ">" in selector or is_styling(selector.partition(".")[2])


def _is_large(element: Any) -> bool:
    return next(islice(element.iter(), MAX_CARD_ELEMENTS, None), None) is not None


def _nest(elements: list[Any]) -> bool:
    members = set(elements)
    return any(not members.isdisjoint(element.iterancestors()) for element in elements[: SCORED_ROWS * 5])


def _bulk(elements: Sequence[Any]) -> float:
    first = elements[:SCORED_ROWS]
    return sum(min(len(visible_text(element)), 400) for element in first) * len(elements) / len(first)


def _layout(document: Document, selector: str, elements: list[Any]) -> CardLayout | None:
    header, first = None, elements[0]
    marked = [name for name in classes(first) if _HEADER.fullmatch(name) and name not in classes(elements[1])]
    if marked or first.find("*[@role='columnheader']") is not None:
        header, elements = first, elements[1:]
        selector += f":not(.{marked[0]})" if marked else ":not(:has([role=columnheader]))"
    found = exact(document, scoped(elements[0], [selector]), elements)
    return CardLayout(found, header) if found else None
