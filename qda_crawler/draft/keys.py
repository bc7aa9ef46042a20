"""Choosing the key: fields that tell the sampled rows apart, and are likely to do so on every page and run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from urllib.parse import unquote

from qda_crawler.draft import names
from qda_crawler.draft.fields import DraftField
from qda_crawler.items import ADDRESS

#: Combinations are tried among so many fields, and up to this size.
MAX_CANDIDATES = 10
MAX_PARTS = 4
_TOTAL = re.compile(r"(?:(?:sub|page |grand )?totals?|sum|summe|zwischensumme|gesamt|insgesamt|合计|合計)\W*", re.I)
_CLASS = re.compile(r"(?:[<>≤≥] ?|[^\W\d]+ )?\d+(?:\+|(?: [^\W\d]+)*)")


@dataclass(frozen=True)
class Key:
    names: list[str]
    #: It rests on an identifier, so more pages would not change it.
    certain: bool = False
    warning: str | None = None


def choose_key(fields: Sequence[DraftField], declared: Sequence[str], pages: Sequence[int], *, whole: bool) -> Key:
    """`pages` has the page of each sampled row, and `whole` says that there are no other rows."""
    chooser = _Chooser([field for field in fields if not field.is_spread], pages, whole)
    key = chooser.choose(declared)
    ordered = [field.name for field in fields if field.name in key.names or not field.column.source]
    return Key([ADDRESS] * (ADDRESS in key.names) + ordered, key.certain, key.warning)


def _ends_with(link: DraftField, field: DraftField) -> bool:
    """Whether each row's link ends on this field's text, which the site then uses as the row's identifier."""
    pairs = zip(link.column.texts, field.column.texts, strict=True)
    return all(unquote(url or "").rstrip("/").endswith((f"/{text}", f"={text}")) for url, text in pairs)


class _Chooser:
    def __init__(self, fields: list[DraftField], pages: Sequence[int], whole: bool) -> None:
        self._fields, self._pages, self._whole = fields, pages, whole
        # Each page may have a row of totals, which no key tells from the others.
        totals = {row for f in fields[:2] for row, text in enumerate(f.column.texts) if text and _TOTAL.fullmatch(text)}
        self._rows = [row for row in range(len(pages)) if row not in totals] or list(range(len(pages)))
        self._filled = [field for field in fields if all(field.column.texts)]
        links = [field for field in self._filled if field.column.is_link]
        self._linked = {field.name for field in self._filled for link in links if _ends_with(link, field)}

    def choose(self, declared: Sequence[str]) -> Key:
        named = [field for field in self._filled if field.column.label in declared]
        if named and len(named) == len(declared) and self._unique(named):
            return Key([field.name for field in named], certain=True)
        nearly = [f for f in self._fields if sum(not text for text in f.column.texts) <= max(1, len(self._rows) / 20)]
        for fields in (self._filled, nearly):
            labels = sorted(filter(self._is_label, fields), key=self._rank)
            if found := next(self._keys(labels), None):
                return self._secured(found, labels)
        return self._last_resort()

    def _values(self, field: DraftField) -> list[str | None]:
        return [field.column.texts[row] for row in self._rows]

    def _distinct(self, fields: Sequence[DraftField]) -> int:
        return len(set(zip(*map(self._values, fields), strict=True)))

    def _unique(self, fields: Sequence[DraftField]) -> bool:
        return self._distinct(fields) == len(self._rows)

    def _keys(self, fields: list[DraftField]) -> Iterator[list[DraftField]]:
        if not fields or not self._unique(fields):
            return
        yield from ([field] for field in fields if self._unique([field]))
        for size in range(2, MAX_PARTS + 1):
            yield from (list(parts) for parts in combinations(fields[:MAX_CANDIDATES], size) if self._unique(parts))
        yield fields

    def _counts_rows(self, field: DraftField) -> bool:
        """Whether it is a running number or a rank, which another row has tomorrow."""
        label = field.column.label
        first = [(text or "").rstrip(".") for text in self._values(field)[:5]]
        counted = first == [str(place) for place in range(1, len(first) + 1)]
        return names.is_rank(label) or (counted and (names.is_numbering(label) or not label))

    def _is_label(self, field: DraftField) -> bool:
        """Whether it says which row this is, and not how that row is doing."""
        label, values = field.column.label, set(self._values(field))
        if field.name in self._linked and not self._counts_rows(field):
            return True
        if field.typed.type == "number":
            return names.is_period(label) and all(re.fullmatch(r"\d\d?", text or "") for text in values)
        if field.typed.measures or values <= {"true", "false"} or self._counts_rows(field):
            return False
        return names.is_identifier(label) or not names.is_passing(label)

    def _rank(self, field: DraftField) -> int:
        """Lower is better. The order of the columns settles the rest."""
        label, values = field.column.label, self._values(field)
        if names.is_row_id(label):
            return 1 if label.lower() == "link" else 0
        if names.is_shared_code(label):
            return 7
        if names.is_identifier(label) or names.is_numbering(label) or field.name in self._linked:
            return 2
        if field.typed.type == "url":
            # Several parameters may well say where in the listing the link stood.
            return 8 if any("&" in (text or "") for text in values) else 6 if self._whole else 3
        if sum(len(text or "") for text in values) > 80 * len(values):
            return 9
        if field.typed.type == "date" and not (names.is_period(label) or field is self._fields[0]):
            return 7
        return 4 if names.is_name(label) else 5

    def _secured(self, key: list[DraftField], labels: list[DraftField]) -> Key:
        """Add what may be needed on pages that were not read, since the key may be unique here by luck."""
        best = max(map(self._rank, key))
        if self._whole or best <= 1:
            return Key([field.name for field in key], certain=True)
        extra = [field for field in labels if field in self._filled and self._rank(field) in (2, 4, 5)]
        # A text with figures, such as "2 hours ago", may be another one next time.
        extra = [f for f in extra if f.typed.type != "text" or self._rank(f) < 5 or not self._has_figures(f)]
        if best <= 3:
            extra = [field for field in extra if self._groups_rows(field) and field.typed.type == "date"]
        elif len(extra) > MAX_PARTS:
            extra = [f for f in extra if self._groups_rows(f) or f.typed.type == "date" or f in self._fields[:3]]
        return Key([field.name for field in key + extra], certain=best <= 3 and not extra)

    def _has_figures(self, field: DraftField) -> bool:
        return not self._groups_rows(field) and any(re.match(r"\W*\d", text or "") for text in self._values(field))

    def _groups_rows(self, field: DraftField) -> bool:
        """Whether the listing is sorted by it, in long runs that the other fields may repeat in."""
        values = self._values(field)
        return sum(1 for _ in groupby(values)) == len(set(values)) <= max(1, len(values) / 4)

    def _leading(self) -> Iterator[list[DraftField]]:
        """A first column of classes, such as ages. Or the first few, where they repeat as days and hours do."""
        for first in self._fields[:1]:
            if all(_CLASS.fullmatch(text or "") for text in self._values(first)):
                yield [first]
        for size, field in enumerate(self._fields[:-1][:MAX_PARTS], 1):
            if self._distinct([field]) > len(self._rows) / 2 or field not in self._filled:
                return
            yield self._fields[:size]

    def _last_resort(self) -> Key:
        labels = [field for field in self._filled if self._is_label(field)]
        on_pages = set(zip((self._pages[row] for row in self._rows), *map(self._values, labels), strict=True))
        if labels and len(on_pages) == len(self._rows) and self._distinct(labels) <= len(self._rows) * 0.6:
            return Key(
                [ADDRESS, *(field.name for field in labels)],
                warning="The same rows come back on each page with other values, so the page's address is in the key.",
            )
        others = [field for field in self._filled if field not in labels]
        counters = [[field] for field in others if self._counts_rows(field)]
        texts = [labels + [field for field in others if field.typed.type != "number"]]
        for key in [*counters, *texts, *self._leading()]:
            if key and self._unique(key):
                warning = "No identifier or name tells the rows apart. Check that the key stays the same for a row."
                return Key([field.name for field in key], warning=warning)
        return Key(
            [field.name for field in self._filled or self._fields[:1]] or [ADDRESS],
            warning="Only their numbers tell the rows apart, so the key has those too: no row is lost, but a changed "
            "number shows as a new row. Narrow the key if you can.",
        )
