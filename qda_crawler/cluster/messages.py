"""Requests, pages and errors as JSON. A body travels beside its message, as bytes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scrapy import Request, exceptions
from scrapy.core.downloader.handlers.http11 import TunnelError
from scrapy.http import Headers
from twisted.internet import error as twisted

from qda_crawler._scrapy_compat import proxy_is_from_environment
from qda_crawler.browser.errors import RenderError, StallError
from qda_crawler.cluster.veil import Veil, as_bytes, as_text, deep
from qda_crawler.crawl.failures import describe
from qda_crawler.errors import PageError
from qda_crawler.items import Page, RowShape
from qda_crawler.search.secret_masking import page_text_masker
from qda_crawler.sitefile.secrets import Secrets

#: All of a request's `meta` that a download looks at.
_META = (
    "allowed_hosts",
    "browser",
    "download_fail_on_dataloss",
    "download_maxsize",
    "download_timeout",
    "download_warnsize",
    "proxy",
)
_ADDRESS_HEADERS = (b"Location", b"Referer")
#: The errors that keep their type, and with it their retries and their wording. No other name is ever looked up.
_ERRORS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (
        RenderError,
        StallError,
        PageError,
        exceptions.CannotResolveHostError,
        exceptions.DownloadCancelledError,
        exceptions.DownloadConnectionRefusedError,
        exceptions.DownloadFailedError,
        exceptions.DownloadTimeoutError,
        exceptions.IgnoreRequest,
        exceptions.ResponseDataLossError,
        exceptions.UnsupportedURLSchemeError,
        TunnelError,
        twisted.ConnectError,
        twisted.ConnectionDone,
        twisted.ConnectionLost,
        OSError,
    )
}


@dataclass(frozen=True, slots=True)
class Message:
    data: dict[str, Any]
    body: bytes = b""


def pack_headers(headers: Headers, change: Callable[[str], str], change_url: Callable[[str], str]) -> dict[str, Any]:
    return {
        as_text(name): [(change_url if name in _ADDRESS_HEADERS else change)(as_text(value)) for value in values]
        for name, values in headers.items()
    }


def unpack_headers(packed: dict[str, Any], veil: Veil) -> Headers:
    headers = Headers()
    for name, values in packed.items():
        show = veil.show_url if as_bytes(name) in _ADDRESS_HEADERS else veil.show
        headers[as_bytes(name)] = [as_bytes(show(value)) for value in values]
    return headers


def pack_request(request: Request, veil: Veil) -> Message:
    meta = {name: request.meta[name] for name in _META if name in request.meta}
    headers = pack_headers(request.headers, veil.hide, veil.hide_url)
    if proxy_is_from_environment(request):
        # It is from this machine's environment, and a worker has its own.
        meta.pop("proxy", None)
        headers.pop("Proxy-Authorization", None)
    data = {
        "url": veil.hide_url(request.url),
        "method": request.method,
        "headers": headers,
        "meta": veil.hide_all(meta),
    }
    return Message(data, veil.hide_body(request.body))


def unpack_request(message: Message, veil: Veil) -> Request:
    data = message.data
    url, headers = veil.show_url(data["url"]), unpack_headers(data["headers"], veil)
    if not url.lower().startswith(("http://", "https://")):
        raise PageError("workers fetch only http and https addresses")
    meta = veil.show_all({name: data["meta"][name] for name in _META if name in data["meta"]})
    body = veil.show_body(message.body, headers.get("Content-Type") or b"")
    return Request(url, method=data["method"], headers=headers, body=body, meta=meta)


def pack_page(page: Page, shape: RowShape, secrets: Secrets, veil: Veil) -> dict[str, Any]:
    """What is to be requested gets tokens. What is to be stored is masked just as a local run masks it."""
    if not secrets:
        return vars(page)
    return vars(page) | {
        "url": secrets.mask(page.url),
        "lacks": page.lacks and secrets.mask(page.lacks),
        "text": page.text and page_text_masker(secrets)(page.text),
        "links": deep(veil.hide_url, page.links),
        "next": deep(veil.hide_url, page.next),
        "rows": [secrets.mask_row(row, shape) for row in page.rows],
        "link_rows": [secrets.mask_row(row, shape) for row in page.link_rows],
        "rejects": [secrets.mask_reject(reject) for reject in page.rejects],
    }


def unpack_page(data: dict[str, Any], veil: Veil) -> Page:
    page = Page.from_json(data)
    page.links, page.next = veil.show_all(page.links), veil.show_all(page.next)
    return page


def pack_error(error: Exception, veil: Veil) -> list[str]:
    kind = next((kind for kind in type(error).__mro__ if _ERRORS.get(kind.__name__) is kind), None)
    # Twisted's errors start with a sentence of their class, which the rebuilt one adds again.
    text = str(error).removeprefix(str(kind()).rstrip(".") + ": ") if kind else describe(error)
    return [(kind or PageError).__name__, veil.hide(text)]


def unpack_error(packed: list[str], veil: Veil) -> Exception:
    name, text = packed
    return _ERRORS.get(name, PageError)(veil.show(text))
