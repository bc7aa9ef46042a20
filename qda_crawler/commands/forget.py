import argparse

from qda_crawler.console.command import QdaCommand
from qda_crawler.wording import plural, printable


class Command(QdaCommand):
    arity = (1, 2)

    def syntax(self) -> str:
        return "SITE [PATTERN]"

    def short_desc(self) -> str:
        return "Make a site's pages due again; stored values stay"

    def long_desc(self) -> str:
        return "Make pages due again: all, or those whose address contains PATTERN, in which * matches anything."

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        from contextlib import closing

        from qda_crawler.store.database import connect, lock_site, reading, storage_errors, transaction
        from qda_crawler.store.pages import forget
        from qda_crawler.store.sites import find_site

        path = self.database(args[0])
        with reading(path) as db:
            site = find_site(db, args[0])
        with lock_site(path, site.name), closing(connect(path)) as db, storage_errors(path), transaction(db):
            count = forget(db, site.id, args[1] if len(args) > 1 else None)
        print(printable(f"{site.name}: {plural(count, 'page')} due again"))
