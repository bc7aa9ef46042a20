import argparse
from pathlib import Path

from qda_crawler.console.command import QdaCommand, print_error
from qda_crawler.errors import InputError
from qda_crawler.wording import plural, printable, quoted

_EXTENSIONS = ".csv, .jsonl, .xlsx, .parquet or .warc.gz"


class Command(QdaCommand):
    arity = (1, 1)

    def syntax(self) -> str:
        return "SITE -o FILE [--history] [--units]"

    def short_desc(self) -> str:
        return "Write a site's rows or history as CSV, JSON Lines, xlsx or Parquet, or its kept pages as WARC"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("-o", "--output", metavar="FILE", help=f"the file to write or replace: {_EXTENSIONS}")
        parser.add_argument("--history", action="store_true", help="every version of every number, one a row")
        parser.add_argument("--units", action="store_true", help="add a column with the unit beside each metric")

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        from qda_crawler.analysis.export.tables import current_rows, history, mixed_units
        from qda_crawler.analysis.export.writers import FORMATS
        from qda_crawler.analysis.extras import require
        from qda_crawler.analysis.files import atomic_write
        from qda_crawler.store.database import reading
        from qda_crawler.store.sites import find_site

        path, database = Path(opts.output or "").expanduser(), self.database(args[0])
        if path.name.lower().endswith(".warc.gz"):
            if opts.history or opts.units:
                raise InputError("--history and --units are for tables; a WARC file has all kept pages")
            _export_pages(database, args[0], path)
            return
        if (extension := path.suffix.lower()) not in FORMATS:
            raise InputError(f"-o: name a file that ends in {_EXTENSIONS}")
        write, extra = FORMATS[extension]
        if extra:
            require(extra, f"a {extension} file")
        with reading(database) as db:
            site = find_site(db, args[0])
            with atomic_write(path, database) as temporary:
                result = write(
                    history(db, site) if opts.history else current_rows(db, site, units=opts.units), temporary
                )
            if not opts.history and not opts.units and (mixed := mixed_units(db, site)):
                result.notes.append(f"the values of {quoted(mixed)} come in several units; --units adds them")
        print(printable(f"{site.name}: {plural(result.rows, 'row')} written to {path}"))
        for note in result.notes:
            print_error(f"{path}: {note}")


def _export_pages(database: Path, name: str, path: Path) -> None:
    from qda_crawler.analysis.export.warc import write_warc
    from qda_crawler.analysis.files import atomic_write
    from qda_crawler.store.database import reading
    from qda_crawler.store.sites import find_site

    with reading(database) as db:
        site = find_site(db, name)
        with atomic_write(path, database) as temporary:
            count = write_warc(db, site, temporary, path.name)
    print(printable(f"{site.name}: {plural(count, 'kept page')} written to {path}"))
    if not count:
        print_error(f"{path}: no page of {site.name} is kept; see `keep` in its site file")
