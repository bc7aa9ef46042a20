"""What a worker does for one crawl: make an exchange, and read the page."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from redis import RedisError
from scrapy import Request
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware
from scrapy.http import HtmlResponse, Response
from scrapy.settings import Settings
from scrapy.signals import engine_stopped
from scrapy.utils.response import get_meta_refresh

from qda_crawler._scrapy_compat import EnginelessCrawler
from qda_crawler.cluster.messages import Message, pack_error, pack_headers, pack_page, unpack_request
from qda_crawler.cluster.offer import Offer, shared
from qda_crawler.cluster.turns import Turns
from qda_crawler.cluster.veil import deep
from qda_crawler.crawl.failures import describe
from qda_crawler.errors import FatalError, PageError
from qda_crawler.extract.page import PageReader
from qda_crawler.sitefile.load import read_secrets
from qda_crawler.sitefile.secrets import Secrets

if TYPE_CHECKING:
    from qda_crawler.cluster.rendering import WorkerRenderer

logger = logging.getLogger(__name__)
# Off the event loop, so that a huge page does not stop the signs of life. One thread, as readers keep caches.
_READING = ThreadPoolExecutor(1, "reading")


class _WorkerCrawler(EnginelessCrawler):
    """Also has the cookie middleware, whose jars the renderer uses."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "worker")
        self._cookies = CookiesMiddleware()

    def get_downloader_middleware(self, cls: type[Any]) -> Any:
        return self._cookies if cls is CookiesMiddleware else None


class Service:
    """Raises InputError where this worker lacks one of the site's secrets."""

    def __init__(self, name: str, offer: Offer, settings: Settings) -> None:
        self.name = name
        site = offer.read_site(name)
        self.secrets = read_secrets(site, name) if site else Secrets({})
        self._veil = offer.veil(site, self.secrets.values)
        self._reader = PageReader(site, frozenset(self._veil.show_all(offer.hosts))) if site else None
        settings = settings.copy()
        settings.setdict(shared(offer.settings), "spider")
        # The coordinator limits each host. Here this is the number of connections that are kept open.
        settings.set("CONCURRENT_REQUESTS_PER_DOMAIN", settings.getint("CONCURRENT_REQUESTS") or 256, "cmdline")
        self._crawler = crawler = _WorkerCrawler(settings)
        self._handlers = DownloadHandlers(crawler)
        self._proxies = HttpProxyMiddleware.from_crawler(crawler) if settings.getbool("HTTPPROXY_ENABLED") else None
        self._unpacker = HttpCompressionMiddleware(crawler=crawler) if settings.getbool("COMPRESSION_ENABLED") else None
        self._renderer: WorkerRenderer | None = None
        self._quickest: dict[str, float] = {}

    async def perform(self, task: Message, turns_at: Callable[[str, float], Turns]) -> Message | None:
        """None where the host must be left alone for long.

        Raises RedisError, and FatalError where this worker has no browser. Any other failure is the answer.
        """
        try:
            request, turns = unpack_request(task, self._veil), turns_at(task.data["turn"], task.data["delay"])
            if not await turns.approach():
                return None
            if self._proxies and "proxy" not in request.meta:
                self._proxies.process_request(request)
            if request.meta.get("browser"):
                response, more = await self._render(request, task, turns)
            else:
                response, more = await self._download(request, task.data["turn"], turns), {"url": None}
            await turns.heed(response)
            response.request = request
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(_READING, self._answer, request, response, task.data["role"], more)
        except (RedisError, FatalError):
            raise
        except Exception as error:
            logger.debug("A task of %s failed", self.name, exc_info=True)
            return Message({"error": pack_error(error, self._veil)})

    def end_lease(self, lease: str) -> None:
        if self._renderer:
            self._renderer.forget(lease)

    async def close(self) -> None:
        if self._renderer:
            await self._renderer.close()
        await self._crawler.signals.send_catch_log_async(engine_stopped)

    async def _download(self, request: Request, host: str, turns: Turns) -> Response:
        await turns.take()
        began = time.monotonic()
        response = await self._handlers.download_request_async(request)
        if turns.delay:
            # An answer that took longer than the quickest may have lost the time on its way there, as when a
            # connection is set up. The delay counts from when the host may have seen it.
            taken = time.monotonic() - began
            await turns.hold(turns.delay - self._quickest.get(host, 0))
            self._quickest[host] = min(taken, self._quickest.get(host, taken))
        return response

    async def _render(self, request: Request, task: Message, turns: Turns) -> tuple[Response, dict[str, Any]]:
        from qda_crawler.cluster.rendering import WorkerRenderer

        veil = self._veil
        renderer = self._renderer = self._renderer or WorkerRenderer(self._crawler)
        response, changed = await renderer.render_with(request, veil.show_all(task.data.get("cookies")), turns)
        return response, {
            "url": veil.hide_url(response.url),
            "cookies": veil.hide_all(changed),
            "browser_result": deep(self._hide_as_cell, request.meta["browser_result"]),
        }

    def _hide_as_cell(self, text: str) -> str:
        return text if self.secrets.mask_cell(text) == text else self._veil.hide(text)

    def _answer(self, request: Request, response: Response, role: Any, more: dict[str, Any]) -> Message:
        veil, response = self._veil, self._decompressed(request, response)
        data = more | {
            "status": response.status,
            "headers": pack_headers(response.headers, veil.hide, veil.hide_url),
            "flags": response.flags,
            "size": len(response.body),
            "latency": request.meta.get("download_latency"),
        }
        if role is None or self._reader is None:
            return Message(data, veil.hide_body(response.body))
        if response.status == 304 and self.secrets:  # It is compared with the stored page's address.
            data["url"] = self.secrets.mask(response.url)
        if response.status < 300:
            try:
                data["page"] = pack_page(self._reader.read(response, role), self._reader.site.shape, self.secrets, veil)
            except Exception as error:
                data["unread"] = veil.hide(describe(error))
        return Message(data, veil.hide_body(response.body) if _may_redirect(response) else b"")

    def _decompressed(self, request: Request, response: Response) -> Response:
        try:
            result = self._unpacker.process_response(request, response) if self._unpacker else response
        except OSError as error:  # Raised by a download, it would be retried.
            raise PageError(describe(error)) from None
        assert isinstance(result, Response)
        return result


def _may_redirect(response: Response) -> bool:
    """Whether it has a meta refresh, which is for the coordinator's middleware to judge."""
    suspect = b"refresh" in response.body[:8192].lower()
    return suspect and isinstance(response, HtmlResponse) and bool(get_meta_refresh(response, ignore_tags=())[1])
