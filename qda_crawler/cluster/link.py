"""The connection to Redis, the names of the keys in it, and the lists of who is there."""

import asyncio
import json
import logging
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, urlsplit

from scrapy.settings import BaseSettings

from qda_crawler.errors import FatalError, InputError, QdaError
from qda_crawler.sitefile.secrets import Secrets

try:
    from redis import AuthenticationError, RedisError, ResponseError
    from redis.asyncio import BlockingConnectionPool, Redis
except ImportError:
    raise QdaError(
        "QDA_REDIS_URL needs the redis package; in qda_crawler's checkout, run: pip install '.[redis]'"
    ) from None

logger = logging.getLogger(__name__)
#: Coordinator and worker must read pages alike. The second part counts changes to their messages.
VERSION = f"{version('qda-crawler')}/2"
GROUP = "workers"
#: Seconds between signs of life.
BEAT = 0.25
FAULTS = (RedisError, OSError)
FETCH, RENDER = "fetch", "render"
_SOCKET_TIMEOUT = 10
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_BAD_URL = (
    "QDA_REDIS_URL: write it as redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS, "
    "and percent-encode any / ? # or @ in the password"
)


def key(crawl: str, part: str) -> str:
    """`part` is "offer", "answers" or a lane: FETCH, RENDER, or a worker's id for the lists that it clicks through."""
    return f"qda:crawl:{crawl}:{part}"


def seconds(settings: BaseSettings, name: str, default: float, least: float) -> float:
    with suppress(TypeError, ValueError):
        if least <= (value := settings.getfloat(name, default)) <= 1e9:
            return value
    raise InputError(f'{name}: "{settings[name]}" is not a number of seconds, {least:g} or more')


def _from_environment(variable: re.Match[str]) -> str:
    if not (value := os.environ.get(variable[1])):
        raise InputError(f"QDA_REDIS_URL: {variable[0]} is not set in the environment; export {variable[1]}")
    return quote(value, safe="") if "@" in variable.string[variable.end() :] else value


class Link:
    """Nothing that this says or raises holds the password."""

    def __init__(self, settings: BaseSettings) -> None:
        #: A process that has been silent for this many seconds counts as dead.
        self.timeout = seconds(settings, "QDA_WORKER_TIMEOUT", 15, 1)
        self.ttl = math.ceil(self.timeout)
        self.patience = seconds(settings, "QDA_WORKER_WAIT", 60, 1)
        url = _VARIABLE.sub(_from_environment, str(settings["QDA_REDIS_URL"]).strip())
        try:
            parts = urlsplit(url)
            # The tail of a password with a bare / in it would be taken for the database, and its head for the port.
            stray = "@" in parts.query + parts.fragment or not re.fullmatch(r"/?\d*", parts.path)
            if stray and parts.scheme != "unix":
                raise InputError(_BAD_URL)
            pool = BlockingConnectionPool.from_url(
                url, protocol=2, socket_timeout=_SOCKET_TIMEOUT, socket_connect_timeout=_SOCKET_TIMEOUT, timeout=None
            )
            pool.make_connection()  # type: ignore[no-untyped-call]
        except (ValueError, TypeError, RedisError):
            raise InputError(_BAD_URL) from None
        options = pool.connection_kwargs
        self.address = options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
        self._mask = Secrets({"password": options.get("password") or ""}).mask
        # The client's annotations give every command the result types of both its sync and async form.
        self.redis: Any = Redis.from_pool(pool)

    def describe(self, error: BaseException) -> str:
        advice = "the user and password in" if isinstance(error, AuthenticationError) else "that it runs, and"
        cause = self._mask(str(error)).rstrip(".") or type(error).__name__
        return f"Redis at {self.address}: {cause}; check {advice} QDA_REDIS_URL"

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except FAULTS as error:
            raise FatalError(self.describe(error)) from None

    async def wait(self) -> None:
        """Until Redis answers, if only with a refusal. After a boot it may be up later than a worker."""
        deadline, said = time.monotonic() + self.patience, False
        while time.monotonic() < deadline:
            try:
                with suppress(AuthenticationError, ResponseError):
                    await self.redis.ping()
                return
            except FAULTS as error:
                if not said:
                    logger.warning("%s; trying for %g s", self.describe(error), self.patience)
                said = True
            await asyncio.sleep(BEAT)

    async def check(self) -> None:
        with self.explained():
            found = str((await self.redis.info("server")).get("redis_version"))
        if re.match(r"[0-6]\.", found):
            raise FatalError(f"Redis at {self.address} is version {found}; workers need Redis 7 or Valkey")


@dataclass(frozen=True)
class Roster:
    """A set of ids, each with a record that expires unless its owner renews it."""

    kind: str

    def record(self, member: str) -> str:
        return f"qda:{self.kind}:{member}"

    @property
    def _members(self) -> str:
        return f"qda:{self.kind}s"

    def enter(self, pipe: Any, member: str, record: dict[str, Any], ttl: int) -> None:
        pipe.set(self.record(member), json.dumps(record), ex=ttl)
        pipe.sadd(self._members, member)
        pipe.expire(self._members, ttl, nx=True)
        pipe.expire(self._members, ttl, gt=True)

    def leave(self, pipe: Any, member: str) -> None:
        pipe.delete(self.record(member))
        pipe.srem(self._members, member)

    async def read(self, redis: Any) -> dict[str, dict[str, Any]]:
        members = sorted(member.decode(errors="replace") for member in await redis.smembers(self._members))
        texts = await redis.mget([self.record(member) for member in members]) if members else []
        if gone := [member for member, text in zip(members, texts, strict=True) if text is None]:
            await redis.srem(self._members, *gone)
        records = {member: parse(text) for member, text in zip(members, texts, strict=True)}
        return {member: record for member, record in records.items() if record}


def parse(text: bytes | None) -> dict[str, Any]:
    """A JSON object, or an empty one for anything else."""
    try:
        data = json.loads(text or "")
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


WORKERS, CRAWLS = Roster("worker"), Roster("crawl")
