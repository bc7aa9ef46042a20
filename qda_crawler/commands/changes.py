import argparse
import sys
from collections.abc import Iterator
from itertools import islice

from qda_crawler.analysis.time_arguments import parse_time
from qda_crawler.console.command import QdaCommand
from qda_crawler.errors import InputError
from qda_crawler.wording import printable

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
        since = None if opts.since is None else parse_time("--since", opts.since)
        # Printing happens outside the database block. Inside it, a closed pipe would be reported as a database error.
        lines = self._lines(args[0], since, limit, as_json=opts.json)
        while batch := list(islice(lines, 500)):
            print("\n".join(batch))

    def _lines(self, site: str, since: str | None, limit: int, *, as_json: bool) -> Iterator[str]:
        with self.project.change_log(site, since=since) as log:
            yield from islice(log.json_lines(), limit) if as_json else map(printable, log.text_lines(limit))
