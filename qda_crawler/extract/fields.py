"""Converts what a field's selector matched into one cell."""

import re
from collections.abc import Sequence
from typing import Any

from qda_crawler.errors import UnclearValueError
from qda_crawler.extract.dates import parse_date
from qda_crawler.extract.links import hrefs, resolve
from qda_crawler.extract.numbers import normalize_number, parse_number
from qda_crawler.extract.select import is_element
from qda_crawler.extract.text import is_null, visible_text
from qda_crawler.items import NULL, Cell, compact_json
from qda_crawler.sitefile.schema import Field
from qda_crawler.wording import quoted

_SURROGATE = re.compile("[\ud800-\udfff]")


class CellReader:
    """Reads one field. `read` and `convert` raise UnclearValueError, whose message is the reason for the reject."""

    def __init__(self, field: Field, locale: str, timezone: str) -> None:
        self.field = field
        self._type = field.type
        self._locale, self._timezone = locale, timezone
        self._regex = re.compile(field.regex) if field.regex else None
        self._nulls = frozenset(" ".join(text.split()).casefold() for text in field.null)

    def raw(self, match: Any) -> Any:
        """Return the text of a match. A JSON number, boolean or null is returned unchanged."""
        if isinstance(match, str):
            text = " ".join(match.split())
            return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
        if is_element(match):
            if self._type == "url" and (links := hrefs([match]) or match.xpath(".//@src", smart_strings=False)):
                return links[0] if len(set(links)) == 1 else links
            return visible_text(match, as_text=self._type in ("text", "url"))
        return match

    def read(self, raw_values: Sequence[Any], base: str = "") -> Cell:
        if len(raw_values) == 1:
            return self.convert(raw_values[0], base)
        if not raw_values:
            if self.field.optional:
                return NULL
            raise UnclearValueError(f'nothing matches "{self.field.select or self.field.columns}"')
        if self._regex:
            raw_values = [raw for raw in raw_values if self._regex.search(str(raw))] or raw_values[:1]
        cells = [self.convert(raw, base) for raw in raw_values]
        if any(cell[:2] != cells[0][:2] for cell in cells):
            raise UnclearValueError(f"several different matches: {quoted(raw_values, 4)}; narrow the selector")
        return cells[0]

    def convert(self, raw: Any, base: str = "") -> Cell:
        if not isinstance(raw, str):
            if raw is None:
                return NULL
            if isinstance(raw, dict | list):
                raise UnclearValueError("several values, not one; narrow the selector")
            text = compact_json(raw)
            if self._type == "number" and not self._regex and text not in self._nulls:
                return (normalize_number(int(raw) if isinstance(raw, bool) else raw), self.field.unit, text)
            raw = text
        text = self._apply_regex_and_null(raw) if self._regex or self._nulls else raw
        if self._type == "number":
            number = parse_number(text, self._locale)
            return (number[0], number[1] or self.field.unit, raw) if number else (None, None, raw)
        if self._type == "date":
            return (parse_date(text, self._locale, self._timezone, self.field.format), None, None)
        if is_null(text):
            return NULL
        value = resolve(base, text) if self._type == "url" else text
        if value is None:
            raise UnclearValueError("not a web address")
        return (value, None, None)

    def _apply_regex_and_null(self, text: str) -> str:
        """Return the part of the text that the field's `regex` keeps, or "" if the field's `null` lists the text."""
        if self._regex and text.casefold() not in self._nulls:
            if match := self._regex.search(text):
                text = (match[1] if self._regex.groups else match[0]) or ""
            elif self.field.optional or is_null(text):
                return ""
            else:
                raise UnclearValueError(f"does not match the regex '{self._regex.pattern}'")
        return "" if text.strip().casefold() in self._nulls else text.strip()
