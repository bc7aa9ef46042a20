"""The fields of cards: values under a label, `label: value` texts, and parts known by class or place."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from qda_crawler.draft.layout import Column
from qda_crawler.draft.markup import UNSEEN, classes, is_plain, is_styling, literal, matches, spaced
from qda_crawler.draft.phrases import escape, name_and_figure, without_lead
from qda_crawler.extract.select import Document
from qda_crawler.extract.text import collapse, is_hidden, visible_text, words

#: Fields are looked for in so many cards, spread over the sample, and then read from all.
SEARCHED_CARDS = 120
MAX_FIELDS = 80
_MAX_DEPTH = 30
_EMPHASIS = words("b i em strong u sub sup br small abbr mark code wbr img")
_HEADINGS = words("h1 h2 h3 h4 h5 h6")
_NAMING = ("itemprop", "data-label", "data-field", "data-column", "data-title", "data-testid", "col-id")
_LABEL_CLASS = re.compile(r"label|key|term|caption|\blbl\b|^k$", re.IGNORECASE)
_INLINE_LABEL = re.compile(r"(?:^|[|·•;,–] )\s*([^\W\d_][^:：|·•;,]{0,39}?) ?(?::(?!\S)|：)")
_COUNTED = re.compile(r"\d[\d.,]* ?([^\W\d][\w ]{1,19}?)s?")
_ID_ATTRIBUTE = re.compile(r"data-(?:[\w-]+-)?(?:id|code|sku|key|isin|uuid)", re.ASCII)


def card_columns(document: Document, cards: Sequence[Any]) -> list[Column]:
    searched = cards[:: len(cards) // SEARCHED_CARDS + 1]
    finder = _Finder(document, searched)
    for card in searched:
        finder.visit(card, card, 0)
    columns: list[Column] = []
    for (selector, label), weight in finder.found.items():
        source = {"select": selector} | finder.regex(selector, label)
        found = [matches(document, card, selector) for card in cards]
        column = Column.read(label, source, found, weight)
        if max(map(len, found)) == 1 and _is_field(column):
            columns.append(without_lead(column, found) if columns else column)
    if len(columns) <= 2 and any(column.source["select"] in (".", "./text()") for column in columns):
        columns = name_and_figure(cards) or columns
    return _attributes(document, cards) + columns + _link(document, cards) if columns or document.kind == "xml" else []


def _is_field(column: Column) -> bool:
    """Not what few cards have and no name marks, nor a link, caption or filler word that is the same in all."""
    filled = [text for text in column.texts if text]
    if len(filled) < max(1, len(column.texts) / 5 if column.weight < 1 else 0):
        return False
    is_filler = column.source["select"].endswith(("::text", "/text()")) and not column.is_numeric
    is_caption = filled[0].endswith(":") or _LABEL_CLASS.fullmatch(column.label)
    return len(set(filled)) > 1 or not (column.weight < 0.6 or is_filler or is_caption)


class _Finder:
    """Walks each card, and notes a selector for every value that no earlier selector covers."""

    def __init__(self, document: Document, cards: Sequence[Any]) -> None:
        self._document, self._cards = document, cards
        #: Selector and label, to weight.
        self.found: dict[tuple[str, str], float] = {}
        self._inline: dict[str, str] = {}
        self._covered: set[Any] = set()
        self._matched: dict[str, list[Any] | None] = {}
        self._recurring: Counter[str] = Counter()
        for card in cards:
            pieces = {collapse(piece) for piece in card.itertext() if len(piece) < 300}
            pieces |= {visible_text(label) for label in card.iter("dt", "th", "b", "strong", "label") if len(label)}
            self._recurring.update(pieces | {label for piece in pieces for label in _INLINE_LABEL.findall(piece)})
        self._has_offers = any(card.find(".//ins") is not None for card in cards)

    def visit(self, element: Any, card: Any, depth: int) -> None:
        if len(self.found) >= MAX_FIELDS or depth > _MAX_DEPTH or element in self._covered:
            return
        if self._under_label(element, card) or self._with_labels(element) or self._on_offer(element, card):
            return
        children = _shown_children(element)
        own = [text for text in (element.text, *(child.tail for child in element)) if text and re.search(r"\w", text)]
        if not children or (element is not card and _is_one_value(element, children, own)) or len(own) > 1:
            self._by_markup(element, card)
            if element is not card:
                return
        elif own:
            self._by_markup(element, card, own_text=True)
        for child in children:
            if not self._is_label(child):
                self.visit(child, card, depth + 1)

    def regex(self, selector: str, label: str) -> dict[str, str]:
        """What takes a value out of a `label: value` text, which may go on with other labels."""
        if selector not in self._inline:
            return {}
        own = set(self._matches(selector) or ())
        others = [
            name for other, name in self._inline.items() if name != label and own & set(self._matched[other] or ())
        ]
        end = rf"[\s|·•;,–]*(?:(?:{'|'.join(map(escape, others))}) ?[:：]|$)" if others else "$"
        return {"regex": f"{escape(label)} ?[:：](.*?){end}"}

    def _recurs(self, text: str) -> bool:
        return self._recurring[text] >= max(2, len(self._cards) // 5)

    def _is_label(self, element: Any) -> bool:
        if element.getnext() is None or re.search(r"\w", element.tail or ""):
            return False
        text = visible_text(element)
        if not (0 < len(text) <= 60 and text[0].isalpha()):
            return False
        if element.tag in ("dt", "th"):
            return self._recurs(text) or element.getparent() not in self._cards or len(element.getparent()) > 2
        if text.endswith((":", "：")) or element.tag == "label":
            return self._recurs(text)
        pair = len(element.getparent()) == 2 and element.getparent() not in self._cards
        if _LABEL_CLASS.search(element.get("class") or ""):
            return self._recurs(text) and (pair or not self._recurs(visible_text(element.getnext())))
        bare = not any(not is_styling(name) for name in classes(element))
        return pair and bare and self._recurring[text] == len(self._cards) > 2 and not _is_figure(text)

    def _under_label(self, element: Any, card: Any) -> bool:
        label = element.getprevious()
        if element is card or label is None or not is_plain(label.tag) or not self._is_label(label):
            return False
        selector = f".//{label.tag}[normalize-space()={literal(spaced(label))}]/following-sibling::*[1]"
        return self._take(selector, visible_text(label).rstrip(":： "), 1.1)

    def _with_labels(self, element: Any) -> bool:
        """Take each `label: value` in an element's own line of text."""
        inline = [child for child in _shown_children(element) if child.tag in (*_EMPHASIS, "span", "label")]
        leading = [child.text for child in inline if not self._is_label(child) and re.search(r"\w", child.tail or "")]
        pieces = [element.text, *leading, *(child.tail for child in element)]
        labels = [label for piece in pieces for label in _INLINE_LABEL.findall(collapse(piece or ""))]
        taken = False
        for label in filter(self._recurs, labels):
            test = f'[contains(translate(normalize-space(), "\xa0", " "), {literal(label)})]'
            if "\xa0" not in spaced(element):
                test = f"[contains(normalize-space(), {literal(label)})]"
            for selector in self._inline_selectors(element, label, test):
                if element in (self._matches(selector) or ()):
                    self._inline[selector] = label
                    self.found.setdefault((selector, label), 1.1)
                    taken = True
                    break
        return taken and len(inline) == len(_shown_children(element))

    def _inline_selectors(self, element: Any, label: str, test: str) -> Iterator[str]:
        yield from [selector for selector, known in self._inline.items() if known == label]
        if element in self._cards:
            yield f"./self::*{test}"
        yield f".//{element.tag}[starts-with(normalize-space(), {literal(label + ':')})]"
        yield f".//{element.tag}{test}"
        yield f".//{element.tag}{test}[not(.//{element.tag}{test})]"

    def _on_offer(self, element: Any, card: Any) -> bool:
        """Of a price that some cards show struck out, take the one that stands."""
        for name in _own_names(element)[:1] if self._has_offers and element is not card else ():
            if self._matches(f"{name} > ins"):
                return self._take(f"{name} > ins, {name}:not(:has(> ins))", _label(element, card), 1)
        return False

    def _caption(self, element: Any, own_text: bool) -> str:
        """The words that stand before a value in every card, with no colon or `dt` to mark them as its label."""
        before = (element[0].text if own_text else element.getparent().text) or ""
        first = not (element.text or "").strip() if own_text else element.getprevious() is None
        said = collapse(before)
        return said if first and 2 < len(said) < 40 and self._recurring[said] == len(self._cards) else ""

    def _by_markup(self, element: Any, card: Any, *, own_text: bool = False) -> None:
        if not visible_text(element) or element.tag == "button":
            return
        options = [option for option in _options(element, card) if self._matches(option[0]) is not None]
        if not options:
            return
        # The name that most cards have, and not one that goes with this card's value.
        named = [option for option in options if option[1] == 1]
        selector, weight = max(named, key=lambda option: len(self._matches(option[0]) or ())) if named else options[0]
        elements = self._matches(selector) or []
        if not self._covered.isdisjoint(elements):
            selector, weight = options[-1]
            elements = self._matches(selector) or []
        if not own_text and selector.startswith("./") and self._by_word(element, card, elements):
            return
        links = element.tag == "a" or element.find("a") is not None
        if own_text:
            selector += "/text()" if selector.startswith(".") and not selector[1:2].isalpha() else "::text"
        else:
            self._covered.update(elements)
            if all(found.get("datetime") for found in elements):
                selector += "/@datetime" if selector.startswith("./") else "::attr(datetime)"
        if not any(known == selector for known, _ in self.found):
            label = (self._caption(element, own_text) if own_text or element is not card else "") or _label(
                element, card
            )
            self.found[selector, label] = weight * (0.5 if links else 1)

    def _by_word(self, element: Any, card: Any, same_place: Sequence[Any]) -> bool:
        """`3 beds`, `2 baths`: where some cards leave one out, the others change places, so only the word will do."""
        word = _counted(element)
        # Words that never meet in one card are units of one value, as in `5 kg` and `200 g`.
        lines = {frozenset(map(_counted, other.getparent())) - {""} for other in same_place}
        if not word or len(lines) < 2 or not any(word in line and len(line) > 1 for line in lines):
            return False
        own = f"{element.tag}[not(.//{element.tag})][contains(., {literal(word)})]"
        for selector in (f".//{own}", f"{_options(element.getparent(), card)[-1][0]}/{own}"):
            found = self._matches(selector) or []
            if element in found and all(_counted(other) == word for other in found):
                return self._take(selector, word, 1)
        return False

    def _take(self, selector: str, label: str, weight: float) -> bool:
        if elements := self._matches(selector):
            self._covered.update(elements)
            self.found.setdefault((selector, label), weight)
        return bool(elements)

    def _matches(self, selector: str) -> list[Any] | None:
        """The element that a selector finds in each card; None if there are several in one."""
        if selector not in self._matched:
            elements: list[Any] | None = []
            for card in self._cards:
                found = matches(self._document, card, selector)
                if elements is None or len(found) > 1:
                    elements = None
                    break
                elements += found
            self._matched[selector] = elements or None
        return self._matched[selector]


def _counted(element: Any) -> str:
    """What an element such as `3 beds` counts, without the plural's ending."""
    match = _COUNTED.fullmatch(visible_text(element)) if is_plain(element.tag) else None
    return match[1] if match else ""


def _is_figure(text: str) -> bool:
    return sum(map(str.isdigit, text)) > len(text) / 2


def _shown_children(element: Any) -> list[Any]:
    return [child for child in element if is_plain(child.tag) and child.tag not in UNSEEN and not is_hidden(child)]


def is_split_figure(element: Any) -> bool:
    """A price in parts, such as its currency, its whole and its cents, which repeats like a card."""
    children = _shown_children(element)
    return element.tag == "span" and bool(children) and _is_one_value(element, children, [])


def _is_one_value(element: Any, children: list[Any], own: list[str]) -> bool:
    """Whether an element's children only style its text, or are the currency, cents or unit of its number."""
    if element.tag in _HEADINGS and len(children) == 1 and not own and not len(children[0]):
        return not classes(children[0])
    if own and all(child.tag in _EMPHASIS and not (classes(child) and visible_text(child)) for child in children):
        return True
    parts = own + [visible_text(child) for child in children if child.tag != "sup"]
    parts = [part.strip() for part in parts if part.strip()]
    worded = [part for part in parts if not any(map(str.isdigit, part))]
    inline = all(child.tag in (*_EMPHASIS, "span") for child in children)
    affixes = all(len(part) <= 4 for part in worded) and (bool(worded) or element.find("sup") is not None)
    return inline and affixes and len(parts) - len(worded) == 1 and all(_is_figure(p) or p in worded for p in parts)


def _own_names(element: Any) -> list[str]:
    named = [
        f'[{name}="{element.get(name)}"]' for name in _NAMING if re.fullmatch(r"[\w ./()%-]+", element.get(name, ""))
    ]
    return named + [f".{name}" for name in classes(element) if not is_styling(name)]


def _options(element: Any, card: Any) -> list[tuple[str, float]]:
    """Selectors for an element within its card, each with the weight that its values get."""
    if element is card:
        return [(".", 0.9)]
    parent, own = element.getparent(), _own_names(element)
    options: list[tuple[str, float]] = [(name, 1) for name in own]
    if element.tag not in ("div", "span", "p", "li", "td"):
        options.append((element.tag, 0.95))
    if parent is not card:
        outer = _own_names(parent) + [parent.tag] * (parent.tag in _HEADINGS)
        options += [(f"{name} > {inner}", 0.95) for name in outer for inner in [*own[:1], element.tag]]
    options += [(f"{element.tag}.{name}", 0.9) for name in classes(element) if is_styling(name)]
    steps = []
    while element is not card:
        steps.append(f"{element.tag}[{1 + sum(1 for _ in element.itersiblings(element.tag, preceding=True))}]")
        element = element.getparent()
    return [*options, ("./" + "/".join(reversed(steps)), 0.75)]


def _label(element: Any, card: Any) -> str:
    for node in (element, element.getparent()):
        if node is card or element is card:
            break
        for name in _NAMING:
            if node.get(name):
                return str(node.get(name))
        own = [name for name in classes(node) if not is_styling(name)]
        unshared = [name for name in own if sum(name in classes(other) for other in card.iter(node.tag)) == 1]
        if unshared:
            prefixes = "|".join(map(re.escape, ("card", "item", "js", "field", *classes(card))))
            return re.sub(rf"^(?:.*__|(?:{prefixes})[-_])(?=.)", "", unshared[0])
        if node.tag in _HEADINGS:
            return "title"
    if not hasattr(element, "text_content"):  # In XML the tag is the name.
        return str(element.tag)
    return {"a": "name", "time": "date", "address": "address"}.get(element.tag, "")


def _attributes(document: Document, cards: Sequence[Any]) -> list[Column]:
    named = [name for name in cards[0].attrib if is_plain(name)]
    return [
        Column.read(name.removeprefix("data-"), {"select": f"./@{name}"}, [card.xpath(f"./@{name}") for card in cards])
        for name in named
        if document.kind == "xml" or _ID_ATTRIBUTE.fullmatch(name)
    ]


def _link(document: Document, cards: Sequence[Any]) -> list[Column]:
    """The link that differs most from card to card."""
    columns = []
    for selector in ("a::attr(href)", *(f"(.//a/@href)[{place}]" for place in (1, 2, 3))):
        found = [matches(document, card, selector) for card in cards]
        if all(len(set(links)) == 1 and not re.match(r"\s*(?:#(?![!/])|(?!http)\w+:)", links[0]) for links in found):
            columns.append(Column.read("url", {"select": selector, "type": "url"}, found))
    best = sorted(columns, key=lambda column: -len(set(column.texts)))[:1]
    return [column for column in best if len(set(column.texts)) > 1]
