"""Decides whether changed values are the site's news, or a sign that the page has changed around them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

from qda_crawler.extract.headers import fold_loosely
from qda_crawler.items import ADDRESS, Page
from qda_crawler.rows import Cell, Row, Value

CHANGE_ADVICE = "if that is right, run with --accept-change"
#: A column has moved if this many of its values, and this share of them, have changed in the same way.
MIN_VALUES, MIN_SHARE = 3, 0.8
_DAY_OR_TIME = re.compile(
    r"\d{1,4}([./-])\d\d?\1\d{1,4}|\d\d?:\d\d(:\d\d)?|[▲▼△▽↑↓⇅↕]"
    r"|(\b\d\d?(st|nd|rd|th|\.)?( de)? [^\W\d]{3,}\.?( de)?|[^\W\d]{3,}\.? \d\d?(st|nd|rd|th)?),? (19|20)\d\d"
)
_WORD = re.compile(r"[^\W\d_]{2,}")


class Move(Enum):
    """Each value completes the sentence "Nearly all of the field's values …"."""

    LARGER = "are larger by a power of ten"
    SMALLER = "are smaller by a power of ten"
    UNSIGNED = "have lost their minus sign"
    EMPTIED = "have turned NULL"
    #: One rejected cell becomes NULL. So many of them show that the site file does not fit the page.
    REJECTED = "are rejected"


#: The number of values that made each move, that could have made it, that changed exactly tenfold, and that
#: were rejected because nothing was found.
MoveCounts = Counter[tuple[Move, str]]


def count_moves(pairs: Sequence[tuple[Any, Value]], unchanged: Sequence[Any] = ()) -> MoveCounts:
    """Count one field's moves, given the stored and the new number of each changed row, and the other values."""
    not_zero = list(filter(None, unchanged))
    negative = sum(value < 0 for value in not_zero) if min(not_zero, default=0) < 0 else 0
    numbers = [(old, new) for old, new in pairs if old and isinstance(new, (int, float))]
    unsigned = [new == -old for old, new in numbers if old < 0]
    powers = [_power_of_ten(old, new) for old, new in numbers if new != old]
    return Counter(
        {
            (Move.EMPTIED, "could"): len(pairs) + len(unchanged) - unchanged.count(None),
            (Move.EMPTIED, "did"): [new for _, new in pairs].count(None),
            (Move.UNSIGNED, "could"): len(unsigned) + negative,
            (Move.UNSIGNED, "did"): sum(unsigned),
            (Move.LARGER, "could"): len(numbers) + len(not_zero),
            (Move.LARGER, "did"): sum(power > 0 for power in powers),
            (Move.LARGER, "tenfold"): powers.count(1),
            (Move.SMALLER, "could"): len(numbers) + len(not_zero),
            (Move.SMALLER, "did"): sum(power < 0 for power in powers),
            (Move.SMALLER, "tenfold"): powers.count(-1),
        }
    )


def find_move(counts: MoveCounts, min_values: int = MIN_VALUES) -> Move | None:
    """Small round numbers can grow tenfold by chance, so that alone takes two values more.

    If nothing at all is found for a field, the site file does not fit, however few the values are.
    """
    for move in Move:
        did, needed = counts[move, "did"], min_values
        if did == counts[move, "tenfold"] and min_values > 1:
            needed += 2
        if did and did == counts[move, "not found"]:
            needed = 1
        if did >= max(needed, MIN_SHARE * counts[move, "could"]):
            return move
    return None


def header_changed(old: str, new: str) -> bool:
    """Return True if a column's header differs by more than its spelling, or the day or time that it names."""
    return old != new and fold_loosely(_DAY_OR_TIME.sub("", old)) != fold_loosely(_DAY_OR_TIME.sub("", new))


def general_header(header: str, listing_cells: Row) -> str:
    """Return a header without what may differ from page to page: its numbers, and the values of vars."""
    header = _DAY_OR_TIME.sub("", header).casefold()
    for cell in listing_cells.values():
        header = header.replace(str(cell[0]).casefold(), "")
    return " ".join(_WORD.findall(header))


def is_overwritten(page: Page, before: Page, types: Mapping[str, str], inherited: Iterable[str] = ()) -> bool:
    """Return True if a notice fills a one-row page: nothing is as it was, and a number has turned into words.

    `inherited` names the cells that come from the listing.
    """
    if len(page.rows) != 1 or len(before.rows) != 1:
        return False
    row, old = page.rows.first(), before.rows.first()
    names = [name for name in old.keys() & types.keys() - {ADDRESS, *inherited} if old[name][0] is not None]
    changed = [name for name in names if name in row and row[name][0] not in (None, old[name][0])]
    if not changed or any(name in row and row[name][0] == old[name][0] for name in names):
        return False
    has_new_text = any(types[name] == "text" for name in changed)
    numbers = [name for name in names if types[name] in ("number", "date")]
    if has_new_text and numbers and not set(numbers) & set(changed):
        return True
    return any(_is_reworded(old[name], row[name], has_new_text) for name in numbers if name in changed)


def _is_reworded(old: Cell, new: Cell, has_new_text: bool) -> bool:
    """One new word alone may be another unit, or a multiplier such as "million"."""
    old_words, words = (set(_WORD.findall((cell[2] or "").casefold())) for cell in (old, new))
    if not words or words & old_words:
        return False
    return len(words) > 1 or (old[1] != new[1] and (has_new_text or old[1] is None))


def _power_of_ten(old: float, new: float) -> int:
    """Return n if the new value is 10**n times the old one. Past tenfold, the value may also have drifted."""
    if not new or (new < 0) != (old < 0):
        return 0
    exponent = math.log10(abs(new)) - math.log10(abs(old))
    power = round(exponent)
    return power if abs(exponent - power) < (0.1 if abs(power) > 1 else 0.002) else 0
