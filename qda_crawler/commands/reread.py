from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from qda_crawler.console.correcting import CorrectingCommand
from qda_crawler.errors import InputError
from qda_crawler.project import user_code_changes_rows

if TYPE_CHECKING:
    from qda_crawler.correction.transaction import Correction


class Command(CorrectingCommand):
    gives_space_back = False

    def syntax(self) -> str:
        return "SITE [--yes] [--no-backup]"

    def short_desc(self) -> str:
        return "Read the kept pages with today's site file, and correct the history"

    def correct(self, correction: Correction, opts: argparse.Namespace) -> list[str]:
        from scrapy.spiderloader import get_spider_loader

        from qda_crawler.correction.reread import reread
        from qda_crawler.spiders.site import SiteSpider

        name = correction.site.name
        spider = get_spider_loader(self.settings).load(name)
        if not issubclass(spider, SiteSpider):
            raise InputError(f"{name} is a Python spider, and only a site file's pages are kept")
        if user_code_changes_rows(self.site_settings(name)):
            raise InputError(
                f"{name}: your item pipelines or spider middlewares may have changed the rows, and reread does not run "
                "them; if they change nothing, add -s ITEM_PIPELINES={} -s SPIDER_MIDDLEWARES={}"
            )
        return reread(correction, spider.site, spider.label)
