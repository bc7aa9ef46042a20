"""Exports a site to a file, in the format that the file's ending names."""

from pathlib import Path

from qda_crawler.analysis.export.writers import FORMATS, ExportResult
from qda_crawler.analysis.files import atomic_write
from qda_crawler.errors import InputError
from qda_crawler.extras import require
from qda_crawler.store.database import reading
from qda_crawler.store.export_tables import history, site_rows
from qda_crawler.store.selection import RowQuery, RowSelection
from qda_crawler.store.sites import find_site
from qda_crawler.wording import quoted


def export(
    database: Path, name: str, path: Path, *, with_history: bool, units: bool, as_of: str | None
) -> ExportResult:
    if path.name.lower().endswith(".warc.gz"):
        if with_history or units or as_of:
            raise InputError("--history, --units and --as-of are for tables; a WARC file has all kept pages")
        return _export_pages(database, name, path)
    if (extension := path.suffix.lower()) not in FORMATS:
        raise InputError(f"{path}: name a file that ends in .csv, .jsonl, .xlsx, .parquet or .warc.gz")
    if with_history and as_of:
        raise InputError("--as-of gives the rows at one time, and --history all versions; choose one")
    write, extra = FORMATS[extension]
    if extra:
        require(extra, f"a {extension} file")
    with reading(database) as db:
        site = find_site(db, name)
        selection = RowSelection(db, site, RowQuery(as_of))
        table = history(db, site) if with_history else site_rows(selection, units=units)
        with atomic_write(path, database) as temporary:
            result = write(table, temporary)
        if not with_history and not units and (mixed := selection.mixed_units()):
            result.notes.append(f"the values of {quoted(mixed)} come in several units; --units adds them")
    return result


def _export_pages(database: Path, name: str, path: Path) -> ExportResult:
    from qda_crawler.analysis.export.warc import write_warc

    with reading(database) as db:
        site = find_site(db, name)
        with atomic_write(path, database) as temporary:
            count = write_warc(db, site, temporary, path.name)
    return ExportResult(
        count, [] if count else [f"no page of {name} is kept; see `keep` in its site file"], "kept page"
    )
