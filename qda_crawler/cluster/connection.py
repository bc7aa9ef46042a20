"""The connection to Redis, the names of its keys, and the registries of live workers and crawls."""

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
#: A coordinator and its workers must read pages in the same way. The second part is the message format's version.
VERSION = f"{version('qda-crawler')}/4"
GROUP = "workers"
#: The seconds between two heartbeats.
HEARTBEAT_INTERVAL = 0.25
REDIS_ERRORS = (RedisError, OSError)
FETCH, RENDER = "fetch", "render"
_SOCKET_TIMEOUT = 10
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_BAD_URL = (
    "QDA_REDIS_URL: write it as redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS, "
    "and percent-encode any / ? # or @ in the password"
)


def crawl_key(crawl: str, part: str) -> str:
    """Return the name of one of a crawl's keys.

    `part` is "offer" for the job spec, "answers", or a task queue. A queue is FETCH, RENDER, or a worker's id for the
    listings whose tab that worker has.
    """
    return f"qda:crawl:{crawl}:{part}"


def _seconds_setting(settings: BaseSettings, name: str, default: float, minimum: float) -> float:
    with suppress(TypeError, ValueError):
        if minimum <= (value := settings.getfloat(name, default)) <= 1e9:
            return value
    raise InputError(f'{name}: "{settings[name]}" is not a number of seconds, {minimum:g} or more')


def _from_environment(variable: re.Match[str]) -> str:
    if not (value := os.environ.get(variable[1])):
        raise InputError(f"QDA_REDIS_URL: {variable[0]} is not set in the environment; export {variable[1]}")
    return quote(value, safe="") if "@" in variable.string[variable.end() :] else value


class RedisConnection:
    """No message or error of this class contains the password."""

    def __init__(self, settings: BaseSettings) -> None:
        #: A process that has been silent for this many seconds counts as dead.
        self.timeout = _seconds_setting(settings, "QDA_WORKER_TIMEOUT", 15, 1)
        self.ttl = math.ceil(self.timeout)
        self.max_wait = _seconds_setting(settings, "QDA_WORKER_WAIT", 60, 1)
        url = _VARIABLE.sub(_from_environment, str(settings["QDA_REDIS_URL"]).strip())
        try:
            parts = urlsplit(url)
            # If a password has an unencoded /, the part before it would be read as the port and the rest as the
            # database.
            is_malformed = "@" in parts.query + parts.fragment or not re.fullmatch(r"/?\d*", parts.path)
            if is_malformed and parts.scheme != "unix":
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
    def as_fatal_errors(self) -> Iterator[None]:
        """Turn Redis errors into a FatalError with advice."""
        try:
            yield
        except REDIS_ERRORS as error:
            raise FatalError(self.describe(error)) from None

    async def wait(self) -> None:
        """Wait until Redis responds, even with an error. After a boot it may start later than a worker."""
        deadline, warned = time.monotonic() + self.max_wait, False
        while time.monotonic() < deadline:
            try:
                with suppress(AuthenticationError, ResponseError):
                    await self.redis.ping()
                return
            except REDIS_ERRORS as error:
                if not warned:
                    logger.warning("%s; trying for %g s", self.describe(error), self.max_wait)
                warned = True
            await asyncio.sleep(HEARTBEAT_INTERVAL)

    async def check(self) -> None:
        with self.as_fatal_errors():
            found = str((await self.redis.info("server")).get("redis_version"))
        if re.match(r"[0-6]\.", found):
            raise FatalError(f"Redis at {self.address} is version {found}; workers need Redis 7 or Valkey")


@dataclass(frozen=True)
class Registry:
    """A set of ids. Each has a record that expires unless its owner renews it."""

    kind: str

    def record_key(self, member: str) -> str:
        return f"qda:{self.kind}:{member}"

    @property
    def _members_key(self) -> str:
        return f"qda:{self.kind}s"

    def register(self, pipe: Any, member: str, record: dict[str, Any], ttl: int) -> None:
        pipe.set(self.record_key(member), json.dumps(record), ex=ttl)
        pipe.sadd(self._members_key, member)
        pipe.expire(self._members_key, ttl, nx=True)
        pipe.expire(self._members_key, ttl, gt=True)

    def unregister(self, pipe: Any, member: str) -> None:
        pipe.delete(self.record_key(member))
        pipe.srem(self._members_key, member)

    async def read(self, redis: Any) -> dict[str, dict[str, Any]]:
        members = sorted(member.decode(errors="replace") for member in await redis.smembers(self._members_key))
        texts = await redis.mget([self.record_key(member) for member in members]) if members else []
        if expired := [member for member, text in zip(members, texts, strict=True) if text is None]:
            await redis.srem(self._members_key, *expired)
        records = {member: parse_object(text) for member, text in zip(members, texts, strict=True)}
        return {member: record for member, record in records.items() if record}


def parse_object(text: bytes | None) -> dict[str, Any]:
    """Return the JSON object in the text, or an empty dict if the text is anything else."""
    try:
        data = json.loads(text or "")
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


WORKERS, CRAWLS = Registry("worker"), Registry("crawl")
