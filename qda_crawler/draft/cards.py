"""Finds repeated elements (cards) as candidates for a page's main data."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from qda_crawler.draft.card_fields import card_columns, is_split_number
from qda_crawler.draft.layout import PERIPHERAL_FACTOR, SCORED_ROWS, Candidate, Layout, SampledColumn
from qda_crawler.draft.markup import (
    INVISIBLE_TAGS,
    first_exact_selector,
    is_boilerplate,
    is_plain_name,
    is_styling_class,
    matches,
    scoped_selectors,
    simple_selectors,
    stable_classes,
)
from qda_crawler.extract.select import Document
from qda_crawler.extract.text import visible_text, word_set

#: At most this many groups of repeated elements are rated, those with the most text first.
MAX_CANDIDATES = 40
#: An element that contains more elements than this is a section of the page, not a row.
MAX_CARD_ELEMENTS = 300
_NEVER_CARDS = word_set("html body tbody thead tfoot tr th dt dd option br b i em strong code pre label button")
_HEADER = re.compile(r"(?:.*[-_])?t?head(?:er|ing)?s?(?:[-_]row)?")
_SENTENCE = re.compile(r"(?: [^\W\d]{1,30},?){7}")
_SECTION_NUMBER = re.compile(r"[\d.]+[.:]|\d+\.\d\d?\.\d\d?")
_DATE = re.compile(r".{0,20}\b(?:19|20)\d\d\b.{0,6}")
#: Selects a link that leads to another page and is not part of a sentence.
_STANDALONE_LINK = "descendant-or-self::a[@href][not(starts-with(@href, '#'))][not(../text()[normalize-space()])]"


@dataclass(frozen=True)
class CardLayout(Layout):
    #: An element that is built like the cards and names their fields, as in a table made of `div`s.
    header: Any = None

    def nodes(self, document: Document) -> list[Any]:
        found = matches(document, document.root, self.selector) if document.kind != "json" else []
        return [node for node in found if visible_text(node) or document.kind == "xml"]

    def columns(self, documents: Sequence[Document]) -> list[SampledColumn]:
        columns = card_columns(documents[0], [node for document in documents for node in self.nodes(document)])
        return columns if self.header is None else [self._with_header_label(documents[0], column) for column in columns]

    def _with_header_label(self, document: Document, column: SampledColumn) -> SampledColumn:
        above = [] if column.is_link else matches(document, self.header, column.source["select"])
        return replace(column, label=SampledColumn.read("", {}, [above]).texts[0] or column.label)


def find_cards(document: Document, tables: set[Any]) -> list[Candidate]:
    """Return the card candidates of a page. The elements in `tables` are read as tables, so they are skipped."""
    groups: dict[tuple[Any, ...], str] = {}
    # If several selectors match the same elements, the sorting prefers one that says what the elements are.
    for selector, elements in sorted(
        _repeated_elements(document.root, tables).items(), key=lambda item: _is_generic_selector(item[0])
    ):
        if len(elements) > 1 and not any(map(_is_large, elements[:SCORED_ROWS])) and not _are_nested(elements):
            groups.setdefault(tuple(elements), selector)
    found = []
    prose_length = sum(len(text) for p in document.root.iter("p") if _SENTENCE.search(text := visible_text(p)))
    for group in sorted(groups, key=_text_size, reverse=True)[:MAX_CANDIDATES]:
        if not is_split_number(group[0]) and (layout := _card_layout(document, groups[group], list(group))):
            nodes = layout.nodes(document)
            if len(nodes) > 1 and (columns := card_columns(document, nodes[:SCORED_ROWS])):
                is_part_of_text = _is_part_of_text(columns, nodes, prose_length)
                factor = PERIPHERAL_FACTOR if is_part_of_text else 0.95 if _is_generic_selector(groups[group]) else 1
                candidate = Candidate.scored(layout, columns, len(nodes), factor)
                candidate = replace(candidate, is_peripheral=is_part_of_text)
                if not _is_prose(candidate, columns, nodes[:SCORED_ROWS]):
                    found.append(candidate)
    return found


def _is_prose(candidate: Candidate, columns: Sequence[SampledColumn], nodes: Sequence[Any]) -> bool:
    """Return True if the repeated elements are paragraphs or sections, not cards.

    Cards without numbers must be short, and must have either several fields or a link each.
    """
    length = sum(len(visible_text(node)) for node in nodes) / len(nodes)
    if candidate.has_numbers:
        return length > 2000
    linked = any(column.is_link for column in columns)
    always_filled = [column for column in columns if all(column.texts) and column.source["select"] != "."]
    return length > (600 if linked else 200) or (len(always_filled) < 2 and not linked)


def _is_part_of_text(columns: Sequence[SampledColumn], nodes: Sequence[Any], prose_length: int) -> bool:
    """Return True if the elements are parts of a longer text, which count as a listing only if they have paging.

    `prose_length` is the number of characters in the page's paragraphs of prose.
    """
    first = nodes[:SCORED_ROWS]
    if sum(node.find(".//pre") is not None for node in first) > len(first) / 2:
        return True
    if any(map(_has_numbers_or_dates, columns)):
        return False
    texts = [visible_text(node) for node in first]
    has_sentences = sum(bool(_SENTENCE.search(text)) for text in texts) > len(first) / 2
    is_minor = prose_length > max(500, 2 * sum(map(len, texts)) * len(nodes) / len(first))
    return is_minor or (has_sentences and not all(node.xpath(_STANDALONE_LINK) for node in first))


def _has_numbers_or_dates(column: SampledColumn) -> bool:
    texts = [text for text in column.texts if text and not _SECTION_NUMBER.fullmatch(text)]
    return len(texts) >= max(2, len(column.texts) / 2) and (column.is_numeric or all(map(_DATE.fullmatch, texts)))


def _repeated_elements(root: Any, tables: set[Any]) -> dict[str, list[Any]]:
    """Group the elements of the page's content by class or role, and those without a class by their parent."""
    groups: dict[str, list[Any]] = defaultdict(list)
    stack = [root]
    while stack:
        element = stack.pop()
        if (
            not is_plain_name(element.tag)
            or element.tag in INVISIBLE_TAGS
            or element in tables
            or is_boilerplate(element)
        ):
            continue
        if not _is_running_text(element):
            stack += reversed(element)
        parent = element.getparent()
        if element.tag in _NEVER_CARDS or parent is None:
            continue
        own = stable_classes(element)
        for name in own:
            groups[f"{element.tag}.{name}"].append(element)
        if is_plain_name(role := element.get("role")):
            groups[f"{element.tag}[role={role}]"].append(element)
        if not own or is_styling_class(own[0]):
            outer = simple_selectors(parent)
            for name in outer[:-1][:2] or outer:
                groups[f"{name} > {element.tag}"].append(element)
    return groups


def _is_running_text(element: Any) -> bool:
    if element.tag in ("pre", "code"):
        return True
    return element.tag == "p" and sum(len((child.tail or "").strip()) for child in element) > 20


def _is_generic_selector(selector: str) -> bool:
    return ">" in selector or is_styling_class(selector.partition(".")[2])


def _is_large(element: Any) -> bool:
    return next(islice(element.iter(), MAX_CARD_ELEMENTS, None), None) is not None


def _are_nested(elements: list[Any]) -> bool:
    members = set(elements)
    return any(not members.isdisjoint(element.iterancestors()) for element in elements[: SCORED_ROWS * 5])


def _text_size(elements: Sequence[Any]) -> float:
    first = elements[:SCORED_ROWS]
    return sum(min(len(visible_text(element)), 400) for element in first) * len(elements) / len(first)


def _card_layout(document: Document, selector: str, elements: list[Any]) -> CardLayout | None:
    header, first = None, elements[0]
    marked = [
        name for name in stable_classes(first) if _HEADER.fullmatch(name) and name not in stable_classes(elements[1])
    ]
    if marked or first.find("*[@role='columnheader']") is not None:
        header, elements = first, elements[1:]
        selector += f":not(.{marked[0]})" if marked else ":not(:has([role=columnheader]))"
    found = first_exact_selector(document, scoped_selectors(elements[0], [selector]), elements)
    return CardLayout(found, header) if found else None
