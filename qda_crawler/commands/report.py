import argparse
from pathlib import Path

from scrapy.spiderloader import get_spider_loader

from qda_crawler.console.command import QdaCommand
from qda_crawler.errors import InputError
from qda_crawler.wording import plural, printable


class Command(QdaCommand):
    arity = (0, 1)

    def syntax(self) -> str:
        return "[SITE] [-o FILE.html]"

    def short_desc(self) -> str:
        return "Write one self-contained page with charts, of one site or all"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument(
            "-o",
            "--output",
            metavar="FILE.html",
            default="report.html",
            help="the file to write or replace (report.html)",
        )

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        from qda_crawler.analysis.files import atomic_write
        from qda_crawler.analysis.report.page import write_page
        from qda_crawler.analysis.report.site import read_site

        path = Path(opts.output).expanduser()
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError("-o: name a file that ends in .html")
        databases = self._one_site(args[0]) if args else self._all_sites()
        with atomic_write(path, self.database(args[0] if args else None)) as temporary:
            write_page([read_site(database, name) for name, database in databases.items()], temporary)
        print(printable(f"a report on {args[0] if args else plural(len(databases), 'site')} written to {path}"))

    def _one_site(self, name: str) -> dict[str, Path]:
        from qda_crawler.store.database import reading
        from qda_crawler.store.sites import find_site

        with reading(database := self.database(name)) as db:
            return {find_site(db, name).name: database}

    def _all_sites(self) -> dict[str, Path]:
        """Return the database of each site that has a site file or is in the shared database.

        A site file may name a database of its own.
        """
        from qda_crawler.store.database import reading
        from qda_crawler.store.sites import all_sites

        databases = {name: self.database(name) for name in get_spider_loader(self.settings).list()}
        shared = self.database(None)
        if shared.exists() or not any(database.exists() for database in databases.values()):
            # If there is no database at all, `reading` raises an error that says what to do.
            with reading(shared) as db:
                databases = dict.fromkeys(all_sites(db), shared) | databases
        return dict(sorted(databases.items()))
