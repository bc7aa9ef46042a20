import argparse
import sys

from scrapy.commands import crawl

from qda_crawler.console.command import QdaCommand, complain
from qda_crawler.spiders.base import StoringSpider


class Command(QdaCommand, crawl.Command):
    requires_crawler_process = True
    arity = (1, 1)

    def syntax(self) -> str:
        return "[options] SITE"

    def short_desc(self) -> str:
        return "Crawl a site into the database"

    def long_desc(self) -> str:
        return (
            "Crawl a site into the database. Exits 0 when all was read, 1 when nothing was usable, 2 for a bad "
            "site file or command line, 3 when only a part was read, and 4 when the site is already being crawled."
        )

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--accept-drop", action="store_true", help="accept a loss of rows that `expect` refuses")
        parser.add_argument(
            "--rebuild",
            action="store_true",
            help="close the current rows, keep their history, and read all anew",
        )

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        from qda_crawler.console.running import run_spider, summary

        assert self.crawler_process
        spider = self.crawler_process.spider_loader.load(args[0])
        if not issubclass(spider, StoringSpider):
            crawl.Command.run(self, args, opts)
            return
        crawler = self._create_crawler(spider)
        for name, given in (("QDA_ACCEPT_DROP", opts.accept_drop), ("QDA_REBUILD", opts.rebuild)):
            crawler.settings.set(name, given, "cmdline")
        outcome = run_spider(self.crawler_process, crawler, opts.spargs)
        feeds_on_stdout = any(str(uri).startswith("stdout:") for uri in crawler.settings.getdict("FEEDS"))
        print(summary(outcome), file=sys.stderr if feeds_on_stdout else sys.stdout, flush=True)
        for cause in (outcome.reason or "").splitlines():
            complain(f"{outcome.site}: {cause}")
        self.exitcode = outcome.exit_code
        if not self.exitcode and any(name.startswith("feedexport/failed_count") for name in crawler.stats.get_stats()):
            complain(f"{outcome.site}: the rows are stored, but a feed could not be written; check its path")
            self.exitcode = 3
