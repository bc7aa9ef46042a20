"""The rows of a document: one for each table row, for each match of `rows`, or for the whole page."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from qda_crawler.errors import PageError, UnclearValueError
from qda_crawler.extract.fields import CellReader
from qda_crawler.extract.links import base_of
from qda_crawler.extract.select import Document, is_element
from qda_crawler.extract.tables import Table, read_table
from qda_crawler.items import Page, Reject, Row
from qda_crawler.sitefile.schema import Site
from qda_crawler.wording import quoted, shorten

#: Field name to the raw texts that it matched.
Matches = dict[str, list[Any]]
#: For `columns`: each header's label to the columns that each field has under it.
Labelled = dict[str, dict[str, list[int]]]


class RowReader:
    """Reads the given fields of one document. Rejects, and what the page lacks, are noted on `page`."""

    def __init__(self, site: Site, readers: dict[str, CellReader], document: Document, page: Page) -> None:
        self.site, self.readers, self.document, self.page = site, readers, document, page
        self._base = base_of(document)
        self._key = [name for name in site.key if name in readers]
        self._described: set[str] = set()

    def rows(self, *, repeated: bool, lenient: bool = False) -> Iterator[tuple[Any, Row]]:
        """Each row with its node. `lenient` is for pages that need not hold data at all."""
        site, root = self.site, self.document.root
        repeated = repeated and bool(site.table or site.rows)
        outside = {name: reader for name, reader in self.readers.items() if repeated and reader.field.on == "page"}
        inside = {
            name: reader for name, reader in self.readers.items() if name not in outside and reader.field.has_source
        }
        shared: Row = {}
        shared_rejects: list[Reject] = []
        self._read(self._select(root, outside), root, shared, shared_rejects)
        count = 0
        for node, matches in self._matches(inside, repeated, lenient):
            if inside and not any(matches.values()):
                continue
            if lenient and self._key and not any(matches.get(name, True) for name in self._key):
                continue
            if repeated and inside and all(raw == "" for raws in matches.values() for raw in raws):
                continue
            row = dict(shared)
            count += 1
            if self._read(matches, node, row, self.page.rejects) and self._has_key(row, matches):
                yield node, row
            else:
                self.page.keyless += 1
        if count:
            self.page.rejects += [reject._replace(cells=count) for reject in shared_rejects]

    def _matches(self, readers: dict[str, CellReader], repeated: bool, lenient: bool) -> Iterator[tuple[Any, Matches]]:
        site, document = self.site, self.document
        if repeated and site.table:
            yield from self._tables(site.table, readers, lenient)
            return
        nodes = document.select(document.root, site.rows) if repeated and site.rows else [document.root]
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

    def _select(self, node: Any, readers: dict[str, CellReader]) -> Matches:
        select = self.document.select
        return {
            name: [reader.raw(match) for match in select(node, reader.field.select or ".")]
            for name, reader in readers.items()
        }

    def _tables(self, selector: str, readers: dict[str, CellReader], lenient: bool) -> Iterator[tuple[Any, Matches]]:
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
        errors, suited = [], False
        for element in dict.fromkeys(elements):
            table = read_table(element, wanted)
            columns, labelled, missing = _columns(table, readers, selector)
            if missing and table.rows and (lenient or len(elements) > 1) and not any(columns.values()):
                errors.append(missing)  # Another table altogether.
            elif missing and table.rows:
                raise PageError(missing)
            else:
                suited = suited or not missing
                yield from self._table_rows(table, readers, columns, labelled)
        if errors and not suited and not lenient:
            raise PageError(errors[0])

    def _table_rows(
        self, table: Table, readers: dict[str, CellReader], columns: dict[str, list[int]], labelled: Labelled
    ) -> Iterator[tuple[Any, Matches]]:
        by_selector = {name: reader for name, reader in readers.items() if name not in columns}
        fixed = {name: indexes for name, indexes in columns.items() if readers[name].field.columns is None}
        for row in table.rows:
            matches = {name: self._cells(row.cells, indexes, readers[name]) for name, indexes in fixed.items()}
            if by_selector:
                matches |= self._select(row.element, by_selector)
            if not labelled:
                yield row.element, matches
            for label, spread in labelled.items():
                cells = {name: self._cells(row.cells, indexes, readers[name]) for name, indexes in spread.items()}
                yield row.element, {**matches, **cells, self.site.column_label or "": [label]}

    def _cells(self, cells: Sequence[Any], indexes: list[int], reader: CellReader) -> list[Any]:
        inner = reader.field.select
        if inner is None:
            return ["" if cells[index] is None else reader.raw(cells[index]) for index in indexes]
        present = [cells[index] for index in indexes if cells[index] is not None]
        return [reader.raw(match) for cell in present for match in self.document.select(cell, inner)]

    def _read(self, matches: Matches, node: Any, row: Row, rejects: list[Reject]) -> bool:
        """Add the cells to the row. False where a key field was a reject."""
        keyed = True
        for name, raws in matches.items():
            reader = self.readers[name]
            try:
                row[name] = reader.read(raws, self._base)
            except UnclearValueError as error:
                reason = str(error)
                if not raws and name not in self._described:
                    self._described.add(name)
                    reason += f"; {self.document.describe(node, 'fields')}"
                rejects.append(Reject(name, shorten(" | ".join(map(str, raws)), 500) if raws else None, reason))
                keyed = keyed and name not in self._key
        return keyed

    def _has_key(self, row: Row, matches: Matches) -> bool:
        for name in self._key:
            if name not in row:
                return False
            if row[name][0] is None:
                raw = shorten(" | ".join(str(raw) for raws in matches.values() for raw in raws), 500)
                self.page.rejects.append(Reject(name, raw, "the key is empty, so the whole row is left out"))
                return False
        return True


def _outermost_tables(element: Any) -> list[Any]:
    """The element itself, or the tables in a wrapper such as a `div`."""
    if element.tag == "table":
        return [element]
    depth = int(element.xpath("count(ancestor::table)"))
    return list(element.xpath(".//table[count(ancestor::table) = $depth]", depth=depth))


def _labels(table: Table, pattern: str) -> dict[str, list[int]]:
    labels: dict[str, list[int]] = {}
    for index, header in enumerate(table.headers):
        if header and (match := re.search(pattern, header)):
            labels.setdefault((match[1] if match.re.groups else match[0]) or "", []).append(index)
    return labels


def _columns(
    table: Table, readers: dict[str, CellReader], selector: str
) -> tuple[dict[str, list[int]], Labelled, str | None]:
    """Each field's columns, and the message about the first that cannot be found."""
    columns: dict[str, list[int]] = {}
    spread = [name for name, reader in readers.items() if reader.field.columns]
    labelled: Labelled = {}
    faults = []
    for name, reader in readers.items():
        column, pattern = reader.field.column, reader.field.columns
        if pattern:
            columns[name] = []
            for label, indexes in _labels(table, pattern).items():
                labelled.setdefault(label, {other: [] for other in spread})[name] = table.distinct(indexes)
                columns[name] += indexes
            fault = f"columns: no header matches '{pattern}'"
        elif isinstance(column, int):
            width = len(table.rows[0].cells) if table.rows else 0
            columns[name], fault = [column - 1] * (column <= width), f"column: no column {column}"
        elif column is not None:
            columns[name], fault = table.find(column), f'column: no column "{column}"'
        else:
            continue
        if isinstance(column, str) and len(columns[name]) > 1:
            faults.append(f'fields.{name}.column: "{column}" names {len(columns[name])} columns')
        elif not columns[name] and not reader.field.optional:
            faults.append(f"fields.{name}.{fault}")
    missing = f"{faults[0]} in table {selector}; it has {quoted(table.headers)}" if faults else None
    return columns, labelled, missing
