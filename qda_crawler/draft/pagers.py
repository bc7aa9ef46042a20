"""What a page says of its neighbours: next, previous and first links, page numbers, cursors and totals."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from qda_crawler.draft.addresses import Counter
from qda_crawler.draft.layout import Layout
from qda_crawler.draft.markup import classes, is_plain, literal, matches, scoped, spaced
from qda_crawler.draft.records import Path, expression, leaves
from qda_crawler.extract.links import base_of, host_of, hrefs, resolve, without_anchor, without_noise
from qda_crawler.extract.select import Document
from qda_crawler.extract.text import collapse, visible_text

_WORDS = {
    "next": "next|older|weiter|vor|vorwärts|nächste[nrs]?|suivante?s?|siguientes?|próxim[ao]|seguinte|successiv[ao]"
    "|avanti|volgende|nästa|neste|næste|seuraava|następna|dalej|další|következő|următoarea|sonraki|επόμενη|далее"
    "|дальше|следующая|впер[её]д|наступна|berikutnya|selanjutnya|التالي|הבא|अगला|ถัดไป|下一?[页頁]|后页|次へ|次のページ|次|다음",
    "more": "(?:load|show|view|see) more|more|mehr(?: laden| anzeigen)?|(?:voir|afficher|charger) plus"
    "|(?:ver|cargar|mostrar) más|加载更多|もっと見る|더보기",
    "prev": "prev|previous|newer|zurück|vorherige|précédente?|anterior|precedente|vorige|föregående|poprzednia"
    "|назад|предыдущая|上一?[页頁]|前へ|이전",
    "first": "first|erste|première|primera|primeira|prima|eerste|первая|首页|最初",
    "last": "last|letzte|dernière|última|ultima|laatste|последняя|[末尾]页|最後",
}
_FILLERS = (
    r"go|to|the|of|page|results?|rows|items|entries|records|posts|seite|zur|einträge|página|pagina|sida|side|sivu"
    r"|strona|страница|sayfa|페이지|\d+"
)
_SAYS = {
    kind: re.compile(rf"(?:(?:{_FILLERS}) )*({words})(?: (?:{_FILLERS}))*", re.IGNORECASE)
    for kind, words in _WORDS.items()
}
_ARROWS = {"next": "› > → ▶ ► ▸ ❯ ⟩ 〉 ＞ -> ⇒ ➔ chevron_right navigate_next » >>", "prev": "‹ < ← ◀ ◄ ❮ « <<"}
_CONTROLS = "//a | //link[@rel] | //button | //input[@type='submit' or @type='button'] | //*[@role='button']"
_ICON = re.compile(r"(?:chevron|arrow|angle|caret)[-_]right")
_TOTAL = re.compile(
    r"(?:.*_)?total(?:_?(?:count|rows|items|results|records|elements|entries|hits))?|.*(?:rows|record|result)s?_?count"
    r"|count|num_?found|number_?matched|records_?total",
    re.IGNORECASE,
)
_PART = re.compile(
    r"(?:\b1 ?(?:[-–]|to|bis|à|a) ?(?P<shown>\d{1,6})|\b(?:page|seite|p[aá]gina) 1) ?(?:of|von|sur|de|/) ?"
    r"(?P<all>\d{1,3}(?:[,. ]\d{3})+|\d+)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Link:
    selector: str
    #: None for a control that only a browser can use.
    url: str | None


@dataclass
class Pager:
    #: Best first.
    next: list[Link] = field(default_factory=list)
    #: The addresses of the "prev", "first" and "last" page.
    named: dict[str, str] = field(default_factory=dict)
    #: From links that show page numbers.
    counter: Counter | None = None
    #: A script turns to page 2.
    scripted: bool = False
    #: The page says that it is a part, as "1-10 of 55" does.
    is_part: bool = False
    #: The addresses behind an index from A to Z.
    letters: list[str] = field(default_factory=list)
    #: In JSON, by selector: the values outside the rows, those that may be a cursor, and those that may count rows.
    facts: dict[str, Any] = field(default_factory=dict)
    tokens: list[str] = field(default_factory=list)
    totals: list[str] = field(default_factory=list)


def address(document: Document, href: str, routes: bool) -> str | None:
    """Where a link leads, if that is another page of the same host."""
    url = resolve(base_of(document), href, document.encoding) if href.strip() else None
    url = url and without_noise(without_anchor(url, routes))
    here = without_noise(without_anchor(document.url, routes))
    return url if url and url != here and host_of(url) == host_of(here) else None


def next_address(document: Document, selector: str, routes: bool) -> str | None:
    found = (address(document, href, routes) for href in hrefs(matches(document, document.root, selector)))
    return next(filter(None, found), None)


def read_pager(document: Document, layout: Layout, routes: bool) -> Pager:
    if document.kind == "json":
        return _json_pager(document)
    rows = set(layout.nodes(document))
    controls = [
        (element, address(document, element.get("href") or "", routes))
        for element in document.root.xpath(_CONTROLS)
        if element not in rows and rows.isdisjoint(element.iterancestors())
    ]
    pager, ranked = Pager(), []
    for element, url in controls:
        for kind, rank, selector in _signs(element):
            if kind in ("next", "more"):
                ranked.append((rank + 10 * (kind == "more"), selector, element, url))
            elif url:
                pager.named.setdefault(kind, url)
    for _, selector, element, url in sorted(ranked, key=lambda sign: sign[0])[:20]:
        if (url or _is_usable(element)) and (narrow := _narrowed(document, selector, element, url, routes)):
            pager.next.append(Link(narrow, url))
    _read_numbers(pager, [(spaced(element), url) for element, url in controls if url], len(rows))
    for element in [element for element, url in controls if not url and spaced(element) == "2"][:1]:
        _read_buttons(pager, element)
    letters = [url for element, url in controls if url and re.fullmatch("[A-Z]", spaced(element))]
    pager.letters = letters if len(set(letters)) > 4 else []
    pager.is_part = any(
        int(re.sub(r"\D", "", said["all"])[:12]) > (len(rows) if said["shown"] else 1)
        for said in _PART.finditer(visible_text(document.root))
        if not said["shown"] or abs(int(said["shown"]) - len(rows)) < 3
    )
    return pager


def _read_buttons(pager: Pager, two: Any) -> None:
    """Numbered buttons: the one to click stands after the one that is marked as current."""
    while two.getprevious() is None and two.getparent() is not None and spaced(two.getparent()) == "2":
        two = two.getparent()
    one = two.getprevious()
    if one is None or not is_plain(one.tag) or spaced(one) != "1":
        return
    pager.scripted = True
    own = set((one.get("class") or "").split()) - set((two.get("class") or "").split())
    marks = [f".{name}" for name in sorted(own) if is_plain(name) and re.search("active|current|selected", name)]
    marks += [f"[{name}]" for name in ("aria-current", "disabled") if name in one.attrib and name not in two.attrib]
    pager.next += [Link(f"{one.tag}{mark} + {two.tag}", None) for mark in marks[:1]]


def _is_usable(element: Any) -> bool:
    nodes = (element, element.getparent())
    off = any(
        "disabled" in (node.get("class") or "")
        or node.get("disabled") is not None
        or node.get("aria-disabled") == "true"
        for node in nodes
    )
    href = element.get("href") or ""
    to_anchor = href.startswith("#") and element.xpath("//*[@id = $id]", id=href[1:])
    return not (off or to_anchor or element.tag == "link" or re.match(r"\s*(?:https?:)?//", href))


def _narrowed(document: Document, selector: str, element: Any, url: str | None, routes: bool) -> str | None:
    """The selector, within an ancestor if another control would match first."""
    options = [selector] if selector.startswith("/") else scoped(element, [selector])
    for option in options:
        if (
            next_address(document, option, routes) == url
            if url
            else matches(document, document.root, option)[:1] == [element]
        ):
            return option
    return None


def _says(text: str) -> Iterator[tuple[str, str]]:
    """The kind of link that a text names, with the word that does so."""
    plain = " ".join(re.sub(r"[^\w\u0900-\u0e7f]", " ", text).split()) if len(text) < 60 else ""
    return ((kind, match[1]) for kind, pattern in _SAYS.items() if (match := pattern.fullmatch(plain)))


def _signs(element: Any) -> Iterator[tuple[str, int, str]]:
    """Each sign of what a control is for: the kind, how much it can be trusted, and a selector that rests on it."""
    tag, text = element.tag, spaced(element)
    for kind in {"next", "prev", "first", "last"}.intersection((element.get("rel") or "").lower().split()):
        yield kind, 0 if tag == "a" else 4, f"{tag}[rel~={kind}]"
    texts = [("normalize-space()", text)]
    texts += [(f"@{name}", element.get(name) or "") for name in ("aria-label", "title", "value")]
    texts += [(".//img/@alt", alt) for alt in element.xpath(".//img/@alt")[:1]]
    for where, said in texts:
        for kind, word in _says(said):
            # The number in "Next 20" may be another on the last page but one.
            test = f"contains({where}, {literal(word)})" if re.search(r"\d", said) else f"{where}={literal(said)}"
            yield kind, 2, f"//{tag}[{test}]"
    yield from _class_signs(element)
    for kind, arrows in _ARROWS.items():
        if collapse(text) in arrows.split():
            yield kind, 5 + (collapse(text) in ("»", ">>")), f"//{tag}[normalize-space()={literal(text)}]"
    for icon in () if text else element.iterdescendants("i", "span", "svg"):
        if match := _ICON.search(icon.get("class") or ""):
            yield "next", 7, f'//{tag}[not(normalize-space())][.//*[contains(@class, "{match[0]}")]]'


def _class_signs(element: Any) -> Iterator[tuple[str, int, str]]:
    parent = element.getparent()
    alone = parent is not None and element.getprevious() is None and element.getnext() is None
    for node in (element, parent) if alone else (element,):
        marks = [f".{name}" for name in classes(node)] + [f"#{node.get('id')}"] * is_plain(node.get("id"))
        for mark in marks:
            parts = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", mark).lower().split()
            if kind := next((kind for kind in ("next", "prev", "more") if kind in parts), None):
                own = f"{element.tag}{mark}" if node is element else f"{mark} > {element.tag}"
                yield kind, 1 if len(parts) == 1 or "pag" in mark.lower() else 3, own


def _read_numbers(pager: Pager, links: Sequence[tuple[str, str]], rows: int) -> None:
    """Find the number in the links' addresses that goes up in step with the page numbers that they show."""
    groups: dict[tuple[str, str], dict[int, Counter]] = defaultdict(dict)
    ones = []
    for text, url in links:
        if match := re.fullmatch(r"\W*(?:[^\W\d]+\W+|[^\W\d]{4,})?(\d{1,6})\W*", text):
            ones += [url] * (int(match[1]) == 1)
            for counter in Counter.all_in(url):
                groups[counter.before, counter.after][int(match[1])] = counter
    fitted = [(fit, shown) for shown in groups.values() if (fit := _fit(shown, rows))]
    if fitted:
        counter, shown = max(fitted, key=lambda fit: (fit[0].counts_pages or fit[0].counts_rows, len(fit[1])))
        pager.counter = counter
        pager.named.setdefault("last", counter.page(max(shown)))
        if own := [url for url in ones if url in (counter.bare, counter.page(1)) or len(ones) == 1]:
            pager.named.setdefault("first", own[0])


def _fit(shown: dict[int, Counter], rows: int) -> Counter | None:
    low, high = min(shown), max(shown)
    counter = shown[low]
    known = counter.counts_pages or counter.counts_rows
    if high == 1 or (low > 2 and not known):
        return None
    if low < high:
        step = (shown[high].value - counter.value) // (high - low)
    else:
        step = max(1, counter.value // (low - 1)) if counter.value > low else 1
        step -= step == rows + 1
    start = counter.value - (low - 1) * step
    steady = all(other.value == start + (number - 1) * step for number, other in shown.items())
    return counter.counting(start, step) if steady and step > 0 and start in (0, 1) else None


def _json_pager(document: Document) -> Pager:
    pager, root = Pager(), document.root
    # As in `[{"page": 1}, [...]]`, where the facts stand before the rows.
    outside = root if isinstance(root, dict) else root[:1] if any(isinstance(item, list) for item in root[1:2]) else []
    for path, value in leaves(outside):
        selector, name = expression(path), str(path[-1])
        pager.facts[selector] = value
        said = "_".join(map(str, path[-2:] if name in ("href", "url", "uri", "link") else path[-1:])).lower()
        kind = next((kind for kind in ("next", "prev", "first", "last") if kind in said), None)
        if isinstance(value, str) and re.match(r"https?://|[/?]|[\w/.-]+\?\w+=", value):
            _note_link(pager, kind, selector, address(document, value, False))
        elif type(value) is int and _is_total(path):
            pager.totals.append(selector)
        elif type(value) in (str, int) and value != "" and kind in ("next", None) and _is_token(selector):
            pager.tokens.append(selector)
    for name in ("links", "_links", "link"):
        for kind in ("next", "prev", "first"):
            selector = f"{name}[?rel=='{kind}'].href"
            _note_link(pager, kind, selector, next_address(document, selector, False))
    pager.tokens.sort(key=lambda selector: not re.search("next|end|after", selector, re.IGNORECASE))
    return pager


def _is_total(path: Path) -> bool:
    name = str(path[-2] if path[-2:] == ("total", "value") else path[-1])
    return bool(_TOTAL.fullmatch(name.replace("-", "_"))) and "page" not in name.lower()


def _is_token(selector: str) -> bool:
    named = re.search(r"next|cursor|after|continu|page_?token|marker|scroll_?id", selector, re.IGNORECASE)
    return bool(named) and not re.search(r"before|start|prev", selector, re.IGNORECASE)


def _note_link(pager: Pager, kind: str | None, selector: str, url: str | None) -> None:
    if url and kind == "next":
        pager.next.append(Link(selector, url))
    elif url and kind:
        pager.named.setdefault(kind, url)
