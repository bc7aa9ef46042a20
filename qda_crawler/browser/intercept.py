"""What a tab may request, and which of its requests carry the Scrapy request's headers."""

import base64
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from scrapy import Request

from qda_crawler.browser.devtools import Message

UNSEEN = ("Image", "Font", "Media")
# The browser sends these itself, or they would make it fail: a 304 says nothing of what scripts will show.
WITHHELD = {
    "accept-encoding",
    "accept-language",
    "connection",
    "content-length",
    "cookie",
    "host",
    "if-modified-since",
    "if-none-match",
    "proxy-authorization",
    "user-agent",
}
FIRST_ONLY = {"accept", "content-type", "referer"}


class Interceptor:
    def __init__(self, request: Request, blocked: Sequence[re.Pattern[str]], *, scripted: bool) -> None:
        self._url = urlsplit(request.url)
        self._method, self._body = request.method, request.body
        self._hosts: Sequence[str] | None = request.meta.get("allowed_hosts")
        self._blocked = blocked
        self._unseen = UNSEEN if scripted else ()
        # A spider may open a file with its own driver. No web page can lead there.
        self._schemes = {"http", "https"} | (set() if scripted else {self._url.scheme})
        headers = {str(name).lower(): value for name, value in request.headers.to_unicode_dict().items()}
        self._first: dict[str, str] | None = {k: v for k, v in headers.items() if k not in WITHHELD and v}
        self._always = {name: value for name, value in self._first.items() if name not in FIRST_ONLY}
        self._proxy_login = headers.get("proxy-authorization", "").removeprefix("Basic ")
        self._challenged: set[str] = set()
        self.refusal: str | None = None

    def scope(self) -> Message:
        """Arguments of Fetch.enable. Each paused request costs a round trip, so few are."""
        if self._always or self._blocked or self._proxy_login:
            return {"patterns": [{"urlPattern": "*"}], "handleAuthRequests": bool(self._proxy_login)}
        return {"patterns": [{"resourceType": kind} for kind in ("Document", *self._unseen)]}

    def admits(self, url: str) -> bool:
        """Whether the tab may show this address. If not, ``refusal`` says why."""
        parts = urlsplit(url)
        if parts.scheme not in self._schemes:
            self.refusal = f"the page led to a {parts.scheme}: address, and only http and https are read"
        elif self._hosts is not None and parts.hostname not in (*self._hosts, self._url.hostname):
            self.refusal = f"the page led to another host, {parts.hostname}; if that is right, add it to follow.hosts"
        return self.refusal is None

    def decide(self, event: Message, frame: str) -> tuple[str, Message]:
        """The answer to a Fetch.requestPaused event."""
        url = event["request"]["url"]
        is_page = event["resourceType"] == "Document" and event["frameId"] == frame
        if is_page:
            allowed = self.admits(url)
        else:
            allowed = event["resourceType"] not in self._unseen and not any(p.search(url) for p in self._blocked)
        if not allowed:
            return "Fetch.failRequest", {"errorReason": "BlockedByClient"}
        if not self._is_own(url):
            return "Fetch.continueRequest", {}
        own = {name.lower(): value for name, value in event["request"]["headers"].items()}
        headers, changes = self._always | own, {}
        if is_page and self._first is not None:
            headers, self._first = own | self._first, None
            if self._method != "GET":
                changes = {"method": self._method, "postData": base64.b64encode(self._body).decode()}
        return "Fetch.continueRequest", {
            "headers": [{"name": k, "value": v} for k, v in headers.items()],
            **changes,
        }

    def credentials(self, event: Message) -> Message:
        """The answer to a Fetch.authRequired event: the proxy's password, to the proxy, once."""
        if event["authChallenge"].get("source") != "Proxy" or event["requestId"] in self._challenged:
            return {"response": "CancelAuth"}
        self._challenged.add(event["requestId"])
        user, _, password = base64.b64decode(self._proxy_login).decode("latin-1").partition(":")
        return {"response": "ProvideCredentials", "username": user, "password": password}

    def _is_own(self, url: str) -> bool:
        parts = urlsplit(url)
        same_place = (parts.hostname, parts.port) == (
            self._url.hostname,
            _port(self._url.scheme, self._url.port),
        )
        return same_place and parts.scheme in {self._url.scheme, "https"}


def _port(scheme: str, port: int | None) -> int | None:
    return None if (scheme, port) in {("http", 80), ("https", 443)} else port
