"""One function a format. Each streams a table into a file, and says how it went."""

import csv
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from qda_crawler.analysis.export.tables import Table
from qda_crawler.items import compact_json
from qda_crawler.wording import plural

SHEET_ROWS = 1_048_576
CELL_CHARACTERS = 32_767
#: Spreadsheets keep 15 digits.
_SHEET_INTEGERS = 10**15
#: Before this day, spreadsheets have no dates or disagree on them.
_FIRST_DAY = "1900-03-01"
_GROUP_BYTES = 16_000_000
_FORMULA = re.compile(r"(?!-[0-9]+(?:\.[0-9]+)?\Z)(?:[\t\r\n]|\s*[-=+@＝＋－＠])")


@dataclass
class Written:
    rows: int = 0
    #: What the format forced on the data.
    notes: list[str] = field(default_factory=list)


def write_csv(table: Table, path: Path) -> Written:
    written = Written()
    safe = ("number", "time", "label")
    texts = [index for index, one in enumerate(table.columns) if one.loose or one.kind not in safe]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_defused, table.names))
        for batch in table.batches():
            suspects = {row[index] for index in texts for row in batch}
            if any(isinstance(text, str) and _FORMULA.match(text) for text in suspects):
                writer.writerows(map(_defused, row) for row in batch)
            else:
                writer.writerows(batch)
            written.rows += len(batch)
    return written


def _defused(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_json_lines(table: Table, path: Path) -> Written:
    written, names = Written(), table.names
    with path.open("w", encoding="utf-8", newline="") as file:
        for batch in table.batches():
            text = "".join([compact_json(dict(zip(names, row, strict=True))) + "\n" for row in batch])
            for line_break in "\x85\u2028\u2029":  # Some readers end a line at these.
                text = text.replace(line_break, f"\\u{ord(line_break):04x}")
            file.write(text)
            written.rows += len(batch)
    return written


def write_parquet(table: Table, path: Path) -> Written:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    arrow = {
        "integer": pa.int64(),
        "real": pa.float64(),
        "decimal": pa.decimal128(38, 19),
        "day": pa.date32(),
        "time": pa.timestamp("us", "UTC"),
        "text": pa.string(),
    }

    def array(values: tuple[Any, ...], kind: str) -> Any:
        if kind in ("integer", "real"):
            return pa.array(values, arrow[kind])
        if kind == "decimal":
            return pa.array([None if value is None else Decimal(str(value)) for value in values], arrow[kind])
        return pa.array([None if value is None else str(value) for value in values], pa.string()).cast(arrow[kind])

    types = table.types()
    schema = pa.schema([(name, arrow[kind]) for name, kind in zip(table.names, types, strict=True)])
    written, size = Written(), 0
    group: list[Any] = []
    with path.open("wb") as file, ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in table.batches():
            group.append(pa.record_batch(list(map(array, zip(*batch, strict=True), types)), schema=schema))
            written.rows += len(batch)
            size += group[-1].nbytes
            if size > _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
    for one, kind in zip(table.columns, types, strict=True):
        if (one.kind, kind) == ("number", "text"):
            written.notes.append(f"{one.name} is written as text, since no numeric type holds all its values exactly")
    return written


def write_xlsx(table: Table, path: Path) -> Written:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    written = Written()
    with tempfile.TemporaryDirectory(prefix=".qda-", dir=path.parent) as folder:
        book = Workbook(path, {"constant_memory": True, "use_zip64": True, "tmpdir": folder})
        sheets = _Sheets(book, table)
        for batch in table.batches():
            for row in batch:
                sheets.add(row)
            written.rows += len(batch)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    if (count := len(book.worksheets())) > 1:
        written.notes.append(f"the rows are on {count} sheets, since one holds {SHEET_ROWS - 1:,}")
    if sheets.cut:
        written.notes.append(
            f"{plural(sheets.cut, 'cell')} cut to the {CELL_CHARACTERS:,} characters that xlsx allows; "
            "the other formats keep all"
        )
    return written


class _Sheets:
    """Fills one sheet after the other. A cell is typed by its value, never by what its text looks like."""

    def __init__(self, book: Any, table: Table) -> None:
        self.cut = 0
        self._book, self._table = book, table
        self._bold, self._whole = book.add_format({"bold": True}), book.add_format({"num_format": "0"})
        dates = {"day": "yyyy-mm-dd", "time": "yyyy-mm-dd hh:mm:ss"}
        self._dates = [
            book.add_format({"num_format": dates[kind]}) if kind in dates else None for kind in table.types()
        ]
        self._begin()

    def _begin(self) -> None:
        number = len(self._book.worksheets()) + 1
        self._sheet = self._book.add_worksheet(self._table.name + f" {number}" * (number > 1))
        self._sheet.freeze_panes(1, 0)
        self._row = 0
        for index, one in enumerate(self._table.columns):
            self._sheet.set_column(index, index, min(40, max(14 if one.kind == "number" else 20, len(one.name) + 2)))
            self._text(index, one.name, self._bold)

    def add(self, row: tuple[Any, ...]) -> None:
        if self._row == SHEET_ROWS - 1:
            self._begin()
        self._row += 1
        for index, (value, date) in enumerate(zip(row, self._dates, strict=True)):
            if value is None:
                continue
            if date and value >= _FIRST_DAY:
                self._sheet.write_datetime(self._row, index, datetime.fromisoformat(value.removesuffix("Z")), date)
            elif isinstance(value, float):
                self._sheet.write_number(self._row, index, value)
            elif isinstance(value, int) and abs(value) < _SHEET_INTEGERS:
                self._sheet.write_number(self._row, index, value, self._whole)
            else:
                self._text(index, str(value))

    def _text(self, index: int, text: str, style: object = None) -> None:
        # A spreadsheet counts UTF-16 units, of which an emoji has two.
        if 2 * len(text) > CELL_CHARACTERS and len(units := text.encode("utf-16-le")) > 2 * CELL_CHARACTERS:
            text = units[: 2 * CELL_CHARACTERS - 2].decode("utf-16-le", "ignore") + "…"
            self.cut += 1
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would paste such a string into the sheet as XML.
            self._sheet.write_rich_string(self._row, index, text[:1], text[1:2], text[2:])
        else:
            self._sheet.write_string(self._row, index, text, style)


#: By the file's ending: the writer, and the extra that it needs.
FORMATS: dict[str, tuple[Callable[[Table, Path], Written], str | None]] = {
    ".csv": (write_csv, None),
    ".jsonl": (write_json_lines, None),
    ".jl": (write_json_lines, None),
    ".ndjson": (write_json_lines, None),
    ".xlsx": (write_xlsx, "xlsx"),
    ".parquet": (write_parquet, "parquet"),
}
