"""What site-file spiders and Python spiders share. `scrapy list` imports this package, so its imports are few."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import Request, Spider

if TYPE_CHECKING:
    from qda_crawler.crawl.run import Run, RunConfig
    from qda_crawler.crawl.tasks import PageCommit


class StoringSpider(Spider):
    """A spider whose runs go into the database. `RunExtension` and `PageCommitMiddleware` call these methods."""

    #: A trial sets this to False, and gets a database that ends with it.
    keeps_data = True

    def run_config(self) -> RunConfig:
        raise NotImplementedError

    def open_run(self, run: Run) -> None:
        raise NotImplementedError

    def take_commit(self, source: object) -> PageCommit | None:
        """Return the commit for the items of a response, of an errback's failure, or of `start` if it is None."""
        raise NotImplementedError

    def page_committed(self, commit: PageCommit, request: Request) -> None:
        raise NotImplementedError

    def close_run(self, finished: bool) -> None:
        """The engine has closed, and the run is about to be judged."""
        raise NotImplementedError
