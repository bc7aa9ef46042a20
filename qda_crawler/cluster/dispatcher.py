"""The coordinator's side of the streams: tasks out, answers in, and taking back what a dead worker held."""

import asyncio
import json
import logging
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

from qda_crawler.cluster.link import BEAT, CRAWLS, FAULTS, FETCH, GROUP, RENDER, VERSION, WORKERS, Link, key, parse
from qda_crawler.cluster.messages import Message
from qda_crawler.cluster.offer import Offer
from qda_crawler.cluster.tasks import race

logger = logging.getLogger(__name__)
#: The answer, or why there is none: the task was handed back, its worker died, or Redis failed.
Outcome = Message | Literal["returned", "died", "lost"]
_LASTING = ("offer", "answers", FETCH, RENDER)
_RECORD = {"requests": int, "browsers": int, "refused": dict}


@dataclass(slots=True)
class Attempt:
    """One task on a stream. It ends with an answer, or with word that it has to be posted again."""

    lane: str
    outcome: asyncio.Future[Outcome] = field(default_factory=asyncio.Future)
    #: Set once the host has been asked, or never will be.
    started: asyncio.Event = field(default_factory=asyncio.Event)


class Dispatcher:
    """Redis holds nothing that is not also here. After any fault the crawl opens under a new id and posts all anew."""

    def __init__(self, link: Link, site: str, offer: Offer) -> None:
        self._link, self._redis, self._site, self._offer = link, link.redis, site, offer
        self._id = ""
        self._numbers = count()
        self._outbox: list[tuple[str, dict[str, Any]]] = []
        self._mail = asyncio.Event()
        self.attempts: dict[str, Attempt] = {}
        #: The records of the live workers that can serve this crawl, and why the others cannot.
        self.workers: dict[str, dict[str, Any]] = {}
        self.refusals: dict[str, str] = {}
        #: What is wrong with Redis, while something is.
        self.outage: str | None = None

    def post(self, lane: str, message: Message) -> Attempt:
        number = str(next(self._numbers))
        attempt = self.attempts[number] = Attempt(lane)
        self.send(lane, {"task": number, "data": json.dumps(message.data), "body": message.body})
        return attempt

    def send(self, lane: str, fields: dict[str, Any]) -> None:
        self._outbox.append((lane, fields))
        self._mail.set()

    def recall_all(self) -> None:
        self._outbox.clear()
        self._end(list(self.attempts), "lost")

    def _end(self, numbers: Iterable[str], outcome: Outcome) -> None:
        for number in numbers:
            if (attempt := self.attempts.pop(number, None)) and not attempt.outcome.done():
                attempt.outcome.set_result(outcome)
                attempt.started.set()

    async def run(self) -> None:
        while True:
            try:
                await self._open()
                await race(self._send_all(), self._listen(), self._watch())
            except FAULTS as fault:
                if not self.outage:
                    logger.warning("%s; trying again", self._link.describe(fault))
                self.outage, self.workers, self.refusals = self._link.describe(fault), {}, {}
            await asyncio.sleep(BEAT)

    async def close(self) -> None:
        pipe = self._redis.pipeline()
        CRAWLS.leave(pipe, self._id)
        await pipe.delete(*(key(self._id, part) for part in (*_LASTING, *self.workers))).execute()

    async def _open(self) -> None:
        if self._id:
            await self.close()
        self._id = secrets.token_hex(8)
        pipe = self._redis.pipeline()
        pipe.set(key(self._id, "offer"), json.dumps(vars(self._offer)))
        for part in ("answers", FETCH, RENDER):
            pipe.xgroup_create(key(self._id, part), GROUP, "0", mkstream=True)
        await self._renew(pipe)
        if self.outage:
            self.recall_all()
            self.outage = None

    async def _renew(self, pipe: Any) -> None:
        """Every key expires, so a killed coordinator leaves nothing behind."""
        CRAWLS.enter(pipe, self._id, {"site": self._site, "version": VERSION}, self._link.ttl)
        for part in _LASTING:
            pipe.expire(key(self._id, part), self._link.ttl)
        if not all((await pipe.execute())[-len(_LASTING) :]):
            raise ConnectionError("it has lost this crawl's streams")

    async def _send_all(self) -> None:
        while True:
            await self._mail.wait()
            self._mail.clear()
            batch, self._outbox = self._outbox, []
            pipe = self._redis.pipeline(transaction=False)
            for lane, fields in batch:
                pipe.xadd(key(self._id, lane), fields, nomkstream=True)
            for (lane, fields), entry in zip(batch, await pipe.execute(), strict=True):
                if entry is None:
                    self.workers.pop(lane, None)
                    self._end([fields.get("task", "")], "returned")

    async def _listen(self) -> None:
        stream, last = key(self._id, "answers"), b"0"
        while True:
            pipe = self._redis.pipeline(transaction=False)
            pipe.xtrim(stream, minid=last, approximate=False).xread({stream: last}, count=100, block=1000)
            for _, entries in (await pipe.execute())[1] or ():
                last = entries[-1][0]
                for _, fields in entries:
                    self._receive(fields)

    def _receive(self, fields: dict[bytes, bytes]) -> None:
        number, state = _number(fields), fields.get(b"state")
        if state == b"started":
            if attempt := self.attempts.get(number):
                attempt.started.set()
        elif state == b"returned":
            self._end([number], "returned")
        else:
            self._end([number], Message(parse(fields.get(b"data")), fields.get(b"body", b"")))

    async def _watch(self) -> None:
        while True:
            await self._renew(self._redis.pipeline(transaction=False))
            self._note(await WORKERS.read(self._redis))
            live = {FETCH, RENDER, *self.workers}
            self._end([number for number, attempt in self.attempts.items() if attempt.lane not in live], "returned")
            await self._reclaim(sorted({attempt.lane for attempt in self.attempts.values()}))
            await asyncio.sleep(BEAT)

    def _note(self, workers: dict[str, dict[str, Any]]) -> None:
        self.workers, self.refusals = {}, {}
        for name, record in workers.items():
            if record.get("version") != VERSION:
                self.refusals[name] = f"it is version {record.get('version')} and this is {VERSION}; install the same"
            elif not all(type(record.get(part)) is kind for part, kind in _RECORD.items()):
                self.refusals[name] = "its record in Redis cannot be read"
            elif refusal := record["refused"].get(self._id):
                self.refusals[name] = str(refusal)
            else:
                self.workers[name] = record

    async def _reclaim(self, lanes: list[str]) -> None:
        """A live worker claims its own tasks again at every beat, so only a dead one's grow idle."""
        pipe = self._redis.pipeline(transaction=False)
        for lane in lanes:
            pipe.xautoclaim(key(self._id, lane), GROUP, "coordinator", int(self._link.timeout * 1000), count=1000)
        for lane, found in zip(lanes, await pipe.execute(raise_on_error=False), strict=True):
            if isinstance(found, Exception):
                if lane in _LASTING:  # A worker's own lane goes when the worker does.
                    raise found
            elif found[1]:
                stream, entries = key(self._id, lane), [entry for entry, _ in found[1]]
                await self._redis.pipeline().xack(stream, GROUP, *entries).xdel(stream, *entries).execute()
                self._end([_number(fields) for _, fields in found[1]], "died")


def _number(fields: dict[bytes, bytes]) -> str:
    return fields.get(b"task", b"").decode(errors="replace")
