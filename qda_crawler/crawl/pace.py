"""How long to wait between requests to a host. The waiting itself is left to Scrapy's download slots."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Self
from urllib.parse import urlsplit

from scrapy import Request, signals
from scrapy.core.downloader import Slot
from scrapy.crawler import Crawler
from scrapy.http import Response

from qda_crawler.errors import FatalError

#: In `meta`: the delay that the host's robots.txt asks for.
ASKED_DELAY = "qda_asked_delay"
#: Seconds added with each 429 or 503.
STEP = 0.5
#: Past these, in seconds, waiting would only keep the site locked: the run stops, and the next goes on.
MAX_PENALTY = 30
MAX_RETRY_AFTER = 900
_CALM_ANSWERS = 3
# A request can take longer to arrive than the one after it.
_MARGIN = 0.05


@dataclass
class _Host:
    delay: float
    asked: float = 0
    penalty: float = 0
    calm: int = 0
    not_before: float = 0
    refusal: str | None = None


class PaceMiddleware:
    """Applies `Crawl-delay` and `Retry-After`, slows down with each refusal, and eases again."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._throttled = crawler.settings.getbool("AUTOTHROTTLE_ENABLED")
        self._hosts: dict[str, _Host] = {}
        crawler.signals.connect(self._before, signals.request_reached_downloader)
        crawler.signals.connect(self._after, signals.response_downloaded)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        """Scrapy leaves a redirected request in the slot of the host that it came from."""
        history = request.meta.get("redirect_urls")
        if history and request.meta.get("download_slot") == urlsplit(history[-1]).hostname:
            del request.meta["download_slot"]

    def process_response(self, request: Request, response: Response) -> Response:
        host = self._hosts.get(request.meta.get("download_slot", ""))
        if host and host.refusal:
            raise FatalError(host.refusal)
        return response

    def _find(self, request: Request) -> tuple[_Host, Slot]:
        name = request.meta["download_slot"]
        slot = self._crawler.engine.downloader.slots[name]
        if name not in self._hosts:
            self._hosts[name] = _Host(slot.delay)
        return self._hosts[name], slot

    def _before(self, request: Request) -> None:
        host, slot = self._find(request)
        host.asked = max(host.asked, request.meta.get(ASKED_DELAY, 0))
        self._apply(host, slot)

    def _after(self, request: Request, response: Response) -> None:
        host, slot = self._find(request)
        if response.status in (429, 503):
            host.penalty += STEP
            host.calm = 0
            wait = retry_after(response)
            refused = f"{request.meta['download_slot']} answers HTTP {response.status}"
            if wait > MAX_RETRY_AFTER:
                host.refusal = f"{refused} and asks for a pause of {wait:,.0f} s; run again after that"
            elif host.penalty > MAX_PENALTY:
                host.refusal = f"{refused} again and again; run again later, with a longer DOWNLOAD_DELAY"
            else:
                slot.lastseen = time.monotonic()
                host.not_before = max(host.not_before, slot.lastseen + wait + _MARGIN)
        elif host.penalty:
            host.calm += 1
            if host.calm > _CALM_ANSWERS:
                host.penalty = max(0, host.penalty - max(0.1, host.penalty / 10))
        self._apply(host, slot)

    def _apply(self, host: _Host, slot: Slot) -> None:
        delay = max(host.delay, host.asked and host.asked + _MARGIN) + host.penalty
        if self._throttled:  # AutoThrottle owns the delay, and only what the host demands may raise it.
            delay = max(slot.delay, host.asked + host.penalty)
        slot.delay = delay
        if host.asked or host.penalty:
            slot.jitter = 0
        slot.lastseen = max(slot.lastseen, host.not_before - delay)


def retry_after(response: Response) -> float:
    text = (response.headers.get("Retry-After") or b"").decode("latin-1").strip()
    try:
        if text.replace(".", "", 1).isdigit():
            return float(text)
        moment = parsedate_to_datetime(text)
    except ValueError:
        return 0
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
