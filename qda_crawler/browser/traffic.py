"""What a tab has asked of the network since its last action, and how that went."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from qda_crawler.browser.devtools import Message

# Scripts count because they carry data (JSONP) or the code that will ask for it.
WATCHED = {"XHR", "Fetch", "Script"}


@dataclass
class Exchange:
    kind: str
    url: str
    status: int = 0
    headers: dict[str, str] = field(default_factory=dict)
    error: str = ""

    @property
    def endpoint(self) -> str:
        """The address without its user and query, which change from call to call and may hold secrets."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def broken(self) -> bool:
        """Whether it failed in a way that no working site intends, unlike a 401 for an anonymous visitor."""
        return bool(self.error) or self.status >= 500 or self.status in {408, 429}

    def __str__(self) -> str:
        return f"{self.endpoint} failed with {self.error}" if self.error else f"{self.endpoint} answered {self.status}"


class Traffic:
    """Written by the DevTools thread and read by the tab's, both under the tab's lock."""

    def __init__(self, frame: str) -> None:
        self._frame = frame
        self.document = Exchange("Document", "about:blank")
        self.pending: dict[str, Exchange] = {}
        self.failed: dict[str, Exchange] = {}
        self.answered = 0
        self.socket_busy = False
        self.events = 0

    def begin_action(self) -> None:
        self.answered = 0
        self.socket_busy = False

    def hear(self, method: str, event: Message) -> bool:
        """Take note of a Network event, and say whether it mattered."""
        if method in {"Network.webSocketFrameSent", "Network.webSocketCreated"}:
            self.socket_busy = True
            return False
        if method == "Network.requestWillBeSent":
            self._start(event)
        if (exchange := self.pending.get(event.get("requestId", ""))) is None:
            return False
        if method == "Network.responseReceived":
            exchange.status, exchange.headers = event["response"]["status"], event["response"]["headers"]
            if exchange.kind == "Document" and exchange.status != 204:
                self._replace_document(exchange)
            elif exchange.status >= 400 or exchange.status == 204 or self._is_unreadable(exchange):
                # Such a body brings no data, and the browser may never report its end.
                self._finish(event["requestId"])
        elif method == "Network.loadingFailed" and event.get("canceled"):
            del self.pending[event["requestId"]]
        elif method in {"Network.loadingFinished", "Network.loadingFailed"}:
            exchange.error = event.get("errorText", "") if exchange.status < 400 else ""
            self._finish(event["requestId"])
        elif method != "Network.requestWillBeSent":
            return False
        self.events += 1
        return True

    def _start(self, event: Message) -> None:
        exchange = Exchange(event.get("type", ""), event["request"]["url"])
        # A worker's script has no loader, and its end is reported to the worker alone.
        if event.get("frameId") != self._frame or not event["loaderId"]:
            return
        watched = exchange.kind in WATCHED and exchange.url.startswith("http")
        if exchange.kind == "Document" or watched:
            self.pending[event["requestId"]] = exchange

    def _is_unreadable(self, exchange: Exchange) -> bool:
        is_foreign = urlsplit(exchange.url)[:2] != urlsplit(self.document.url)[:2]
        is_shared = any(name.lower() == "access-control-allow-origin" for name in exchange.headers)
        return exchange.kind == "Fetch" and is_foreign and not is_shared

    def _replace_document(self, document: Exchange) -> None:
        self.document = document
        self.pending = {key: exchange for key, exchange in self.pending.items() if exchange is document}
        self.failed.clear()

    def _finish(self, key: str) -> None:
        exchange = self.pending.pop(key)
        if exchange.kind == "Document":
            if exchange.error:
                self.document = exchange
        elif exchange.broken or (exchange.status >= 400 and exchange.kind != "Script"):
            if "BLOCKED_BY_CLIENT" not in exchange.error:
                self.failed[exchange.url] = exchange
        else:
            self.failed.pop(exchange.url, None)
            self.answered += exchange.kind != "Script"
