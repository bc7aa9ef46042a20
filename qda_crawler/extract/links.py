"""Resolves links, removes URL parameters that do not change a page, and checks URLs against a site's hosts."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_plus, urljoin, urlsplit

from lxml import etree
from w3lib.url import safe_url_string

from qda_crawler.canonical import is_simple_url
from qda_crawler.extract.select import Document

_ALWAYS_IGNORED = re.compile(
    r"utm_.*|fbclid|gclid|msclkid|phpsessid|jsessionid|aspsessionid.*|cfid|cftoken|oscsid|zenid",
    re.IGNORECASE,
)
#: These parameters are session ids only if their value is a long token. `sid=12` or a UUID may identify a station.
_SESSION_PARAMETER = re.compile(r"(sid=(?!\w{8}(-\w{4}){3}-)|sessid=|session_?id=)(?!\d*$)[\w.%-]{16,}", re.IGNORECASE)
_PATH_SESSION = re.compile(r";jsessionid=[^/?#]*", re.IGNORECASE)
_PLAIN_RELATIVE = re.compile(r"[\w./-]+", re.ASCII)
_HREFS = etree.XPath("descendant-or-self::*[self::a or self::area or self::link]/@href", smart_strings=False)


def without_ignored_params(url: str, ignored: Iterable[str] = ()) -> str:
    """Return the URL without tracking parameters, session ids and the parameters in `ignored`."""
    if "?" not in url and ";" not in url:
        return url
    address, hash_sign, fragment = url.partition("#")
    path, _, query = address.partition("?")
    kept = [
        pair
        for pair in query.split("&")
        if pair
        and (name := unquote_plus(pair.partition("=")[0])) not in ignored
        and not _ALWAYS_IGNORED.fullmatch(name)
        and not _SESSION_PARAMETER.fullmatch(pair)
    ]
    address = _PATH_SESSION.sub("", path)
    if kept:
        address += "?" + "&".join(kept)
    return address + hash_sign + fragment


def without_anchor(url: str, keep_routes: bool = False) -> str:
    """Return the URL without its fragment. With `keep_routes`, a route such as `#/p/1` or `#page=2` is kept."""
    address, _, fragment = url.partition("#")
    return url if keep_routes and (fragment.startswith("!") or "/" in fragment or "=" in fragment) else address


@lru_cache(maxsize=4096)
def host_of(url: str) -> str:
    """Return the host in lower case, with its port unless that is 80 or 443. Return "" if the URL is not HTTP(S)."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return ""
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return ""
    return parts.hostname if port in (None, 80, 443) else f"{parts.hostname}:{port}"


def is_on_hosts(url: str, hosts: frozenset[str]) -> bool:
    """Return True if the URL is on one of the hosts. The entry `name:*` matches every port of a host."""
    host = host_of("/".join(url.split("/", 3)[:3]))
    return bool(host) and (host in hosts or re.sub(r":\d+$", "", host) + ":*" in hosts)


def base_of(document: Document) -> str:
    for base in document.root.iter("base") if document.kind == "html" else ():
        if base.get("href") is not None and next(base.iterancestors("template", "noscript", "svg"), None) is None:
            return resolve(document.url, base.get("href")) or document.url
    return document.url


def resolve(base: str, href: str, encoding: str = "utf-8") -> str | None:
    """Return the absolute URL of a link, or None if the link is not a valid HTTP(S) URL."""
    href = href.strip()
    if _PLAIN_RELATIVE.fullmatch(href) and "?" not in base and "#" not in base and base.count("/") > 2:
        base = base[: base.rindex("/") + 1]  # This lets all pages of one folder share the cache entries.
    elif href.startswith(("http://", "https://")):
        base = ""
    return _resolve(base, href, encoding)


@lru_cache(maxsize=16384)
def _resolve(base: str, href: str, encoding: str) -> str | None:
    try:
        url = urljoin(base, href)
        if not is_simple_url(url) or "/." in url:
            url = safe_url_string(url, "utf-8" if encoding.startswith("utf") else encoding)
    except ValueError:
        return None
    return url if url.startswith(("http://", "https://")) else None


def hrefs(matches: Iterable[Any]) -> list[str]:
    """Return the link targets in a selector's matches. A text is a target itself; an element gives its `href`s."""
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
