"""Footnote marks, and how to tell them from exponents, units, ordinals and raised cents."""

import re
from functools import lru_cache

RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
RAISE = str.maketrans("0123456789+-−–", RAISED + "⁺⁻⁻⁻")
LOWER = str.maketrans(RAISED + "⁺⁻", "0123456789+-")
SYMBOLS = "*∗⁎†‡§¶※"
# Stands between two numbers where a space would read as the gap between thousands.
APART = " | "
# The units that are written squared or cubed. After any other word a raised 2 points to a note.
POWER_UNIT = r"(?:(?:da|[kcdmµμnhNSMG])?m|KM|Km|M|ft|in|mi|yd|s|[ксдм]?м)"
BRACKETED = r"\[ ?(?:\d{1,3}|[a-zA-Z]|(?i:note|nb|fn|n|anm\.?|nota|注|註) ?\w{1,3}|citation needed) ?\]"

_ONE = rf"(?:\d{{1,3}}|[^\W\d_]|[ivx]{{2,4}}|[{SYMBOLS}#]+|(?i:note|fn|注) ?\d{{1,3}})"
_MARK = re.compile(rf"(?:\[[^\[\]]{{1,30}}\] ?)+|\(?{_ONE}[)/]?(?:(?:[,;] ?| |(?<=\)))\(?{_ONE}[)/]?)*")
_POWER = re.compile(r"[-−–+]?\d{1,3}")
_SQUARED = re.compile(rf"(?<![^\W\d]){POWER_UNIT}$")
_VARIABLE = re.compile(r"(?<![^\W\d])(?:[eRrxχ]|mc)$")
_BASE = re.compile(r"(?<![\d.,])(?<!\d )(?:10|2) ?$")
_LONG_NUMBER = re.compile(r"[\d,.]{2,}\d")
_OPERATOR = re.compile(r" ?[=+×÷]")
_PRICE = re.compile(r"\d ?[$€£]?$")
_ORDINAL = re.compile(r"(?<!\w)(?:\d{1,3}\.?|[IVX]+|[Nn])$")
_ELEMENT = re.compile(r"[A-Z][a-z]?\b")
_PLAIN_MARKS = re.compile(
    rf"\[\d{{1,3}}\]|\[(?i:note|nb|fn) ?\w{{1,3}}\]|(?<=\S) ?[{SYMBOLS}]{{1,4}}$|[▲▼△▽↑↓↕⇅]"
    rf"|(?P<kept>(?<![^\W\d]){POWER_UNIT}[²³]|\b(?:10|[Rr])[{RAISED}]+|⁻[{RAISED}]+)|⁽?[{RAISED}]+⁾?"
)


def is_mark(text: str) -> bool:
    """Whether a text has the form of a footnote mark: `3`, `[a]`, `1, 2`, `†`."""
    return len(text) <= 40 and _MARK.fullmatch(text) is not None


@lru_cache(maxsize=4096)
def without_marks(label: str) -> str:
    """A header without the footnote marks and sort arrows that are typed into it."""
    return " ".join(_PLAIN_MARKS.sub(lambda match: match["kept"] or "", label).split())


def raised_text(text: str, before: str, after: str, *, marks: bool) -> str:
    """What a superscript adds to the text around it: nothing, where it is a footnote mark.

    Digits that may belong to a number come back as superscript characters. They cannot join its digits
    then, and the number reader decides what they are.
    """
    if _POWER.fullmatch(text):
        return _raised_digits(text, before, after, marks=marks)
    if not is_mark(text):
        joins = text[:1].isdigit() and before[-1:].isdigit()
        return f"{' ' if marks else APART}{text}" if joins else text
    if text in ("n", "x") and _BASE.search(before):
        return f"^{text}"
    if marks:
        return text if text in ("e", "o", "a", "è", "º", "ª") and _ORDINAL.search(before) else ""
    may_scale = text in ("k", "K", "M") or (text in ("B", "m") and any(sign in before for sign in "$€£"))
    return f"^{text}" if may_scale and before[-1:].isdigit() else ""


def _raised_digits(text: str, before: str, after: str, *, marks: bool) -> str:
    if not marks and len(text) == 1 and text != "9" and _LONG_NUMBER.fullmatch(before):
        return ""
    if (_BASE.search(before) and text != "1") or (before.endswith("10") and before[-3:-2] in tuple("×x·*")):
        return text.translate(RAISE)
    if not text.isdigit():
        return text.translate(RAISE) if before[-1:].isdigit() else text
    if (text in ("2", "3") and _SQUARED.search(before)) or _VARIABLE.search(before):
        return text
    if marks and before[-1:].isdigit() and _OPERATOR.match(after):
        return text.translate(RAISE)
    if marks:
        is_isotope = not before[-1:].strip() and _ELEMENT.match(after)
        return text if is_isotope else ""
    if before[-1:] in (".", ",") and before[-2:-1].isdigit():
        return text
    may_be_cents = len(text) == 2 or text == "9"
    return text.translate(RAISE) if may_be_cents and _PRICE.search(before) else ""
