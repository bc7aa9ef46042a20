"""The text that a reader sees in an element, and the texts that stand for no value."""

import re
import unicodedata
from functools import lru_cache

from lxml.html import HtmlElement

from qda_crawler.extract.marks import APART, BRACKETED, RAISE, RAISED, SYMBOLS, is_mark, raised_text


def words(text: str) -> frozenset[str]:
    """The set of a text's words, for word lists that read best as running text."""
    return frozenset(text.split())


_UNSEEN_TAGS = words("script style template noscript head title desc select datalist rt rp")
_BLOCKS = words(
    "address article aside blockquote br button caption center dd details div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p pre section summary "
    "table tbody td tfoot th thead tr ul"
)
_TABLE_PARTS = words("td th tr tbody thead tfoot")
_NOT_PLAIN = words("unseen raised note")
_STRUCK = words("del s strike")
_HIDDEN_CLASSES = words("hidden hide d-none is-hidden ng-hide")
_UNSEEN_CLASSES = words(
    "sortkey sort-key sort_key sortvalue sort-value sr-only visually-hidden visuallyhidden "
    "screen-reader-text offscreen a-offscreen"
)
_SHOWN_WHEN_WIDE = re.compile(r"\b(?:d-)?(?:sm|md|lg|x?xl)[-:](?:table|block|inline|flex|grid)")
_NOTE_CLASS = re.compile(r"footnote|noteref|\b(?:fn|fnref|note|ref)\b", re.I)
_CENTS_CLASS = re.compile(r"(?<![a-z])(?:cents?|fraction|decimals?|sup|super|superscript)\b", re.I)
_DISPLAY_NONE = re.compile(r"(?<![\w-])display\s*:\s*none", re.I)
_UNSEEN_STYLE = re.compile(r"visibility\s*:\s*(?:hidden|collapse)|font-size\s*:\s*0(?![.\d])", re.I)
_BLOCK_STYLE = re.compile(r"display\s*:\s*(?:block|flex|grid|table|list-item)|float\s*:\s*[lr]", re.I)
_RAISED_STYLE = re.compile(r"vertical-align\s*:\s*super", re.I)
_INVISIBLE = re.compile("[\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")

# Parsed HTML holds no NUL, so it can mark where an element starts or ends.
_EDGE = "\0"
_BREAK = " \0"
_GAP_BEFORE_GROUP = re.compile(r"(?<=\d)[ \t\r\n\0]+(?=\d{3}(?!\d))")

_NULLS = words("n/a n.a. n.a n/a. #n/a n/d n.d. n.d n/v k.a. s/d s.o. н/д б/д b.d. notavailable notapplicable nodata")
_FILLERS = "-‐‑‒–—―−－─.…·: "
# These are names too (Namibia is NA), so they mean nothing only where a number or a date is due.
_NO_VALUES = words("na nd null none (na) (n/a) (x) 无 無 暂无 なし 없음 / _")
_TRAILING_MARKS = re.compile(rf"(?: ?(?:{BRACKETED}|[{SYMBOLS}]|\([a-z]\)|⁽[{RAISED}]+⁾))+$")
_LEADING_MARKS = re.compile(rf"^[{SYMBOLS}]+ ?")
_NOT_ASCII_DIGIT = re.compile(r"(?![0-9])\d")
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("’ʼ‘´`٪،", "'''''%,")


def visible_text(element: HtmlElement, *, marks: bool = True) -> str:
    """An element's text as a browser shows it, on one line and without references to footnotes.

    With `marks=False`, for a number or a date, every raised mark goes, and digits that the markup keeps
    apart cannot be taken for one number. The element itself is read even if it is hidden.
    """
    if not len(element):
        text = element.text or ""
        return " ".join(text.split()) if text.isascii() else collapse(text)
    if len(element) == 1 and not (element.text or "").strip():
        child = element[0]
        plain = not len(child) and not (child.tail or "").strip() and child.tag not in _TABLE_PARTS
        if plain and _role(child) not in _NOT_PLAIN:
            return collapse(child.text or "")
    text = "".join(_pieces(element, marks))
    if not marks and _EDGE in text:
        text = _GAP_BEFORE_GROUP.sub(_keep_apart, text)
    return collapse(text.replace(_EDGE, ""))


def collapse(text: str) -> str:
    """A text with single plain spaces and composed accents, and without the characters that have no width."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def is_null(text: str) -> bool:
    """Whether a text is empty, a dash, `n/a` or the like."""
    if text.isalnum():
        return False
    text = collapse(text)
    return not text.strip(_FILLERS) or text.lower().replace(" ", "") in _NULLS


def is_no_value(text: str) -> bool:
    """`is_null`, widened for a cell in which a number or a date is due."""
    return is_null(text) or text.lower() in _NO_VALUES


def plain_characters(text: str) -> str:
    """A text with ASCII digits, spaces and punctuation in place of their wide and native forms."""
    text = collapse(text)
    if text.isascii():
        return text.replace("`", "'")
    return _NOT_ASCII_DIGIT.sub(lambda digit: str(int(digit[0])), text.translate(_NARROW))


def bare_value(text: str) -> str:
    """A number's or date's text in plain characters, without the footnote marks typed around it."""
    text = plain_characters(text)
    if text[:1].isalnum() and text[-1:].isalnum():
        return text
    return _LEADING_MARKS.sub("", _TRAILING_MARKS.sub("", text)) or text


def is_hidden(element: HtmlElement) -> bool:
    """Whether the element's own attributes take it out of the page's layout."""
    return element.get("hidden") is not None or _hides(element.get("class", ""), element.get("style", ""))


@lru_cache(maxsize=1024)
def _hides(classes: str, style: str) -> bool:
    if _DISPLAY_NONE.search(style):
        return True
    return not _HIDDEN_CLASSES.isdisjoint(classes.split()) and not _SHOWN_WHEN_WIDE.search(classes)


@lru_cache(maxsize=1024)
def _styled_role(tag: str, classes: str, style: str) -> str:
    unseen = tag in _UNSEEN_TAGS or not _UNSEEN_CLASSES.isdisjoint(classes.lower().split())
    if unseen or _hides(classes, style) or (tag not in _BLOCKS and _UNSEEN_STYLE.search(style)):
        return "unseen"
    if tag in _BLOCKS or tag in _STRUCK or _BLOCK_STYLE.search(style):
        return "block"
    if _NOTE_CLASS.search(classes) or (tag == "sup" and "reference" in classes):
        return "note"
    if tag == "sup" or _RAISED_STYLE.search(style):
        return "raised"
    return "small" if tag in ("sub", "small") or _CENTS_CLASS.search(classes) else "inline"


def _role(element: HtmlElement) -> str:
    tag = element.tag
    if not isinstance(tag, str) or element.get("hidden") is not None:
        return "unseen"
    role = _styled_role(tag, element.get("class", ""), element.get("style", ""))
    if tag == "a" and role == "inline":
        return "anchor" if "#" in element.get("href", "") else "link"
    return role


def _pieces(root: HtmlElement, marks: bool) -> list[str]:
    pieces = [root.text or ""]
    # A stack, since pages nest deeper than Python recurses. Each entry says whether a cell is open: an
    # unclosed tag makes the parser put the following cells inside that one.
    stack = [(iter(root), "", root.tag in ("td", "th"))]
    while stack:
        children, closing, in_cell = stack[-1]
        child = next(children, None)
        if child is None:
            stack.pop()
            pieces.append(closing)
            continue
        if in_cell and child.tag in _TABLE_PARTS:
            break
        role, tail = _role(child), child.tail or ""
        whole = "" if role == "unseen" else _read_whole(child, role, pieces, marks)
        if whole == _EDGE and pieces[-1][-1:] + tail[:1] in ("()", "[]"):
            pieces[-1], tail = pieces[-1][:-1], tail[1:]
        if whole is not None:
            pieces.append(whole + tail)
            continue
        edge = _BREAK if role == "block" else _EDGE if (child.text or "").strip() else ""
        pieces.append(edge + (child.text or ""))
        stack.append((iter(child), edge + tail, in_cell and child.tag != "table"))
    return pieces


def _read_whole(element: HtmlElement, role: str, pieces: list[str], marks: bool) -> str | None:
    """The text of an element that may be a footnote mark or cents; None for any other."""
    if role in ("inline", "block") or (role in ("small", "link") and (marks or len(element))):
        return None
    text = collapse(element.text_content() if len(element) else element.text or "")
    before = collapse("".join(pieces[-12:])[-40:].replace(_EDGE, "") + "|")[:-1]
    after = element.tail or ""
    follows_digit = before.rstrip("$€£")[-1:].isdigit()
    if role == "raised" and (not len(element) or element.find(".//a") is None):
        shown = raised_text(text, before, after, marks=marks)
    elif role in ("raised", "note", "anchor") and _is_reference(element, text, before):
        shown = ""
    elif follows_digit and text[:1].isdecimal() and not marks:
        return text.translate(RAISE) if role == "small" and len(text) == 2 and text.isdecimal() else APART + text
    else:
        return None
    return shown or (_BREAK if follows_digit and after[:1].isdigit() else _EDGE)


def _is_reference(element: HtmlElement, text: str, before: str) -> bool:
    """Whether a link or a note is a footnote mark, and not a word of the sentence or the cell's value."""
    if not is_mark(text):
        return False
    if element.tag == "sup" or element.find(".//sup") is not None:
        return True
    return bool(before[-1:].strip()) if text.isalnum() else bool(before or (element.tail or "").strip())


def _keep_apart(gap: re.Match[str]) -> str:
    """`120<br>100` is two numbers, though `120 100` is one."""
    return APART if _EDGE in gap[0] and gap[0].strip(_EDGE) else gap[0]
