"""Reads the rows of a document: one for each table row, one for each match of `rows`, or one for the whole page."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from typing import Any

from qda_crawler.errors import PageError, UnclearValueError
from qda_crawler.extract.columns import FieldColumns, Table, TableSource, find_field_columns, reject_row, wanted_columns
from qda_crawler.extract.context import add_context
from qda_crawler.extract.fields import CellReader
from qda_crawler.extract.layout import place_of
from qda_crawler.extract.links import base_of
from qda_crawler.extract.scripts import ScriptCode
from qda_crawler.extract.select import Document, is_element
from qda_crawler.extract.tables import HtmlTable, read_table, selected_tables
from qda_crawler.extract.text import visible_text
from qda_crawler.items import Page, Reject
from qda_crawler.packed_list import PackedList, in_blocks
from qda_crawler.rows import Row
from qda_crawler.sitefile.schema import Site
from qda_crawler.wording import shorten

_ENDING_ON_TEXT = re.compile(r"(::text|::attr\(.*\)|/text\(\)|/@[\w-]+)$")
#: A value is read in the context of this many rows of its column, so that memory does not grow with a huge table.
_CONTEXT_ROWS = 20_000
#: The last rows of each block are also the first of the next, so that every row is seen with its neighbours.
_OVERLAP = 1000
#: A table is read column by column, in blocks of about this many cells.
_CELLS_IN_A_BLOCK = 20_000
_BLANK = ((), ("",), (None,))
#: Maps a field name to the raw texts that the field matched.
Matches = dict[str, tuple[Any, ...]]
#: The node of a row, and what each field matched in it.
Found = tuple[Any, Matches]


class RowReader:
    """Reads the given fields from one document. Rejects and missing content are recorded on `page`."""

    def __init__(self, site: Site, readers: dict[str, CellReader], document: Document, page: Page) -> None:
        self.site, self.readers, self.document, self.page = site, readers, document, page
        self._base = base_of(document)
        self._key = [name for name in site.key if name in readers]
        self._described_fields: set[str] = set()

    def rows(self, *, repeated: bool, lenient: bool = False) -> Iterator[tuple[Any, Row]]:
        """Yield each row with its node. With `lenient`, a page that has no data is not an error."""
        site = self.site
        repeated = repeated and bool(site.table or site.rows)
        page_readers = {
            name: reader
            for name, reader in self.readers.items()
            if reader.field.on == "page" and (repeated or site.inside)
        }
        readers = {
            name: reader
            for name, reader in self.readers.items()
            if name not in page_readers and reader.field.has_source
        }
        page_matches: Matches = {}
        for name, reader in page_readers.items():
            level = self.document.level_for([reader.field.select or "."])
            page_matches[name] = _field_matches(level, level.root, reader)
        if repeated and site.table:
            found = self._table_matches(self._html_tables(site.table, readers, lenient), readers, lenient)
        else:
            found = self._list_matches(site.row_levels if repeated else [], readers, lenient)
        return self._typed_rows(page_matches, found, lenient)

    def file_rows(self, tables: list[TableSource], *, lenient: bool) -> Iterator[tuple[Any, Row]]:
        readers = {name: reader for name, reader in self.readers.items() if reader.field.by_column}
        return self._typed_rows({}, self._table_matches(tables, readers, lenient), lenient)

    def _typed_rows(self, page_matches: Matches, found: Iterator[Found], lenient: bool) -> Iterator[tuple[Any, Row]]:
        if lenient and self._key:
            found = (one for one in found if any(one[1].get(name, True) for name in self._key))
        page_cells: Row = {}
        page_rejects: PackedList[Reject] = PackedList()
        count, block = 0, list(islice(found, _CONTEXT_ROWS))
        while block:
            add_context(self.site, self.document, self.readers, [page_matches, *(matches for _, matches in block)])
            if not count:
                self._read_cells(page_matches, self.document.root, page_cells, page_rejects)
            ready = len(block) if len(block) < _CONTEXT_ROWS else -_OVERLAP
            for node, matches in block[:ready]:
                row = dict(page_cells)
                count += 1
                if self._read_cells(matches, node, row, self.page.rejects) and self._has_key(row, matches):
                    yield node, row
                else:
                    self.page.keyless += 1
            block = [*block[ready:], *islice(found, _CONTEXT_ROWS - _OVERLAP)]
        self.page.rejects.extend(reject._replace(cells=count) for reject in page_rejects)

    def _list_matches(self, levels: list[str], readers: dict[str, CellReader], lenient: bool) -> Iterator[Found]:
        document = self.document
        if not levels and document.kind == "html":
            self._note_places(readers)
        # A path holds the root, and then a node for each level down to the row.
        paths: list[tuple[Any, ...]] = [(document.root,)]
        for selector in levels:
            parents = [path for path in paths if path[-1] is not None or len(path) == 1]
            paths = [(*path, node) for path in parents for node in document.select(path[-1], selector)]
            paths = [path for path in paths if path[-1] is not None or len(levels) == 1]
            if not paths:
                if not (lenient or any(document.has_empty_list(path[-1], selector) for path in parents)):
                    description = document.describe(parents[0][-1], "rows")
                    self.page.lacks = f'rows: nothing matches "{selector}"; {description}'
                return
        found = [(path[-1], self._select(path, readers)) for path in self._without_code(paths, readers)]
        if levels or not readers:
            yield from self._filled(found, readers)
        elif any(found[0][1].values()):
            yield found[0]
        if lenient or not readers or not found or any(any(matches.values()) for _, matches in found):
            return
        self.page.lacks = f"no field's selector matches; {document.describe(found[0][0], 'fields')}"

    def _without_code(self, paths: list[tuple[Any, ...]], readers: dict[str, CellReader]) -> Iterator[tuple[Any, ...]]:
        """Reject each row of a script's list that is a spread, a call or a variable, unless a regex reads it."""
        has_regex = any(reader.field.regex for reader in readers.values())
        for path in paths:
            if isinstance(path[-1], ScriptCode) and len(path) > 1 and readers and not has_regex:
                reason = "the row is a variable or other code of a script, which is never run; use browser.read"
                reject_row(self.page, next(iter(readers)), [path[-1]], reason)
            else:
                yield path

    def _filled(self, found: Iterable[Found], readers: dict[str, CellReader]) -> Iterator[Found]:
        """Leave out the empty rows of one table or list, and give each blank of a `fill` field the value above it."""
        names = [name for name, reader in readers.items() if reader.field.fill]
        above: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        for node, matches in found:
            if readers and _is_empty(matches):
                continue
            for name in names:
                column = (name, *matches.get(self.site.column_label or "", ()))
                if matches.get(name, ()) not in _BLANK:
                    above[column] = matches[name]
                matches[name] = above.get(column) or matches.get(name, ())
            yield node, matches

    def _note_places(self, readers: dict[str, CellReader]) -> None:
        for name, reader in readers.items():
            if name in self.page.layout and reader.field.select:
                selector = _ENDING_ON_TEXT.sub("", reader.field.select)
                with suppress(PageError):
                    found = filter(is_element, self.document.select(self.document.root, selector))
                    self.page.layout[name][1] = next(map(place_of, found), "")

    def _note_headers(self, table: Table, columns: FieldColumns) -> None:
        """Without a header, only the number of columns can show that another one has moved into a field's place."""
        for name, indexes in columns.by_field.items():
            column = self.readers[name].field.column
            if indexes and column and not self.page.layout[name][1]:
                header = table.headers[indexes[0]] if any(table.headers) else f"none, of {len(table.headers)} columns"
                # A change from one of the listed headers to another is expected.
                self.page.layout[name][1] = shorten(column[0] if isinstance(column, list) else header, 200)

    def _select(self, path: Sequence[Any], readers: dict[str, CellReader]) -> Matches:
        return {
            name: _field_matches(self.document, path[-1 - reader.field.levels_up], reader)
            for name, reader in readers.items()
        }

    def _html_tables(self, selector: str, readers: dict[str, CellReader], lenient: bool) -> list[TableSource]:
        document = self.document
        if document.kind == "json":
            raise PageError("the page is JSON, which has no table; use rows, or inside for HTML in one of its texts")
        elements = selected_tables(document.select(document.root, selector))
        if not elements and not lenient:
            self.page.lacks = f'table: no table matches "{selector}"; {document.describe(document.root, "table")}'
        wanted = wanted_columns(reader.field for reader in readers.values())
        return [
            TableSource(table, f"table {selector}", self._whole_rows(table, selector, readers))
            for table in (read_table(element, wanted, rows) for element, rows in elements.items())
        ]

    def _whole_rows(
        self, table: HtmlTable, selector: str, readers: dict[str, CellReader]
    ) -> Iterator[tuple[Any, Sequence[Any]]]:
        """Yield the rows, and reject those that have lost a cell. A field with only a selector needs no column."""
        by_column = [name for name, reader in readers.items() if reader.field.by_column]
        short_rows: set[int] = set()
        if by_column and table.has_short_rows:
            columns = find_field_columns(table, {name: readers[name].field for name in by_column}, selector)
            short_rows = table.short_rows(columns.count)
        for index, row in enumerate(table.rows):
            if index in short_rows:
                reason = (
                    f"a row of table {selector} has fewer cells than the others, so the whole row is left out; "
                    "let table select only the other rows, or if its cells are in place, use rows and selectors"
                )
                reject_row(self.page, by_column[0], map(visible_text, row.own_cells), reason)
            else:
                yield row.element, row.cells

    def _table_matches(
        self, sources: list[TableSource], readers: dict[str, CellReader], lenient: bool
    ) -> Iterator[Found]:
        fields = {name: reader.field for name, reader in readers.items()}
        errors, found_table = [], False
        for source in sources:
            columns, first = find_field_columns(source.table, fields, source.place), next(source.rows, None)
            if not columns.error:
                found_table = True
            elif first and (lenient or len(sources) > 1) and not any(columns.by_field.values()):
                errors.append(columns.error)  # The table has none of the columns, so it is probably unrelated.
            elif first:
                raise PageError(columns.error)
            elif self.site.file and not lenient:  # A notice in plain text is a file with no rows.
                self.page.lacks = columns.error
            if first and not columns.error:
                self._note_headers(source.table, columns)
                found = self._filled(self._table_rows(chain([first], source.rows), readers, columns), readers)
                yield from ((node, matches | source.shared) for node, matches in found) if source.shared else found
        if found_table:
            self.page.lacks = None
        elif errors and not lenient:
            raise PageError(errors[0])

    def _table_rows(
        self, rows: Iterable[tuple[Any, Sequence[Any]]], readers: dict[str, CellReader], columns: FieldColumns
    ) -> Iterator[Found]:
        by_selector = {name: reader for name, reader in readers.items() if name not in columns.by_field}
        single = {name: indexes for name, indexes in columns.by_field.items() if not readers[name].field.columns}
        for block in in_blocks(rows, 1 + _CELLS_IN_A_BLOCK // (1 + sum(map(len, columns.by_field.values())))):
            nodes, cells = zip(*block, strict=True)
            found = self._row_matches(cells, single)
            for node, matches in zip(nodes, found, strict=True) if by_selector else ():
                matches |= self._select([node], by_selector)
            if not columns.by_label:
                yield from zip(nodes, found, strict=True)
            labelled = [(label, self._row_matches(cells, fields)) for label, fields in columns.by_label.items()]
            for number, node in enumerate(nodes if labelled else ()):
                for label, own in labelled:
                    yield node, {**found[number], **own[number], self.site.column_label or "": (label,)}

    def _row_matches(self, rows: Sequence[Sequence[Any]], columns: dict[str, list[int]]) -> list[Matches]:
        """Return what the fields match in each row, given the columns of each field."""
        found = [self._column_matches(rows, indexes, self.readers[name]) for name, indexes in columns.items()]
        by_row = zip(*found, strict=True) if found else repeat((), len(rows))
        return [*map(dict, map(zip, repeat(columns), by_row))]

    def _column_matches(
        self, rows: Sequence[Sequence[Any]], indexes: list[int], reader: CellReader
    ) -> Iterable[tuple[Any, ...]]:
        if not indexes:
            return repeat((), len(rows))
        if reader.field.select is None:
            texts = (["" if row[index] is None else reader.raw(row[index]) for row in rows] for index in indexes)
            return zip(*texts, strict=True)
        present = ([row[index] for index in indexes if row[index] is not None] for row in rows)
        return (sum((_field_matches(self.document, cell, reader) for cell in cells), ()) for cells in present)

    def _read_cells(self, matches: Matches, node: Any, row: Row, rejects: PackedList[Reject]) -> bool:
        """Add the cells to the row. Return False if a key field was rejected."""
        key_is_valid = True
        for name, raw_values in matches.items():
            try:
                row[name] = self.readers[name].read(raw_values, self._base)
            except UnclearValueError as error:
                reason = str(error)
                if not raw_values and node is not None and name not in self._described_fields:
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


def _is_empty(matches: Matches) -> bool:
    for raw_values in matches.values():  # noqa: SIM110 (A loop is several times as fast, and this runs for each row.)
        if raw_values.count("") < len(raw_values):
            return False
    return True


def _field_matches(document: Document, node: Any, reader: CellReader) -> tuple[Any, ...]:
    return tuple(map(reader.raw, document.select(node, reader.field.select or ".", with_origin=True)))
