from __future__ import annotations

import argparse
import sys
from itertools import chain, islice
from typing import TYPE_CHECKING

from qda_crawler.console.command import QdaCommand
from qda_crawler.console.times import parse_time
from qda_crawler.errors import InputError
from qda_crawler.wording import plural, printable

if TYPE_CHECKING:
    import sqlite3
    from collections.abc import Iterator

    from qda_crawler.store.sites import StoredSite

_DEFAULT_LIMIT = 200


class Command(QdaCommand):
    arity = (1, 1)

    def syntax(self) -> str:
        return "SITE [--since 7d] [--limit N] [--json]"

    def short_desc(self) -> str:
        return "Show the rows that were added, changed and removed; by default in the last run"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--since", metavar="WHEN", help="an age such as 7d, or a date or time such as 2024-02-05")
        parser.add_argument(
            "--limit", type=int, metavar="N", help=f"rows to list, 0 for all ({_DEFAULT_LIMIT}; all as JSON)"
        )
        self.add_json_option(parser)

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        if opts.limit is not None and not 0 <= opts.limit <= sys.maxsize:
            raise InputError("--limit: must be a number of rows, or 0 for all")
        limit = (_DEFAULT_LIMIT if opts.limit is None and not opts.json else opts.limit) or sys.maxsize
        since = "" if opts.since is None else parse_time("--since", opts.since)
        # Printing happens outside the database block. Inside it, a closed pipe would be reported as a database error.
        lines = self._lines(args[0], since, limit, as_json=opts.json)
        while batch := list(islice(lines, 500)):
            print("\n".join(batch))

    def _lines(self, name: str, since: str, limit: int, *, as_json: bool) -> Iterator[str]:
        from qda_crawler.analysis.changes import json_lines, runs_since
        from qda_crawler.store.database import reading
        from qda_crawler.store.runs import last_runs
        from qda_crawler.store.sites import find_site

        with reading(self.database(name)) as db:
            site = find_site(db, name)
            runs = runs_since(db, site.name, since) if since else last_runs(db, site.name, 1)
            if as_json:
                yield from islice(chain.from_iterable(json_lines(db, run, since) for run in runs), limit)
            else:
                yield from map(printable, _text_lines(db, site, runs, since, limit))


def _text_lines(
    db: sqlite3.Connection, site: StoredSite, runs: list[sqlite3.Row], since: str, limit: int
) -> Iterator[str]:
    from qda_crawler.analysis.changes import count_changes, run_changes

    total = 0
    for run in runs:
        counts = count_changes(db, run, since)
        if total < limit and (counts.total() or not since):
            head = f"{site.name}: run {run['id']} at {run['started'][:19]}Z, {run['status']}"
            added, changed, removed = plural(counts["added"], "row"), counts["changed"], counts["removed"]
            yield f"{head}: {added} added, {changed:,} changed, {removed:,} removed"
            for change in islice(run_changes(db, run, since), limit - total):
                yield f"  {change.line(site.shape.key)}"
        total += counts.total()
    if total > limit:
        yield f"  and {total - limit:,} more; --limit 0 or --json lists all"
    if since and not total:
        yield f"{site.name}: no change since {since[:19]}Z"
