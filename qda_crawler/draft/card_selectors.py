"""Proposes selectors and a label for an element within its card."""

import re
from typing import Any

from qda_crawler.draft.markup import is_styling_class, stable_classes
from qda_crawler.extract.text import word_set

HEADINGS = word_set("h1 h2 h3 h4 h5 h6")
_NAMING_ATTRIBUTES = ("itemprop", "data-label", "data-field", "data-column", "data-title", "data-testid", "col-id")


def name_selectors(element: Any) -> list[str]:
    named = [
        f'[{name}="{element.get(name)}"]'
        for name in _NAMING_ATTRIBUTES
        if re.fullmatch(r"[\w ./()%-]+", element.get(name, ""))
    ]
    return named + [f".{name}" for name in stable_classes(element) if not is_styling_class(name)]


def selector_options(element: Any, card: Any) -> list[tuple[str, float]]:
    """Return the possible selectors for an element within its card, each with the weight that its values get."""
    if element is card:
        return [(".", 0.9)]
    parent, own = element.getparent(), name_selectors(element)
    options: list[tuple[str, float]] = [(name, 1) for name in own]
    if element.tag not in ("div", "span", "p", "li", "td"):
        options.append((element.tag, 0.95))
    if parent is not card:
        outer = name_selectors(parent)
        if parent.tag in HEADINGS:
            outer.append(parent.tag)
        options += [(f"{name} > {inner}", 0.95) for name in outer for inner in [*own[:1], element.tag]]
    options += [(f"{element.tag}.{name}", 0.9) for name in stable_classes(element) if is_styling_class(name)]
    steps = []
    while element is not card:
        steps.append(f"{element.tag}[{1 + sum(1 for _ in element.itersiblings(element.tag, preceding=True))}]")
        element = element.getparent()
    return [*options, ("./" + "/".join(reversed(steps)), 0.75)]


def guess_label(element: Any, card: Any) -> str:
    for node in (element, element.getparent()):
        if node is card or element is card:
            break
        for name in _NAMING_ATTRIBUTES:
            if node.get(name):
                return str(node.get(name))
        own = [name for name in stable_classes(node) if not is_styling_class(name)]
        unshared = [name for name in own if sum(name in stable_classes(other) for other in card.iter(node.tag)) == 1]
        if unshared:
            prefixes = "|".join(map(re.escape, ("card", "item", "js", "field", *stable_classes(card))))
            return re.sub(rf"^(?:.*__|(?:{prefixes})[-_])(?=.)", "", unshared[0])
        if node.tag in HEADINGS:
            return "title"
    if not hasattr(element, "text_content"):  # In XML the tag is the name.
        return str(element.tag)
    return {"a": "name", "time": "date", "address": "address"}.get(element.tag, "")
