"""From text to the words that the index knows. Pages and queries go the same way."""

import re
import string
import unicodedata
from functools import lru_cache

from Stemmer import Stemmer  # type: ignore[import-not-found]

#: Before a stem, and before a word of the navigation. Each then counts apart from the word in the content.
STEM, ASIDE = "_", "~"
#: A term that no query has, so that no phrase runs across it.
GAP = "_"

#: Scripts without spaces between words: Thai, Lao, Burmese, Khmer, kana, Han and Hangul.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
)
has_unspaced = re.compile(f"[{_UNSPACED}]").search
# A space does not end a run: it is a line break in the source, or pads a name in a table.
_RUNS = re.compile(rf"([{_UNSPACED}]+(?: [{_UNSPACED}]+)*)|[^\s{_UNSPACED}]+")
# A half-width kana takes its voicing mark along.
_NOT_ASCII = re.compile("[^\0-\x7f](?:(?<=[\uff66-\uff9d])[\uff9e\uff9f])?")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f\u00ad\u200c\u200d]")
_UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"})
_BEFORE_UNIT = re.compile(r"[0-9](?=[^\s0-9])")
_KEPT = (string.ascii_letters + string.digits + " \n").encode()
_ASCII = bytes(code if code in _KEPT or code > 127 else 9 for code in range(256)).lower()
_stem = Stemmer("english", 0).stemWord


@lru_cache(maxsize=65536)
def _fold_character(character: str) -> str:
    # A raised digit is a footnote's mark, and ™ or ½ is no part of the word or number before it.
    if unicodedata.category(character[0])[0] not in "LMN" or unicodedata.decomposition(character[0]).startswith(
        ("<super>", "<fraction>")
    ):
        return "" if _ACCENTS.match(character) else "\t"
    if character.isdecimal():
        return str(int(character))
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", character).casefold()).translate(_UNACCENTED)
    return unicodedata.normalize("NFC", plain)


def fold(text: str) -> str:
    """In lower case, without accents, and with a tab for each character that is no letter, digit or space."""
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda match: _fold_character(match[0]), text)
    return text.encode().translate(_ASCII).decode()


def shifts(text: str) -> list[tuple[int, int]]:
    """Where folding changes the text's length: a place in the folded text, and how far back it is in `text`."""
    found, shift = [], 0
    for match in _NOT_ASCII.finditer(text):
        if change := len(_fold_character(match[0])) - len(match[0]):
            shift += change
            found.append((match.end() + shift, shift))
    return found


def words_of(folded: str) -> list[str]:
    """A script without spaces gives each character with the next, so that a word of any length is a phrase.

    A word ends with its digits, so that a figure is found before a unit or a flag: 3.2bn, 88.1p, 2024Q1.
    """
    folded = _BEFORE_UNIT.sub(r"\g<0> ", folded)
    if folded.isascii() or not has_unspaced(folded):
        return folded.split()
    found: list[str] = []
    for match in _RUNS.finditer(folded):
        run = (match[1] or "").replace(" ", "")
        found += [run[place : place + 2] for place in range(len(run))] or [match[0]]
    return found


@lru_cache(maxsize=65536)
def stem_of(word: str) -> str | None:
    """The term that a word shares with its English relatives. Numbers and other scripts have none."""
    return STEM + _stem(word) if word.isascii() and word.isalpha() else None
