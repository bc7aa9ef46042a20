import argparse
import sys
from functools import partial

from scrapy.commands import crawl
from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES

from qda_crawler.console.command import QdaCommand, print_error
from qda_crawler.errors import QdaError, SiteBusyError
from qda_crawler.spiders.base import StoringSpider


class Command(QdaCommand, crawl.Command):
    requires_crawler_process = True
    arity = (1, 1)
    outlasts_full_disk = True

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
        parser.add_argument("--accept-drop", action="store_true", help="accept the losses of rows that are held")
        parser.add_argument("--accept-change", action="store_true", help="accept the changes that are held")
        parser.add_argument("--rebuild", action="store_true", help="read every row afresh, and keep the history")

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.crawler_process
        # This import searches all loaded modules for each stack frame, so it is fastest when it comes first.
        import scrapy.core.downloader.contextfactory  # noqa: F401

        crawler = None
        try:
            spider = self.crawler_process.spider_loader.load(args[0])
            if issubclass(spider, StoringSpider):
                self._store(crawler := self.crawler_process.create_crawler(spider), opts)
            else:
                crawl.Command.run(self, args, opts)
        except SiteBusyError:
            raise
        except QdaError as error:
            print_error(error)
            self.exitcode = error.exit_code
            self._report_failure(args[0], error, crawler)

    def _report_failure(self, site: str, error: QdaError, crawler: Crawler | None) -> None:
        from qda_crawler.console.running import run_extension
        from qda_crawler.crawl.run_report import report_not_begun
        from qda_crawler.extensions.notifications import deliver

        extension = run_extension(crawler) if crawler else None
        if not (extension and extension.failure_was_sent):
            deliver(report_not_begun(site, error.problems), self.project.site_settings(site), print, print_error)

    def _store(self, crawler: Crawler, opts: argparse.Namespace) -> None:
        from qda_crawler.console.running import run_spider

        for option in ("accept_drop", "accept_change", "rebuild"):
            # The project's settings do not turn an option on, but `-s` does.
            is_on, priority = getattr(opts, option), SETTINGS_PRIORITIES["cmdline"]
            crawler.settings.set(f"QDA_{option.upper()}", is_on, priority if is_on else priority - 1)
        extension = run_spider(self.crawler_process, crawler, opts.spargs)
        outcome = extension.end()
        feeds_on_stdout = any(str(uri).startswith("stdout:") for uri in crawler.settings.getdict("FEEDS"))
        show = partial(print, file=sys.stderr if feeds_on_stdout else sys.stdout, flush=True)
        show(outcome.summary)
        problems = extension.problems()
        self.exitcode = outcome.exit_code or (3 if problems else 0)
        for problem in problems:
            print_error(f"{outcome.site}: {problem.text(outcome.site)}")
        extension.report(show, print_error)
