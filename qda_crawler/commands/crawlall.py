import argparse

from scrapy.spiderloader import get_spider_loader

from qda_crawler.console.command import QdaCommand
from qda_crawler.errors import InputError
from qda_crawler.project import shown_path, sites_dir


class Command(QdaCommand):
    def syntax(self) -> str:
        return "[options]"

    def short_desc(self) -> str:
        return "Crawl every site, one after the other"

    def long_desc(self) -> str:
        return "Crawl every site. One that fails does not stop the rest. Exits with the worst of 2, 1, 3, 4 and 0."

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        from qda_crawler.console.children import Crawls, worst

        sites = get_spider_loader(self.settings).list()
        if not sites:
            raise InputError(f"no site file in {shown_path(sites_dir(self.settings))}; write one, or set QDA_SITES_DIR")
        crawls = Crawls(opts)
        self.exitcode = worst([3 if crawls.stopped else crawls.crawl(site) for site in sites])
