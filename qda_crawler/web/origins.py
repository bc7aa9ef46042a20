"""Writes host names and origins as browsers send them, so that they can be compared with a request's headers."""

from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import Self
from urllib.parse import urlsplit

from w3lib.url import safe_url_string

from qda_crawler.errors import InputError

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class WebOrigin:
    scheme: str
    #: A name in lower case and ASCII, or an IP address without brackets.
    host: str
    port: int

    @classmethod
    def parse(cls, url: str) -> Self | None:
        """Return None unless the URL has only the scheme http or https, a host, and perhaps a port."""
        try:
            parts = urlsplit(safe_url_string(url))
            host = parts.hostname or ""
            if ":" in host:
                host = IPv6Address(host).compressed
        except ValueError:
            return None
        has_more = "@" in parts.netloc or parts.path.strip("/") or parts.query or parts.fragment
        if parts.scheme not in _DEFAULT_PORTS or not host or has_more:
            return None
        return cls(parts.scheme, host, parts.port or _DEFAULT_PORTS[parts.scheme])

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _DEFAULT_PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{host}{port}"


def public_origin(url: str) -> WebOrigin:
    origin = WebOrigin.parse(url.strip())
    if origin is None:
        raise InputError("--public-url: give a scheme and a host with no path, such as https://qda.example.org")
    return origin


def host_name(name: str) -> str:
    origin = WebOrigin.parse(f"http://{name}")
    return origin.host if origin else name
