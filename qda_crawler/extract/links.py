"""Addresses: resolving links, dropping what does not change a page, and keeping to a site's hosts."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_plus, urljoin, urlsplit

from lxml import etree
from w3lib.url import safe_url_string

from qda_crawler.canonical import bare_page
from qda_crawler.extract.select import Document

_ALWAYS_IGNORED = re.compile(
    r"utm_.*|fbclid|gclid|msclkid|phpsessid|jsessionid|aspsessionid.*|cfid|cftoken|oscsid|zenid",
    re.IGNORECASE,
)
#: These name a session only when they hold a long token: `sid=12` may well be a station, and so may a UUID.
_MAYBE_SESSION = re.compile(r"(sid=(?!\w{8}(-\w{4}){3}-)|sessid=|session_?id=)(?!\d*$)[\w.%-]{16,}", re.IGNORECASE)
_PATH_SESSION = re.compile(r";jsessionid=[^/?#]*", re.IGNORECASE)
_PLAIN_RELATIVE = re.compile(r"[\w./-]+", re.ASCII)
_HREFS = etree.XPath("descendant-or-self::*[self::a or self::area or self::link]/@href", smart_strings=False)


def without_noise(url: str, ignored: Iterable[str] = ()) -> str:
    """The address without tracking parameters, session ids and the site's own ignored parameters."""
    if "?" not in url and ";" not in url:
        return url
    address, mark, fragment = url.partition("#")
    path, _, query = address.partition("?")
    kept = [
        pair
        for pair in query.split("&")
        if pair
        and (name := unquote_plus(pair.partition("=")[0])) not in ignored
        and not _ALWAYS_IGNORED.fullmatch(name)
        and not _MAYBE_SESSION.fullmatch(pair)
    ]
    return _PATH_SESSION.sub("", path) + "?" * bool(kept) + "&".join(kept) + mark + fragment


def without_anchor(url: str, keep_routes: bool = False) -> str:
    """A fragment is a place in a page, unless a browser takes it for a route such as `#/p/1` or `#page=2`."""
    address, _, fragment = url.partition("#")
    return url if keep_routes and (fragment.startswith("!") or "/" in fragment or "=" in fragment) else address


@lru_cache(maxsize=4096)
def host_of(url: str) -> str:
    """The host in lower case, with its port where that is not the usual one. Empty for other schemes."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return ""
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return ""
    return parts.hostname if port in (None, 80, 443) else f"{parts.hostname}:{port}"


def within(url: str, hosts: frozenset[str]) -> bool:
    """Whether an address is on one of the hosts. `name:*` stands for every port of a host."""
    host = host_of("/".join(url.split("/", 3)[:3]))
    return bool(host) and (host in hosts or re.sub(r":\d+$", "", host) + ":*" in hosts)


def base_of(document: Document) -> str:
    base = document.root.find("head/base[@href]") if document.kind == "html" else None
    return document.url if base is None else resolve(document.url, base.get("href")) or document.url


def resolve(base: str, href: str, encoding: str = "utf-8") -> str | None:
    """The absolute address of a link, or None where it is no web address."""
    href = href.strip()
    if _PLAIN_RELATIVE.fullmatch(href) and "?" not in base and "#" not in base and base.count("/") > 2:
        base = base[: base.rindex("/") + 1]  # Pages of one folder then share the cache.
    elif href.startswith(("http://", "https://")):
        base = ""
    return _resolve(base, href, encoding)


@lru_cache(maxsize=16384)
def _resolve(base: str, href: str, encoding: str) -> str | None:
    try:
        url = urljoin(base, href)
        if not bare_page(url) or "/." in url:
            url = safe_url_string(url, "utf-8" if encoding.startswith("utf") else encoding)
    except ValueError:
        return None
    return url if url.startswith(("http://", "https://")) else None


def hrefs(matches: Iterable[Any]) -> list[str]:
    """The link texts behind a selector's matches: texts as they are, elements by the links in them."""
    found: list[str] = []
    for match in matches:
        if isinstance(match, str):
            found.append(match)
        elif etree.iselement(match):
            if (href := match.get("href")) is not None:
                found.append(href)
            else:
                found += _HREFS(match)
    return found
