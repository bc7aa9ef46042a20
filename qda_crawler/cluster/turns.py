"""A host's delay across all workers: a key in Redis that exists for as long as the host must be left alone.

It runs on Redis's clock, so the workers' clocks need not agree.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import Any

from scrapy.http import Response

from qda_crawler.cluster.link import BEAT
from qda_crawler.throttle import worker_pause

#: Seconds past the delay that a task may wait in a worker's seat.
_LONG = 1.0


class Turns:
    """One task's turns at its host. `on_first` is awaited as the first begins."""

    def __init__(self, redis: Any, host: str, delay: float, on_first: Callable[[], Awaitable[object]]) -> None:
        self._redis, self._key, self.delay = redis, f"qda:turn:{host}", delay
        self._on_first = on_first if delay else None

    async def approach(self) -> bool:
        """Wait while the host is to be left alone. False where that lasts so long that other crawls need the seat."""
        left = await self._redis.pttl(self._key) / 1000
        near = left <= self.delay + _LONG
        if left > 0:
            await asyncio.sleep(left if near else BEAT)
        return bool(near)

    async def take(self) -> None:
        while self.delay and not await self._redis.set(self._key, 1, nx=True, px=math.ceil(self.delay * 1000)):
            await asyncio.sleep(max(await self._redis.pttl(self._key), 1) / 1000)
        if announce := self._on_first:
            self._on_first = None
            await announce()

    async def hold(self, seconds: float) -> None:
        """Let nobody have a turn for at least this long."""
        if (span := math.ceil(seconds * 1000)) > 0:
            await self._redis.pipeline().set(self._key, 1, nx=True, px=span).pexpire(self._key, span, gt=True).execute()

    async def heed(self, response: Response) -> None:
        """The coordinator slows down too, but other workers may take tasks before it has heard."""
        await self.hold(worker_pause(response.status, response.headers, self.delay))
