import argparse
import json
import time
from itertools import count, islice
from typing import Any, NamedTuple

from scrapy.spiderloader import get_spider_loader

from qda_crawler.console.command import QdaCommand
from qda_crawler.console.output import print_json
from qda_crawler.errors import InputError, StorageError
from qda_crawler.wording import plural, printable

_MAX_LISTED = 20


class _RoundSummary(NamedTuple):
    record: dict[str, Any]
    #: The first changes of the run, as lines of text.
    lines: list[str]


class Command(QdaCommand):
    arity = (1, 1)

    def syntax(self) -> str:
        return "SITE [--every 10m] [--rounds N] [--json]"

    def short_desc(self) -> str:
        return "Crawl a site again and again, and print what is new each time"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--every", default="10m", metavar="AGE", help="from one round's start to the next (10m)")
        parser.add_argument(
            "--rounds", type=int, metavar="N", help="stop after N rounds, with the last one's exit code"
        )
        parser.add_argument("-a", dest="spargs", action="append", default=[], metavar="VAR=VALUES", help="as for crawl")
        self.add_json_option(parser)

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        from qda_crawler.console.subprocesses import CrawlLauncher
        from qda_crawler.sitefile.scalars import parse_age
        from qda_crawler.store.database import timestamp

        try:
            seconds = parse_age(opts.every).total_seconds()
        except ValueError as error:
            raise InputError(f"--every: {error}") from None
        if opts.rounds is not None and opts.rounds < 1:
            raise InputError("--rounds: must be 1 or more")
        site, launcher = args[0], CrawlLauncher(opts)
        get_spider_loader(self.settings).load(site)
        for number in count(1):
            began, since = time.monotonic(), timestamp()
            code = launcher.crawl(site, *(f"-a{argument}" for argument in opts.spargs), quiet=opts.json)
            if code not in (2, 4) and (summary := self._round_summary(site, since)):
                if opts.json:
                    print_json({"round": number, **summary.record})
                else:
                    _print_round({"round": number, **summary.record}, summary.lines)
            # Only a bad site file in the first round ends the command early. In a later round, a bad site file is
            # probably being edited, and a failed crawl is probably an outage.
            if (code == 2 and number == 1) or number == opts.rounds:
                self.exitcode = code
                return
            print(end="", flush=True)
            launcher.sleep_until(began + seconds)
            if launcher.stopped:
                return

    def _round_summary(self, site: str, since: str) -> _RoundSummary | None:
        """Summarise the run of this round. Return None if the crawl ended before it could begin a run."""
        from qda_crawler.analysis.changes import json_lines, run_changes
        from qda_crawler.store.database import reading
        from qda_crawler.store.pages import new_urls
        from qda_crawler.store.runs import last_runs
        from qda_crawler.store.sites import find_site

        try:
            with reading(self.database(site)) as db:
                stored = find_site(db, site)
                run, *earlier = last_runs(db, site, 10)
                if run["started"] < since:
                    return None
                record = {
                    **dict(run),
                    "urls_known_before": next(
                        (previous["urls_known"] for previous in earlier if previous["finished"]), 0
                    ),
                    "new_urls": new_urls(db, stored.id, run["id"]),
                    "changes": [json.loads(line) for line in islice(json_lines(db, run), _MAX_LISTED)],
                }
                return _RoundSummary(
                    record, [change.line(stored.shape.key) for change in islice(run_changes(db, run), _MAX_LISTED)]
                )
        except (StorageError, InputError):  # The crawl has already printed the error.
            return None


def _print_round(record: dict[str, Any], changes: list[str]) -> None:
    known, before, urls = record["urls_known"], record["urls_known_before"], record["new_urls"]
    count = f"{plural(known, 'URL')} known, {before:,} before ({known - before:+,})"
    lines = [f"round {record['round']} at {record['started']}: {count}"]
    lines += [f"  new URL {url}" for url in urls[:_MAX_LISTED]]
    lines += [f"  {change}" for change in changes]
    changed = record["rows_added"] + record["rows_changed"] + record["rows_removed"]
    if hidden := max(0, len(urls) - _MAX_LISTED) + max(0, changed - _MAX_LISTED):
        lines.append(f"  and {hidden:,} more; `scrapy changes {record['site']}` lists the rows")
    print(printable("\n".join(lines)))
