"""Who is at work and how much is waiting, for `scrapy status`."""

from typing import Any

from scrapy.settings import BaseSettings

from qda_crawler.cluster.link import CRAWLS, FETCH, GROUP, RENDER, WORKERS, Link, key

_SHOWN = ("version", "requests", "browsers", "busy", "done")
Records = list[dict[str, Any]]


async def overview(settings: BaseSettings) -> tuple[Records, Records]:
    """The live workers, and the queue of each open crawl."""
    link = Link(settings)
    try:
        with link.explained():
            workers, crawls = await WORKERS.read(link.redis), await CRAWLS.read(link.redis)
            queues = [
                {"crawl": record.get("site"), **await _depth(link.redis, crawl, [FETCH, RENDER, *workers])}
                for crawl, record in crawls.items()
            ]
    finally:
        await link.redis.aclose()
    shown = [{"worker": name} | {part: record.get(part) for part in _SHOWN} for name, record in workers.items()]
    return shown, queues


async def _depth(redis: Any, crawl: str, lanes: list[str]) -> dict[str, int]:
    pipe = redis.pipeline()
    for lane in lanes:
        pipe.xlen(key(crawl, lane)).xpending(key(crawl, lane), GROUP)
    replies = await pipe.execute(raise_on_error=False)
    held = sum(reply["pending"] for reply in replies[1::2] if isinstance(reply, dict))
    return {"queued": sum(reply for reply in replies[::2] if isinstance(reply, int)) - held, "in_progress": held}
