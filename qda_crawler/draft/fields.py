"""From columns to named and typed fields. Columns that are periods, such as years, become rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from qda_crawler.draft.layout import Column
from qda_crawler.draft.locales import Notation, date
from qda_crawler.draft.names import field_name, is_numbering, split_unit
from qda_crawler.draft.values import Typed, infer

_YEAR = r"(?:1[89]|2[01])\d\d"
#: A pattern for a period in a header, the name of its field, and whether that is a date.
_PERIODS = (
    (r"\d{4}-\d\d-\d\d", "day", True),
    (r"\d\d?\.\d\d?\.\d{4}", "day", True),
    (r"[QT][1-4][ /-]?\d{4}", "quarter", True),
    (r"\d{4}[ -]?Q[1-4]", "quarter", True),
    (r"\d{4}[-M]\d\d", "month", True),
    (r"\d\d/\d{4}", "month", True),
    (r"[^\W\d]+\.?[ -]\d{4}", "month", True),
    (r"\d{4} ?[/–-] ?\d{2,4}", "period", False),
    (r"\d{4}", "year", True),
)
_PROVISIONAL = r"(?: ?\(?[epfr]\)?)?"


@dataclass(frozen=True)
class DraftField:
    name: str
    column: Column
    typed: Typed

    @property
    def keys(self) -> dict[str, Any]:
        source = dict(self.column.source)
        optional = {"optional": True} if source.pop("optional", False) else {}
        return source | self.typed.keys | optional

    @property
    def is_spread(self) -> bool:
        """Whether it comes from several columns, or from their headers, and so has no one value for a table row."""
        return "columns" in self.column.source or not self.column.source


def draft_fields(columns: Sequence[Column], notation: Notation) -> list[DraftField]:
    typed = [(column, infer(column, notation, leading=not index)) for index, column in enumerate(columns)]
    typed = _spread(typed, notation)
    bare = [split_unit(column.label)[0] if kind.type == "number" else column.label for column, kind in typed]
    fields: dict[str, DraftField] = {}
    for label, (column, kind) in zip(bare, typed, strict=True):
        plain = {"number": "value", "text": "text" if fields else "name"}.get(kind.type, kind.type)
        plain = "no" if is_numbering(label) else plain
        labels = [label if bare.count(label) == 1 else column.label]
        name = field_name(labels if re.search(r"[^\W_]|%", labels[0]) else [plain], fields)
        fields[name] = DraftField(name, column, kind)
    each = next((field.name for field in fields.values() if not field.column.source), None)
    for name, field in fields.items():
        if "columns" in field.column.source:
            fields[name] = replace(field, column=replace(field.column, source=field.column.source | {"each": each}))
    return list(fields.values())


def _spread(typed: list[tuple[Column, Typed]], notation: Notation) -> list[tuple[Column, Typed]]:
    """Replace the columns whose headers differ only in a period by one field for each series."""
    measures = [
        column
        for column, kind in typed
        if column.source.get("column") == column.label and (kind.type == "number" or not any(column.texts))
    ]
    for pattern, name, is_date in _PERIODS:
        series = _series(measures, pattern, notation.locale if is_date else None)
        periods = list(dict.fromkeys(period for members in series.values() for period in members))
        spread = [_merged(around, pattern, members, len(periods)) for around, members in series.items()]
        kinds = [infer(column, notation) for column in spread]
        if spread and all(kind.type == "number" for kind in kinds):
            used = {column.label for members in series.values() for column in members.values()}
            label = Column(name, {}, list(periods), list(periods))
            return [
                *((column, kind) for column, kind in typed if column.label not in used),
                (label, infer(label, notation) if is_date else Typed()),
                *zip(spread, kinds, strict=True),
            ]
    return typed


def _series(columns: Sequence[Column], pattern: str, locale: str | None) -> dict[tuple[str, str], dict[str, Column]]:
    """By what stands before and after the period: each period's column."""
    series: dict[tuple[str, str], dict[str, Column]] = {}
    for column in columns:
        match = re.fullmatch(rf"(\D*?)({pattern}){_PROVISIONAL}((?:\W.*)?)", column.label)
        match = match or re.fullmatch(rf"(.* )({pattern}){_PROVISIONAL}((?:\W.*)?)", column.label)
        if match and re.search(_YEAR, match[2]) and (locale is None or date(match[2], locale)):
            series.setdefault((match[1], match[3]), {})[match[2]] = column
    return {around: members for around, members in series.items() if len(members) > 1}


def _merged(around: tuple[str, str], pattern: str, members: dict[str, Column], periods: int) -> Column:
    before, after = (re.escape(text).replace("\\ ", " ") for text in around)
    marked = any(column.label != period.join(around) for period, column in members.items())
    source: dict[str, Any] = {"columns": f"^{before}({pattern}){_PROVISIONAL * marked}{after}$", "each": None}
    return Column(
        " ".join(" ".join(around).replace("( )", "").split()).strip(" /"),
        source | ({"optional": True} if len(members) < periods else {}),
        [text for column in members.values() for text in column.texts],
        [figure for column in members.values() for figure in column.figures],
    )
