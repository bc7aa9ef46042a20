"""HSDBF-ME as a Scrapy dupefilter. It works in any project: only `DUPEFILTER_CLASS` has to name it."""

from typing import Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
from scrapy.statscollectors import StatsCollector
from scrapy.utils.job import job_dir
from scrapy.utils.request import RequestFingerprinter, RequestFingerprinterProtocol

from qda_crawler.bloom import GrowingFilter
from qda_crawler.seen.diskset import DiskSet
from qda_crawler.seen.fingerprints import fingerprint_function
from qda_crawler.seen.journal import Journal
from qda_crawler.seen.options import Options


class HSDBFDupeFilter(BaseDupeFilter):
    """Gives `RFPDupeFilter`'s answers. The filter says "new" from memory; "seen" is confirmed on disk."""

    def __init__(
        self,
        path: str | None = None,
        debug: bool = False,
        *,
        fingerprinter: RequestFingerprinterProtocol | None = None,
        options: Options | None = None,
        stats: StatsCollector | None = None,
    ) -> None:
        options = options or Options()
        self._fingerprint = fingerprint_function(fingerprinter or RequestFingerprinter())
        self._filter = GrowingFilter(options.capacity, options.error_rate)
        self._exact = DiskSet() if options.exact else None
        self._false_positives = 0
        self._stats = stats
        self._log = RFPDupeFilter(debug=debug).log
        self._journal = Journal(path) if path else None
        if self._journal:
            for fingerprint in self._journal.replay():
                self._add(fingerprint)
        self._resumed = len(self._filter) + self._false_positives

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(
            options=Options.from_settings(crawler.settings),
            path=job_dir(crawler.settings),
            debug=crawler.settings.getbool("DUPEFILTER_DEBUG"),
            fingerprinter=crawler.request_fingerprinter,
            stats=crawler.stats,
        )

    def request_seen(self, request: Request) -> bool:
        fingerprint = self._fingerprint(request)
        if not self._add(fingerprint):
            return True
        if self._journal:
            self._journal.append(fingerprint)
        return False

    def _add(self, fingerprint: bytes) -> bool:
        """Remember a fingerprint, and return whether it was new."""
        new = self._filter.add(fingerprint)
        if self._exact is None:
            return new
        if not new:
            if fingerprint in self._exact:
                return False
            self._false_positives += 1
        self._exact.add(fingerprint)
        return True

    def log(self, request: Request, spider: Spider) -> None:
        self._log(request, spider)

    def close(self, reason: str) -> None:
        if self._stats is not None:
            for name, value in self._figures().items():
                self._stats.set_value(f"hsdbf/{name}", value)
        if self._exact is not None:
            self._exact.close()
        if self._journal:
            self._journal.close()

    def _figures(self) -> dict[str, float]:
        figures = {
            "fingerprints": len(self._filter) + self._false_positives,
            "resumed": self._resumed,
            "bytes": self._filter.nbytes,
            "stages": len(self._filter.stages),
            "fill": self._filter.fill,
            "estimated_error": self._filter.estimated_error,
        }
        if self._exact is not None:
            figures |= {"false_positives": self._false_positives, "disk_reads": self._exact.reads}
        return figures
