"""Ending tasks that talk to Redis. On Python 3.11 its client's `wait_for` now and then swallows a cancellation."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    left = set(tasks)
    while left:
        for task in left:
            task.cancel()
        done, left = await asyncio.wait(left, timeout=0.05)
        for task in done:
            if not task.cancelled():
                task.exception()  # Or asyncio would log it.


async def race(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run them until one ends, and raise what that one raised."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        await asyncio.shield(cancel(tasks))
