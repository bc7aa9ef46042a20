"""Opens the tables of a downloaded file for `RowReader`."""

from collections.abc import Iterator, Mapping
from itertools import chain, repeat
from typing import Any

from scrapy.http import Response

from qda_crawler.errors import PageError
from qda_crawler.extract.columns import TableSource, find_field_columns, reject_row, wanted_columns
from qda_crawler.extract.decoding import content_type_of
from qda_crawler.extract.fields import CellReader
from qda_crawler.extract.files.cells import FileCell, FileGrid, FileRow, cell_text
from qda_crawler.extract.files.reading import read_file
from qda_crawler.extract.files.tables import FileTable
from qda_crawler.items import Page
from qda_crawler.sitefile.cell_ranges import parse_cell
from qda_crawler.sitefile.schema import Field, Site


def file_tables(
    response: Response, site: Site, readers: Mapping[str, CellReader], page: Page, max_size: int, max_rows: int | None
) -> list[TableSource]:
    """A faulty row is recorded on `page` as it is met."""
    assert site.file
    content_type = content_type_of(response)
    grids = read_file(
        response.body,
        site.file,
        encoding=site.encoding,
        content_type=content_type,
        max_size=max_size,
        max_rows=max_rows,
    )
    fields = {name: reader.field for name, reader in readers.items()}
    wanted = wanted_columns(fields.values())
    sources = []
    for grid in grids:
        table = FileTable(grid, wanted, site.file.range)
        cells = {name: one.raw(_cell(grid, one.field.cell)) for name, one in readers.items() if one.field.cell}
        rows = _whole_rows(table, fields, page) if len(cells) < len(readers) else iter([(None, ())])
        sources.append(TableSource(table, grid.place, rows, cells))
    return sources


def _cell(grid: FileGrid, name: str) -> FileCell:
    return (grid.sheet or grid.member or "") if name == "sheet" else grid.cell(*parse_cell(name))


def _whole_rows(table: FileTable, fields: Mapping[str, Field], page: Page) -> Iterator[tuple[Any, FileRow]]:
    """A file's rows have no elements."""
    return zip(repeat(None), chain.from_iterable(_sound_rows(table, fields, page)))


def _sound_rows(table: FileTable, fields: Mapping[str, Field], page: Page) -> Iterator[list[FileRow]]:
    columns = find_field_columns(table, fields, table.grid.place)
    for rows, fault in table.rows(columns.count):
        if fault:
            reject_row(page, next(iter(fields)), map(cell_text, rows[0]), fault)
        else:
            yield rows
    if table.fault:
        raise PageError(table.fault)
