"""The extension that sees each request through to some worker's answer, or says why none will come."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from contextlib import nullcontext, suppress
from dataclasses import replace
from secrets import token_hex
from typing import Self

from scrapy import Request, signals
from scrapy.crawler import Crawler

from qda_crawler._scrapy_compat import is_closing
from qda_crawler.browser import lease_ended
from qda_crawler.cluster.capacity import fit_to_workers
from qda_crawler.cluster.dispatcher import Attempt, Dispatcher
from qda_crawler.cluster.link import BEAT, FAULTS, Link
from qda_crawler.cluster.messages import Message
from qda_crawler.cluster.offer import Offer, shared, stand_ins
from qda_crawler.cluster.tasks import race
from qda_crawler.cluster.veil import Veil
from qda_crawler.crawl.failures import StoppedError, describe
from qda_crawler.errors import FatalError, InputError, PageError
from qda_crawler.extensions import RunExtension
from qda_crawler.spiders.site import SiteSpider
from qda_crawler.throttle import HostThrottle, host_throttle

logger = logging.getLogger(__name__)
#: A page is given up when this many workers have died holding it.
MAX_DEATHS = 3
#: The run is given up when Redis has come back and failed again this often during one request.
MAX_OUTAGES = 5
#: Seconds without a worker before the crawl says so, and before it fails when all that are there refuse it.
_NOTICE, _REFUSED_WAIT = 0.5, 10.0


class Coordinator:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        if crawler.settings.getdict("DOWNLOAD_HANDLERS").keys() & {"http", "https"}:
            raise InputError("DOWNLOAD_HANDLERS: with QDA_REDIS_URL the workers download; set it for them instead")
        self._link = Link(crawler.settings)
        self._patience = self._link.patience
        offer, self.veil = _offer(crawler)
        self._dispatcher = Dispatcher(self._link, crawler.spidercls.name, offer)
        #: Each host's key in Redis. As on one machine, no other run's delay or pause holds this one up.
        self._host_keys: defaultdict[str, str] = defaultdict(lambda: token_hex(8))
        #: Which worker has the tab of each list that is being clicked through.
        self._leases: dict[str, str] = {}
        self._alone = asyncio.Lock()
        self._ended = asyncio.Event()
        self._running: asyncio.Task[None] | None = None
        self._said: set[str] = set()
        crawler.signals.connect(self._open, signals.spider_opened)
        crawler.signals.connect(self._close, signals.spider_closed)
        crawler.signals.connect(self._end_lease, lease_ended)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def exchange(self, task: Message, lane: str, request: Request, lease: str | None) -> Message:
        throttle = host_throttle(self._crawler, request)
        setbacks: Counter[str] = Counter()
        while setbacks["died"] < MAX_DEATHS:
            if setbacks["lost"] >= MAX_OUTAGES:
                raise FatalError(f"Redis at {self._link.address} fails again and again; look at its log and memory")
            # A page that kills workers takes those beside it along. Tried one at a time, they are told apart.
            async with self._alone if setbacks["died"] == MAX_DEATHS - 1 else nullcontext():
                outcome = await (await self._post_in_turn(task, lane, throttle, lease)).outcome
            if isinstance(outcome, Message):
                if not task.data["delay"]:  # It may have been the robots.txt that sets one.
                    throttle.touch()
                if lease:
                    self._leases[lease] = str(outcome.data.get("worker"))
                return outcome
            if outcome != "returned":
                self._leases.pop(lease or "", None)
            setbacks[outcome] += 1
            self._crawler.stats.inc_value(f"qda/workers/{outcome}")
        raise PageError(f"{MAX_DEATHS} workers died or hung while they had it; look at their logs and memory")

    async def _post_in_turn(self, task: Message, lane: str, throttle: HostThrottle, lease: str | None) -> Attempt:
        task.data["turn"] = self._host_keys[throttle.name]
        if not throttle.least_delay:
            return self._post(task, lane, throttle, lease)
        # With a delay, only one task at a time waits in Redis, so none can pile up there and leave in a burst.
        async with throttle.worker_lock:
            while not self._ended.is_set() and (left := throttle.wait_left(throttle.least_delay)) > 0:
                await self._pause(left)
            attempt = self._post(task, lane, throttle, lease)
            await attempt.started.wait()
            throttle.touch()
        return attempt

    def _post(self, task: Message, lane: str, throttle: HostThrottle, lease: str | None) -> Attempt:
        if self._ended.is_set():
            raise StoppedError
        task.data["delay"] = throttle.least_delay
        holder = self._leases.get(lease or "", "")
        return self._dispatcher.post(holder if holder in self._dispatcher.workers else lane, task)

    def _end_lease(self, lease: str) -> None:
        if holder := self._leases.pop(lease, None):
            self._dispatcher.send(holder, {"end": lease})

    def _end(self, fatal: str | None = None) -> None:
        """Pages that are under way are not waited for: the next run fetches them."""
        if fatal and (extension := self._crawler.get_extension(RunExtension)):
            extension.begin().abort(fatal)
        self._ended.set()
        self._dispatcher.recall_all()

    def _open(self) -> None:
        self._running = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            await self._link.check()
            await race(self._dispatcher.run(), self._supervise())
        except Exception as error:
            self._end(describe(error))
        else:
            self._end()

    async def _supervise(self) -> None:
        dispatcher = self._dispatcher
        served = time.monotonic()
        while not is_closing(self._crawler) and not self._ended.is_set():
            fit_to_workers(self._crawler, dispatcher.workers.values())
            for worker, refusal in dispatcher.refusals.items():
                self._say_once(f"worker {worker} cannot serve this crawl: {refusal}")
            if dispatcher.workers:
                self._said.discard(self._waiting)
            if dispatcher.workers or not dispatcher.attempts:
                served = time.monotonic()
            self._check_wait(time.monotonic() - served)
            await self._pause(BEAT)

    async def _pause(self, span: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(span):
                await self._ended.wait()

    @property
    def _waiting(self) -> str:
        return (
            f"waiting up to {self._patience:g} s for a worker at {self._link.address}; start one with `scrapy worker`"
        )

    def _check_wait(self, waited: float) -> None:
        outage, refusals = self._dispatcher.outage, self._dispatcher.refusals
        if refusals and waited > min(self._patience, _REFUSED_WAIT):
            worker, refusal = min(refusals.items())
            raise FatalError(f"no worker can serve this crawl; worker {worker}: {refusal}")
        if waited > self._patience:
            raise FatalError(
                outage
                or f"no worker came in {self._patience:g} s; start `scrapy worker` with the same QDA_REDIS_URL "
                f"({self._link.address}), or raise QDA_WORKER_WAIT"
            )
        if waited > _NOTICE and not outage:
            self._say_once(self._waiting)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            logger.warning("%s", text)

    async def _close(self) -> None:
        self._end()
        if self._running:
            await self._running
        # Where Redis does not answer, the keys expire by themselves.
        with suppress(*FAULTS):
            await race(self._dispatcher.close(), asyncio.sleep(2))
        with suppress(*FAULTS):
            await self._link.redis.aclose()


def _offer(crawler: Crawler) -> tuple[Offer, Veil]:
    spider = crawler.spider
    if not isinstance(spider, SiteSpider):
        offer = Offer(shared(crawler.settings))
        return offer, offer.veil(None, {})
    secrets = stand_ins(spider.site, spider.label, crawler.settings)
    spider.prepare(secrets)
    offer = Offer.of(crawler.settings, spider.source, secrets.salt)
    veil = offer.veil(spider.site, secrets.known)
    return replace(offer, hosts=veil.hide_all(sorted(spider.plan.hosts))), veil
