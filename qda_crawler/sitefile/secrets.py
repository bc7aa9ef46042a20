"""The values of `${NAME}`, and how they are kept out of all that is stored or shown."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus

from w3lib.url import safe_url_string

from qda_crawler.canonical import canonical_url
from qda_crawler.items import ADDRESS, Reject, Row, Shape

#: Shorter values occur by chance in any address, and shorter ones than the second in any cell.
MIN_MASKED = 4
MIN_MASKED_IN_CELLS = 8


def spellings(name: str, value: str) -> dict[str, str]:
    """Each way that the value can be written, to a mark of its own, so that masking can be undone."""
    marks: dict[str, str] = {}
    for suffix, text in (
        ("", value),
        (":url", quote(value, safe="")),
        (":form", quote_plus(value)),
        (":path", quote(value)),
        (":link", safe_url_string("x:?" + value)[3:]),
        (":key", canonical_url("http://x/" + quote(value, safe=""))[9:]),
        (":json", json.dumps(value)[1:-1]),
    ):
        marks.setdefault(text, f"${{{name}{suffix}}}")
    return marks


class Swap:
    """Replaces each text of a table by its counterpart, in one pass."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self.table: dict[str, str] = {}
        self.add(table)

    def add(self, table: Mapping[str, str]) -> None:
        self.table |= table
        self._pattern = re.compile("|".join(map(re.escape, sorted(self.table, key=len, reverse=True))))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda match: self.table[match[0]], text) if self.table else text


class Secrets:
    """`mask` hides the values in an address or message, `reveal` undoes it, `mask_cell` is for page text."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = dict(values)
        marks = {
            text: mark
            for name, value in values.items()
            for text, mark in spellings(name, value).items()
            if len(text) >= MIN_MASKED and len(value) >= MIN_MASKED
        }
        self.mask = Swap(marks)
        self.reveal = Swap({mark: text for text, mark in marks.items()})
        self.mask_cell = Swap({text: mark for text, mark in marks.items() if len(text) >= MIN_MASKED_IN_CELLS})

    def __bool__(self) -> bool:
        return bool(self.values)

    def mask_reject(self, reject: Reject) -> Reject:
        raw = reject.raw and self.mask(reject.raw)
        # A reason may quote a piece of the text, and a piece of a secret is not recognised.
        return reject._replace(raw=raw, reason=self.mask(reject.reason) if raw == reject.raw else "it holds a secret")

    def mask_row(self, row: Row, shape: Shape) -> Row:
        if not self:
            return row
        masks = {
            name: self.mask if name == ADDRESS or shape.types.get(name) == "url" else self.mask_cell for name in row
        }
        return {
            name: (masks[name](value) if isinstance(value, str) else value, unit, raw and self.mask_cell(raw))
            for name, (value, unit, raw) in row.items()
        }
