"""A short walk for `scrapy try`: the first page that holds anything, and a few of the pages that it links to."""

from dataclasses import replace
from itertools import islice

from scrapy.crawler import Crawler

from qda_crawler.crawl.chain import Job
from qda_crawler.crawl.failures import StoppedError
from qda_crawler.crawl.plan import Listing, Plan
from qda_crawler.crawl.recorder import Recorder
from qda_crawler.crawl.visits import Answer, Visit
from qda_crawler.crawl.walk import OpenListing, Walk
from qda_crawler.extract.page import PageReader
from qda_crawler.items import Page, Reject, Row

#: The first listings may rightly be empty, as holidays are in an archive.
MAX_LISTINGS = 5
MAX_FOLLOWED = 3


class Trial(Walk):
    def __init__(self, crawler: Crawler, plan: Plan, reader: PageReader, recorder: Recorder) -> None:
        super().__init__(crawler, plan, reader, recorder)
        recorder.brief = replace(recorder.brief, min_rows=min(1, recorder.brief.min_rows))
        self._listings = islice(self._listings, MAX_LISTINGS)
        self._limit = 1
        self._followed = 0
        self._found = False
        self.pages: list[Page] = []
        self.rejects: list[Reject] = []
        self.visitor.on_page = self.pages.append

    @property
    def rows(self) -> list[Row]:
        return [row for page in self.pages for row in page.rows]

    async def run(self) -> None:
        await super().run()
        self.recorder.flush()
        self.rejects = [Reject(*row) for row in self.recorder.db.execute("SELECT field, raw, reason FROM rejects")]

    async def read(self, listing: Listing, visit: Visit) -> Answer:
        if self._found or self.recorder.figures.pages_failed:
            raise StoppedError
        answer = await super().read(listing, visit)
        if answer.kind == "page" and not answer.page.empty:
            self._found = True
            raise StoppedError
        return answer

    def _next_job(self) -> tuple[OpenListing, Job] | None:
        if not self._found:
            return None if self.recorder.figures.pages_failed else super()._next_job()
        self._followed += 1
        return super()._next_job() if self.waiting and self._followed <= MAX_FOLLOWED else None
