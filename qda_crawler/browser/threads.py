"""Awaiting other threads, under any reactor or none."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from scrapy.utils.asyncio import is_asyncio_available
from twisted.internet.defer import Deferred

T = TypeVar("T")


async def outcome(future: Future[T]) -> T:
    if is_asyncio_available():
        return await asyncio.wrap_future(future)
    from twisted.internet import reactor

    done: Deferred[None] = Deferred()
    future.add_done_callback(lambda _: reactor.callFromThread(done.callback, None))
    await done
    return future.result()


async def in_thread(work: Callable[[], T]) -> T:
    return await outcome(start_thread(work))


def start_thread(work: Callable[[], T]) -> Future[T]:
    """A thread of its own: the reactor's few also resolve host names, and would hold up a forced exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="browser", daemon=True).start()
    return future
