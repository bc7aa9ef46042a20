"""Reads the rows of a document: one for each table row, one for each match of `rows`, or one for the whole page."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from qda_crawler.errors import PageError, UnclearValueError
from qda_crawler.extract.context import add_context
from qda_crawler.extract.fields import CellReader
from qda_crawler.extract.layout import place_of
from qda_crawler.extract.links import base_of
from qda_crawler.extract.select import Document, is_element
from qda_crawler.extract.tables import HtmlTable, read_table
from qda_crawler.items import Page, Reject, Row
from qda_crawler.sitefile.schema import Site
from qda_crawler.wording import quoted, shorten

_ENDING_ON_TEXT = re.compile(r"(::text|::attr\(.*\)|/text\(\)|/@[\w-]+)$")
#: Maps a field name to the raw texts that the field matched.
Matches = dict[str, list[Any]]
#: For fields with `columns`, maps each header label to the columns that each field has under that label.
ColumnsByLabel = dict[str, dict[str, list[int]]]


class RowReader:
    """Reads the given fields from one document. Rejects and missing content are recorded on `page`."""

    def __init__(self, site: Site, readers: dict[str, CellReader], document: Document, page: Page) -> None:
        self.site, self.readers, self.document, self.page = site, readers, document, page
        self._base = base_of(document)
        self._key = [name for name in site.key if name in readers]
        self._described_fields: set[str] = set()

    def rows(self, *, repeated: bool, lenient: bool = False) -> Iterator[tuple[Any, Row]]:
        """Yield each row with its node. With `lenient`, a page that has no data is not an error."""
        site, root = self.site, self.document.root
        repeated = repeated and bool(site.table or site.rows)
        page_readers = {name: reader for name, reader in self.readers.items() if repeated and reader.field.on == "page"}
        row_readers = {
            name: reader
            for name, reader in self.readers.items()
            if name not in page_readers and reader.field.has_source
        }
        page_cells: Row = {}
        page_rejects: list[Reject] = []
        page_matches = self._select(root, page_readers)
        found = list(self._matches(row_readers, repeated, lenient))
        add_context(site, self.document, self.readers, [page_matches, *(matches for _, matches in found)])
        self._read_cells(page_matches, root, page_cells, page_rejects)
        count = 0
        for node, matches in found:
            if row_readers and not any(matches.values()):
                continue
            if lenient and self._key and not any(matches.get(name, True) for name in self._key):
                continue
            if repeated and row_readers and all(raw == "" for raw_values in matches.values() for raw in raw_values):
                continue
            row = dict(page_cells)
            count += 1
            if self._read_cells(matches, node, row, self.page.rejects) and self._has_key(row, matches):
                yield node, row
            else:
                self.page.keyless += 1
        if count:
            self.page.rejects += [reject._replace(cells=count) for reject in page_rejects]

    def _matches(self, readers: dict[str, CellReader], repeated: bool, lenient: bool) -> Iterator[tuple[Any, Matches]]:
        site, document = self.site, self.document
        if repeated and site.table:
            yield from self._table_matches(site.table, readers, lenient)
            return
        nodes = document.select(document.root, site.rows) if repeated and site.rows else [document.root]
        if not (repeated and site.rows) and document.kind == "html":
            self._note_places(readers)
        matched = False
        for node in nodes:
            matches = self._select(node, readers)
            matched = matched or any(matches.values())
            yield node, matches
        if lenient or matched:
            return
        if nodes and nodes != [None]:
            self.page.lacks = f"no field's selector matches; {document.describe(nodes[0], 'fields')}"
        elif not document.has_empty_list(site.rows or "@"):
            self.page.lacks = f'rows: nothing matches "{site.rows}"; {document.describe(document.root, "rows")}'

    def _note_places(self, readers: dict[str, CellReader]) -> None:
        for name, reader in readers.items():
            if name in self.page.layout and reader.field.select:
                selector = _ENDING_ON_TEXT.sub("", reader.field.select)
                with suppress(PageError):
                    found = filter(is_element, self.document.select(self.document.root, selector))
                    self.page.layout[name][1] = next(map(place_of, found), "")

    def _note_headers(self, table: HtmlTable, readers: dict[str, CellReader], columns: dict[str, list[int]]) -> None:
        """Without a header, only the number of columns can show that another one has moved into a field's place."""
        for name, indexes in columns.items():
            if table.rows and indexes and readers[name].field.column and not self.page.layout[name][1]:
                header = table.headers[indexes[0]] if any(table.headers) else f"none, of {len(table.headers)} columns"
                self.page.layout[name][1] = shorten(header, 200)

    def _select(self, node: Any, readers: dict[str, CellReader]) -> Matches:
        select = self.document.select
        return {
            name: [reader.raw(match) for match in select(node, reader.field.select or ".", with_origin=True)]
            for name, reader in readers.items()
        }

    def _table_matches(
        self, selector: str, readers: dict[str, CellReader], lenient: bool
    ) -> Iterator[tuple[Any, Matches]]:
        document = self.document
        if document.kind == "json":
            raise PageError("the page is JSON, which has no table; use rows")
        found = [match for match in document.select(document.root, selector) if is_element(match)]
        elements = [table for match in found for table in _outermost_tables(match)]
        if not elements and not lenient:
            self.page.lacks = f'table: no table matches "{selector}"; {document.describe(document.root, "table")}'
        fields = [reader.field for reader in readers.values()]
        wanted: list[str | re.Pattern[str]] = [field.column for field in fields if isinstance(field.column, str)]
        wanted += [re.compile(field.columns) for field in fields if field.columns]
        errors, found_table = [], False
        for element in dict.fromkeys(elements):
            table = read_table(element, wanted)
            columns, by_label, column_error = _find_field_columns(table, readers, selector)
            if column_error and table.rows and (lenient or len(elements) > 1) and not any(columns.values()):
                errors.append(column_error)  # The table has none of the columns, so it is probably unrelated.
            elif column_error and table.rows:
                raise PageError(column_error)
            else:
                found_table = found_table or not column_error
                self._note_headers(table, readers, columns)
                yield from self._table_rows(table, readers, columns, by_label)
        if errors and not found_table and not lenient:
            raise PageError(errors[0])

    def _table_rows(
        self, table: HtmlTable, readers: dict[str, CellReader], columns: dict[str, list[int]], by_label: ColumnsByLabel
    ) -> Iterator[tuple[Any, Matches]]:
        by_selector = {name: reader for name, reader in readers.items() if name not in columns}
        single_column = {name: indexes for name, indexes in columns.items() if readers[name].field.columns is None}
        for row in table.rows:
            matches = {
                name: self._cell_matches(row.cells, indexes, readers[name]) for name, indexes in single_column.items()
            }
            if by_selector:
                matches |= self._select(row.element, by_selector)
            if not by_label:
                yield row.element, matches
            for label, fields in by_label.items():
                cells = {
                    name: self._cell_matches(row.cells, indexes, readers[name]) for name, indexes in fields.items()
                }
                yield row.element, {**matches, **cells, self.site.column_label or "": [label]}

    def _cell_matches(self, cells: Sequence[Any], indexes: list[int], reader: CellReader) -> list[Any]:
        selector = reader.field.select
        if selector is None:
            return ["" if cells[index] is None else reader.raw(cells[index]) for index in indexes]
        present = [cells[index] for index in indexes if cells[index] is not None]
        return [
            reader.raw(match) for cell in present for match in self.document.select(cell, selector, with_origin=True)
        ]

    def _read_cells(self, matches: Matches, node: Any, row: Row, rejects: list[Reject]) -> bool:
        """Add the cells to the row. Return False if a key field was rejected."""
        key_is_valid = True
        for name, raw_values in matches.items():
            reader = self.readers[name]
            try:
                row[name] = reader.read(raw_values, self._base)
            except UnclearValueError as error:
                reason = str(error)
                if not raw_values and name not in self._described_fields:
                    self._described_fields.add(name)
                    reason += f"; {self.document.describe(node, 'fields')}"
                rejects.append(
                    Reject(name, shorten(" | ".join(map(str, raw_values)), 500) if raw_values else None, reason)
                )
                key_is_valid = key_is_valid and name not in self._key
        return key_is_valid

    def _has_key(self, row: Row, matches: Matches) -> bool:
        for name in self._key:
            if name not in row:
                return False
            if row[name][0] is None:
                raw = shorten(" | ".join(str(raw) for raw_values in matches.values() for raw in raw_values), 500)
                self.page.rejects.append(Reject(name, raw, "the key is empty, so the whole row is left out"))
                return False
        return True


def _outermost_tables(element: Any) -> list[Any]:
    """Return the element if it is a table, or else the outermost tables inside it, as for a wrapping `div`."""
    if element.tag == "table":
        return [element]
    depth = int(element.xpath("count(ancestor::table)"))
    return list(element.xpath(".//table[count(ancestor::table) = $depth]", depth=depth))


def _matching_columns(table: HtmlTable, pattern: str) -> dict[str, list[int]]:
    labels: dict[str, list[int]] = {}
    for index, header in enumerate(table.headers):
        if header and (match := re.search(pattern, header)):
            labels.setdefault((match[1] if match.re.groups else match[0]) or "", []).append(index)
    return labels


def _find_field_columns(
    table: HtmlTable, readers: dict[str, CellReader], selector: str
) -> tuple[dict[str, list[int]], ColumnsByLabel, str | None]:
    """Return the columns of each field, the columns by label, and a message for the first bad column, if any."""
    columns: dict[str, list[int]] = {}
    pattern_fields = [name for name, reader in readers.items() if reader.field.columns]
    by_label: ColumnsByLabel = {}
    errors = []
    for name, reader in readers.items():
        column, pattern = reader.field.column, reader.field.columns
        if pattern:
            columns[name] = []
            for label, indexes in _matching_columns(table, pattern).items():
                by_label.setdefault(label, {other: [] for other in pattern_fields})[name] = table.distinct(indexes)
                columns[name] += indexes
            error = f"columns: no header matches '{pattern}'"
        elif isinstance(column, int):
            width = len(table.rows[0].cells) if table.rows else 0
            columns[name] = [column - 1] if column <= width else []
            error = f"column: no column {column}"
        elif column is not None:
            columns[name], error = table.find(column), f'column: no column "{column}"'
        else:
            continue
        if isinstance(column, str) and len(columns[name]) > 1:
            errors.append(f'fields.{name}.column: "{column}" names {len(columns[name])} columns')
        elif not columns[name] and not reader.field.optional:
            errors.append(f"fields.{name}.{error}")
    column_error = f"{errors[0]} in table {selector}; it has {quoted(table.headers)}" if errors else None
    return columns, by_label, column_error
