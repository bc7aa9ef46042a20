"""Tells the flags of statistical tables, such as the "p" of a provisional value, from units."""

import re
from collections import Counter

from qda_crawler.extract.fields import CellReader, SourceText
from qda_crawler.extract.numbers import try_parse_number

# These flags are never units.
_CERTAIN = r"[er]|[ᵃ-ᶻʰ-ʸ]{1,3}|be|ep|pe|pr|rp|bep|(?i:est|prov|prel|prelim|rev|vorl)\.?"
# These may be pence, rand or the like, but seldom stand among plain numbers as such.
_LIKELY = r"[pPER]"
# These are also the symbols of common units, such as days and seconds.
_POSSIBLE = r"[abcdfinqsuvxzDFSUX]|bd|bp|bu|de|dp|du"
_FLAG = re.compile(rf"(?P<certain>{_CERTAIN})|(?P<likely>{_LIKELY})|{_POSSIBLE}")
_LAST_WORD = re.compile(r"(?:(?<=[\d%])|(?<=\S) )([^\W\d]{1,6}\.?)$")


def mark_flags(column: list[tuple[SourceText, str]], reader: CellReader) -> None:
    """Mark the letters after a number as a flag if other numbers of the column have the same form without them."""
    flagged, others = [], []
    for raw, text in column:
        if not text[-1:].isdigit() and (word := _LAST_WORD.search(text)) and (found := _FLAG.fullmatch(word[1])):
            flagged.append((raw, text, word[0], found.lastgroup))
        else:
            others.append(text)
    if not flagged:
        return
    # Zero is often written without its unit, so it says nothing.
    units = Counter(number[1] for text in others if (number := try_parse_number(text, reader.locale)) and number[0])
    has_certain_flags = any(kind == "certain" for *_, kind in flagged)
    counts = Counter(flag for _, _, flag, _ in flagged)
    for raw, text, flag, kind in flagged:
        number, with_flag = (try_parse_number(form, reader.locale) for form in (text.removesuffix(flag), text))
        is_pence = flag == "p" and reader.field.unit in ("£", "GBP")
        if number is None or (with_flag and with_flag[0] != number[0]) or is_pence:
            continue
        if kind is None:
            is_marked = flag[0] == " " and units[number[1]] >= (1 if has_certain_flags else counts[flag])
        else:
            is_marked = has_certain_flags or units[number[1]] > 0
        if is_marked:
            raw.flag = flag
