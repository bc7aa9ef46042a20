"""w3lib's canonical form of a URL, without w3lib's cost for the URLs that are usual."""

import re
from urllib.parse import quote_plus, unquote_to_bytes

from w3lib.url import canonicalize_url

# These match only what w3lib leaves as it is. It rewrites a host that ends in a number, even a hexadecimal
# one, as an IPv4 address, and it decodes the escapes that a path does not need.
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_NAME = r"[a-z0-9_.-]++(?<=[g-wyz])|(?:[a-z0-9_-]++\.)*+[a-z][a-z0-9-]*+"
_HOST = rf"(?:{_NAME}|{_OCTET}(?:\.{_OCTET}){{3}})"
_PORT = r":(?:[1-5][0-9]{4}|6[0-4][0-9]{3}|[1-9][0-9]{0,3})"
_TEXT = r"[A-Za-z0-9/_.~!$&'()*+,=:@-]*+"
_ESCAPE = r"%(?:2[02]|3[CE]|[89A-F][0-9A-F])"
_PAGE = rf"https?://{_HOST}(?:/|{_PORT}/){_TEXT}"

# A URL that matches this and has no "/." is its own canonical form.
bare_page = re.compile(_PAGE).fullmatch
_usual = re.compile(rf"({_PAGE}(?:{_ESCAPE}{_TEXT})*+)(?:\?([!\"$-~]*+))?(?:#[!-~]*+)?").fullmatch
_plain = re.compile(r"[\w.~-]*+=[\w.~-]*+(?:&[\w.~-]*+=[\w.~-]*+)*+", re.ASCII).fullmatch
_respell = re.compile(r"%[0-9A-Fa-f]{2}|[^\w.~+-]", re.ASCII).sub


class _Spellings(dict[str, str]):
    """The canonical spelling of an escape or a sign in a query. There are about 500 of them."""

    def __missing__(self, text: str) -> str:
        self[text] = quote_plus(unquote_to_bytes(text))
        return self[text]


_SPELLINGS = _Spellings()


def canonical_url(url: str) -> str:
    """Return what `w3lib.url.canonicalize_url(url)` returns."""
    if bare_page(url) and "/." not in url:
        return url
    usual = _usual(url)
    if usual is None or "/." in usual[1]:  # it may be a dot segment
        return canonicalize_url(url)
    page, query = usual.groups()
    if query:
        query = _canonical_query(query)
    return f"{page}?{query}" if query else page


def _canonical_query(query: str) -> str:
    if _plain(query):
        return "&".join(map("=".join, sorted([pair.split("=") for pair in query.split("&")])))
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    if len(pairs) > 1:
        pairs.sort(key=lambda pair: (_decoded(pair[0]), _decoded(pair[2])))
    return "&".join([f"{_spelled(name)}={_spelled(value)}" for name, _, value in pairs])


def _decoded(text: str) -> bytes:
    return unquote_to_bytes(text.replace("+", " "))


def _spelled(text: str) -> str:
    return _respell(lambda found: _SPELLINGS[found[0]], text.replace("%20", "+"))
