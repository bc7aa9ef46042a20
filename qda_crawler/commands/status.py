import argparse
import asyncio
import shlex
from collections.abc import Iterator
from typing import Any

from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader

from qda_crawler.console.command import QdaCommand
from qda_crawler.console.output import print_json, print_table
from qda_crawler.errors import InputError
from qda_crawler.project import database_path
from qda_crawler.wording import plural, printable

_RUNS_OF_ONE_SITE = 10
_COLUMNS = {
    "site": "site",
    "status": "status",
    "started": "started",
    "rows": "rows",
    "pages_fetched": "fetched",
    "pages_failed": "failed",
    "rows_added": "added",
    "rows_changed": "changed",
    "rows_removed": "removed",
    "rejects": "rejects",
    "last_ok": "last ok",
    "id": "run",
}


class Command(QdaCommand):
    arity = (0, 1)

    def syntax(self) -> str:
        return "[SITE] [--json]"

    def short_desc(self) -> str:
        return "Show each site's last run, or one site's last runs, and the workers and their queue"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        self.add_json_option(parser)

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        self._show_runs(args, opts)
        settings = self.site_settings(args[0] if args else None)
        if settings["QDA_REDIS_URL"]:
            _show_workers(settings, opts.json)

    def _show_runs(self, args: list[str], opts: argparse.Namespace) -> None:
        loader = get_spider_loader(self.settings)
        stored = self._stored_names()
        if args and args[0] not in stored and args[0] not in loader.list():
            loader.load(args[0])  # This raises an error that suggests the closest name.
        names = args or sorted({*loader.list(), *stored})
        records = [record for name in names for record in self._runs(name, _RUNS_OF_ONE_SITE if args else 1)]
        if opts.json:
            for record in records:
                print_json(record)
            return
        print_table(list(_COLUMNS.values()), ([_format_cell(record, name) for name in _COLUMNS] for record in records))
        for name in names:
            latest = next(record for record in records if record["site"] == name)
            for cause in (latest.get("reason") or "").splitlines():
                print(printable(f"{name}: {cause}"))
            try:
                site = getattr(loader.load(name), "site", None) if name in loader.list() else None
            except InputError as error:
                print(printable(str(error)))
                continue
            if latest.get("unlisted_rows") and site and site.remove:
                rows, command = plural(latest["unlisted_rows"], "row"), f"scrapy crawl {shlex.quote(name)} --rebuild"
                print(
                    printable(f"{name}: {rows} of listings that the site file no longer has; `{command}` removes them")
                )

    def _stored_names(self) -> list[str]:
        from qda_crawler.store.database import reading
        from qda_crawler.store.sites import all_sites

        if not database_path(self.settings).exists():
            return []
        with reading(database_path(self.settings)) as db:
            return list(all_sites(db))

    def _runs(self, name: str, limit: int) -> Iterator[dict[str, Any]]:
        from qda_crawler.store.database import is_locked, reading
        from qda_crawler.store.removal import count_unlisted
        from qda_crawler.store.runs import last_ok, last_runs
        from qda_crawler.store.sites import all_sites, count_rows

        path = self.database(name)
        if path.exists():
            with reading(path) as db:
                if site := all_sites(db).get(name):
                    site_columns = {"rows": count_rows(db, site), "last_ok": last_ok(db, name)}
                    site_columns["unlisted_rows"] = count_unlisted(db, site)
                    for run in map(dict, last_runs(db, name, limit)):
                        if run["status"] == "running" and not is_locked(path, name):
                            run |= {
                                "status": "killed",
                                "reason": "the process died; the next run goes on from there",
                            }
                        yield run | site_columns
                        site_columns = dict.fromkeys(site_columns)
                    return
        yield {"site": name, "status": "never run"}


def _show_workers(settings: Settings, as_json: bool) -> None:
    from qda_crawler.cluster.overview import overview

    workers, queues = asyncio.run(overview(settings))
    if as_json:
        for record in workers + queues:
            print_json(record)
        return
    for records, if_empty in ((workers, "no live worker"), (queues, "no crawl is using workers")):
        print()
        if records:
            print_table([name.replace("_", " ") for name in records[0]], (list(row.values()) for row in records))
        else:
            print(if_empty)


def _format_cell(record: dict[str, Any], name: str) -> object:
    value = record.get(name)
    return value[:19] + "Z" if value and name in ("started", "last_ok") else value
