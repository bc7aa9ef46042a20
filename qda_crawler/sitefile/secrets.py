"""The values of `${NAME}`, and how they are kept out of all that is stored or shown."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus

from w3lib.url import safe_url_string

#: Shorter values occur by chance in any address, and shorter ones than the second in any cell.
MIN_MASKED = 4
MIN_MASKED_IN_CELLS = 8


def _spellings(name: str, value: str) -> dict[str, str]:
    """Each way that the value can be written, to a mark of its own, so that masking can be undone."""
    spellings: dict[str, str] = {}
    for suffix, text in (
        ("", value),
        (":url", quote(value, safe="")),
        (":form", quote_plus(value)),
        (":path", quote(value)),
        (":link", safe_url_string("x:?" + value)[3:]),
        (":json", json.dumps(value)[1:-1]),
    ):
        spellings.setdefault(text, f"${{{name}{suffix}}}")
    return spellings


class _Swap:
    def __init__(self, table: Mapping[str, str]) -> None:
        self._table = table
        self._pattern = re.compile("|".join(map(re.escape, sorted(table, key=len, reverse=True))))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._table[match[0]], text) if self._table else text


class Secrets:
    """`mask` hides the values in an address or message, `reveal` undoes it, `mask_cell` is for page text."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = dict(values)
        marks = {
            text: mark
            for name, value in values.items()
            for text, mark in _spellings(name, value).items()
            if len(text) >= MIN_MASKED and len(value) >= MIN_MASKED
        }
        self.mask = _Swap(marks)
        self.reveal = _Swap({mark: text for text, mark in marks.items()})
        self.mask_cell = _Swap({text: mark for text, mark in marks.items() if len(text) >= MIN_MASKED_IN_CELLS})

    def __bool__(self) -> bool:
        return bool(self.values)
