import argparse
import sys
from typing import Any

from scrapy import Spider, signals
from scrapy.commands import crawl
from scrapy.crawler import Crawler

from qda_crawler.console.command import QdaCommand, complain
from qda_crawler.errors import QdaError, SiteBusyError
from qda_crawler.project import notify_addresses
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
        assert self.crawler_process
        # As it loads, this searches all modules for each frame of the stack, so it is quickest first.
        import scrapy.core.downloader.contextfactory  # noqa: F401

        try:
            spider = self.crawler_process.spider_loader.load(args[0])
            if issubclass(spider, StoringSpider):
                self._store(self._create_crawler(spider), opts)
            else:
                crawl.Command.run(self, args, opts)
        except SiteBusyError:
            raise
        except QdaError as error:
            complain(error)
            self.exitcode = error.exit_code
            if notify_addresses(settings := self.site_settings(args[0])):
                from qda_crawler.console.telling import tell_failure

                tell_failure(args[0], str(error), settings)

    def _store(self, crawler: Crawler, opts: argparse.Namespace) -> None:
        from qda_crawler.console.running import run_spider, summary

        for name, given in (("QDA_ACCEPT_DROP", opts.accept_drop), ("QDA_REBUILD", opts.rebuild)):
            crawler.settings.set(name, given, "cmdline")
        crawler.signals.connect(_note_run, signals.spider_opened)
        outcome = run_spider(self.crawler_process, crawler, opts.spargs)
        feeds_on_stdout = any(str(uri).startswith("stdout:") for uri in crawler.settings.getdict("FEEDS"))
        out = sys.stderr if feeds_on_stdout else sys.stdout
        print(summary(outcome), file=out, flush=True)
        causes = (outcome.reason or "").splitlines()
        self.exitcode = outcome.exit_code
        if not self.exitcode and _feed_failed(crawler):
            causes.append("the rows are stored, but a feed could not be written; check its path and the disk")
            self.exitcode = 3
        for cause in causes:
            complain(f"{outcome.site}: {cause}")
        if (alerts := _alerts(crawler.spider)) or notify_addresses(crawler.settings):
            from qda_crawler.console.telling import tell_outcome

            tell_outcome(outcome, causes, alerts, crawler.settings, out)


def _feed_failed(crawler: Crawler) -> bool:
    """Scrapy counts a feed that could not be delivered, but only logs one that could not be opened or written."""
    stats = crawler.stats.get_stats()
    failed, written = (
        sum(count for name, count in stats.items() if name.startswith(f"feedexport/{kind}_count"))
        for kind in ("failed", "success")
    )
    return bool(failed or ("item_scraped_count" in stats and written < len(crawler.settings.getdict("FEEDS"))))


def _alerts(spider: Spider | None) -> dict[str, Any]:
    fields = spider.site.fields if spider and hasattr(spider, "site") else {}
    return {name: field.alert for name, field in fields.items() if field.alert}


def _note_run(spider: StoringSpider) -> None:
    if _alerts(spider):
        from qda_crawler.store.untold import note

        spider.recorder.later(lambda: note(spider.recorder.db, spider.recorder.run))
