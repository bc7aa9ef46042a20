"""`scrapy worker`: serve every crawl that is open in Redis, and take tasks as there is room for them."""

import asyncio
import json
import logging
import os
import secrets
import socket
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from scrapy.settings import Settings

from qda_crawler.browser.config import BrowserConfig
from qda_crawler.cluster.link import BEAT, CRAWLS, FAULTS, FETCH, GROUP, RENDER, VERSION, WORKERS, Link, key, parse
from qda_crawler.cluster.messages import Message
from qda_crawler.cluster.offer import Offer
from qda_crawler.cluster.service import Service
from qda_crawler.cluster.tasks import cancel, race
from qda_crawler.cluster.turns import Turns
from qda_crawler.crawl.failures import describe
from qda_crawler.crawl.logs import scrub_logs
from qda_crawler.errors import FatalError, InputError
from qda_crawler.sitefile.secrets import Secrets
from qda_crawler.wording import plural

logger = logging.getLogger(__name__)
#: Seconds that a stopping worker gives its pages, before it hands them back.
GRACE = 3


@dataclass(frozen=True)
class _Entry:
    crawl: str
    lane: str
    id: bytes
    fields: dict[bytes, bytes]


class Worker:
    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self._settings, self._say = settings, say
        self._link = Link(settings)
        self._redis = self._link.redis
        self._id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self._sizes = {FETCH: _requests(settings), RENDER: BrowserConfig.from_settings(settings).size}
        self._seats = {lane: asyncio.Semaphore(size) for lane, size in self._sizes.items()}
        self._services: dict[str, Service] = {}
        self._refused: dict[str, str] = {}
        self._unloggable = Secrets({})
        self._held: dict[asyncio.Task[None], _Entry] = {}
        self._closing: set[asyncio.Future[Any]] = set()
        self._changes = {lane: asyncio.Event() for lane in (FETCH, RENDER, self._id)}
        self._done = 0
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        self._stopping.set()
        self._wake()

    async def run(self) -> None:
        await race(self._link.wait(), self._stopping.wait())
        if self._stopping.is_set():
            return
        await self._link.check()
        scrub_logs(self._unloggable)
        room = f"{plural(self._sizes[FETCH], 'request')} and {plural(self._sizes[RENDER], 'browser')}"
        self._say(f"worker {self._id}: ready at {self._link.address}, with room for {room}")
        try:
            await race(self._beat(), self._serve(), self._grace())
        finally:
            await self._leave()
        self._say(f"worker {self._id}: stopped after {plural(self._done, 'request')}")

    async def _serve(self) -> None:
        await asyncio.gather(*map(self._take, self._changes))
        if self._held:
            await asyncio.wait(self._held)

    async def _grace(self) -> None:
        await self._stopping.wait()
        await asyncio.sleep(GRACE)

    def _wake(self) -> None:
        for change in self._changes.values():
            change.set()

    async def _beat(self) -> None:
        outage = False
        while True:
            try:
                await self._follow_crawls()
                await self._show_life()
                outage = False
            except FAULTS as error:
                if not outage:
                    logger.warning("%s; trying again", self._link.describe(error))
                outage = True
            await asyncio.sleep(BEAT)

    async def _follow_crawls(self) -> None:
        crawls = await CRAWLS.read(self._redis)
        self._refused = {crawl: refusal for crawl, refusal in self._refused.items() if crawl in crawls}
        for crawl in self._services.keys() - crawls.keys():
            self._drop(crawl)
        for crawl in sorted(crawls.keys() - self._services.keys() - self._refused.keys()):
            name, version = str(crawls[crawl].get("site")), crawls[crawl].get("version")
            if version != VERSION:
                self._refuse(crawl, name, f"the crawl is version {version} and this is {VERSION}; install the same")
            elif offer := await self._redis.get(key(crawl, "offer")):
                await self._own_lane(self._redis.pipeline(), crawl).execute(raise_on_error=False)
                self._join(crawl, name, parse(offer))

    def _join(self, crawl: str, name: str, offer: dict[str, Any]) -> None:
        try:
            service = self._services[crawl] = Service(name, Offer(**offer), self._settings)
        except Exception as error:
            self._refuse(crawl, name, describe(error).removeprefix(f"{name}: "))
            return
        self._unloggable.mask.add(service.secrets.mask.table)
        self._say(f"serving {name}")
        self._wake()

    def _refuse(self, crawl: str, name: str, reason: str) -> None:
        self._refused[crawl] = reason
        logger.error("this worker cannot serve %s: %s", name, reason)
        self._drop(crawl)

    def _drop(self, crawl: str) -> None:
        """Stop serving a crawl, and hand its tasks back."""
        if service := self._services.pop(crawl, None):
            pipe = self._redis.pipeline()
            tasks = [task for task, entry in self._held.items() if entry.crawl == crawl]
            for task in tasks:
                self._answer(pipe, self._held[task], state="returned")
            closing = asyncio.gather(cancel(tasks), _try(pipe.delete(key(crawl, self._id))), service.close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)

    def _own_lane(self, pipe: Any, crawl: str) -> Any:
        lane = key(crawl, self._id)
        return pipe.xgroup_create(lane, GROUP, "0", mkstream=True).expire(lane, self._link.ttl)

    async def _show_life(self) -> None:
        pipe = self._redis.pipeline()
        record = {
            "version": VERSION,
            "requests": self._sizes[FETCH],
            "browsers": self._sizes[RENDER],
            "busy": len(self._held),
            "done": self._done,
            "refused": self._refused,
        }
        WORKERS.enter(pipe, self._id, record, self._link.ttl)
        for crawl in self._services:
            self._own_lane(pipe, crawl)
        held = defaultdict(list)
        for entry in self._held.values():
            held[key(entry.crawl, entry.lane)].append(entry.id)
        for stream, entries in held.items():
            pipe.xclaim(stream, GROUP, self._id, 0, entries, justid=True)
        # The group is there already, or a crawl has just ended.
        await pipe.execute(raise_on_error=False)

    def _room(self, lane: str) -> int:
        if lane == self._id:  # Nobody else can take these.
            return 100
        return self._sizes[lane] - sum(_kind(entry.lane) == lane for entry in self._held.values())

    async def _take(self, lane: str) -> None:
        change = self._changes[lane]
        while not self._stopping.is_set():
            change.clear()
            room, streams = self._room(lane), {key(crawl, lane): crawl for crawl in self._services}
            if room <= 0 or not streams:
                await change.wait()
                continue
            try:
                found = await self._redis.xreadgroup(
                    GROUP, self._id, dict.fromkeys(streams, ">"), max(1, room // len(streams)), int(BEAT * 1000)
                )
            except FAULTS:  # Also when a crawl ends. The next beat finds out which it was.
                await asyncio.sleep(BEAT / 2)
                continue
            for stream, entries in found or ():
                for entry_id, fields in entries:
                    self._start(_Entry(streams[stream.decode()], lane, entry_id, fields))

    def _start(self, entry: _Entry) -> None:
        task = asyncio.create_task(self._work(entry))
        self._held[task] = entry
        task.add_done_callback(self._release)

    def _release(self, task: asyncio.Task[None]) -> None:
        self._changes[_kind(self._held.pop(task).lane)].set()

    async def _work(self, entry: _Entry) -> None:
        # Where Redis fails, the coordinator posts the task again.
        with suppress(*FAULTS):
            service = self._services.get(entry.crawl)
            answer = await self._perform(service, entry) if service else None
            if answer:
                fields = {"data": json.dumps(answer.data | {"worker": self._id}), "body": answer.body}
                await self._answer(self._redis.pipeline(), entry, **fields).execute()
                self._done += 1
            else:
                await self._answer(self._redis.pipeline(), entry, state="returned").execute()

    async def _perform(self, service: Service, entry: _Entry) -> Message | None:
        if lease := entry.fields.get(b"end"):
            service.end_lease(lease.decode(errors="replace"))
            return None
        task = Message(parse(entry.fields.get(b"data")), entry.fields.get(b"body", b""))
        async with self._seats[_kind(entry.lane)]:
            try:
                return await service.perform(task, partial(self._turns, entry))
            except FatalError as error:  # Another worker may have what this one lacks.
                if entry.crawl in self._services:
                    self._refuse(entry.crawl, service.name, str(error))
                return None

    def _turns(self, entry: _Entry, host: str, delay: float) -> Turns:
        return Turns(self._redis, host, delay, partial(_report, self._redis, entry, state="started"))

    def _answer(self, pipe: Any, entry: _Entry, **fields: Any) -> Any:
        """One transaction, so that a task is either still pending or has its answer."""
        stream = key(entry.crawl, entry.lane)
        return _report(pipe.xack(stream, GROUP, entry.id).xdel(stream, entry.id), entry, **fields)

    async def _leave(self) -> None:
        pipe = self._redis.pipeline()
        WORKERS.leave(pipe, self._id)
        for crawl in list(self._services):
            self._drop(crawl)
        await asyncio.gather(_try(pipe), cancel(self._held), *self._closing, return_exceptions=True)
        await self._redis.aclose()


def _report(redis: Any, entry: _Entry, **fields: Any) -> Any:
    return redis.xadd(key(entry.crawl, "answers"), fields | {"task": entry.fields.get(b"task", b"")}, nomkstream=True)


async def _try(pipe: Any) -> None:
    """For what Redis does by itself after a while, when keys expire."""
    with suppress(*FAULTS):
        await race(pipe.execute(), asyncio.sleep(GRACE))


def _kind(lane: str) -> str:
    return FETCH if lane == FETCH else RENDER


def _requests(settings: Settings) -> int:
    value = str(settings["CONCURRENT_REQUESTS"])
    if not value.isdecimal() or not int(value):
        raise InputError(f'CONCURRENT_REQUESTS: "{value}" is not a whole number of 1 or more')
    return int(value)
