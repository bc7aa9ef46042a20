"""Keeping the values of `${NAME}` out of Redis.

The coordinator builds its requests with a token in place of each value. Tokens are letters and digits, which no
encoding changes. A worker puts its own values in, and puts tokens back into all that it sends.
"""

import html
import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from qda_crawler.sitefile.schema import Site
from qda_crawler.sitefile.secrets import MIN_MASKED, Secrets, TextReplacer, encoded_forms
from qda_crawler.sitefile.templates import secret_names

#: A token of the kind "" is encoded as its place demands. The others stand for one spelling of the value.
_KINDS = ("", "raw", "url", "form", "path", "link", "key", "json")
_AUTHORITY = re.compile(r"(?:\w+://|(?=\$\{))(?:[^/?#]*@)?([^/?#]*)")


def authority(template: str) -> str:
    """The part of an address's template that names its host and port."""
    return found[1] if (found := _AUTHORITY.match(template)) else ""


def addresses(site: Site) -> list[str]:
    return [*site.starts, *filter(None, [site.pages.first, site.login.url if site.login else None])]


def host_secrets(site: Site) -> set[str]:
    """The coordinator needs these too, as robots.txt, cookies and the delay go by host."""
    return set(secret_names([authority(template) for template in addresses(site)]))


def _tokens(site: Site, salt: str) -> dict[tuple[str, str], str]:
    """The salt keeps a page from spelling a token, and so from having a worker fill it in."""
    names = sorted(set(secret_names(site.templates)))
    return {(name, kind): f"qda{salt}{index}{kind}x" for index, name in enumerate(names) for kind in _KINDS}


def deep(change: Callable[[str], str], data: Any) -> Any:
    """Change every text in a JSON structure, keys aside."""
    if isinstance(data, str):
        return change(data)
    if isinstance(data, list | tuple):
        return [deep(change, item) for item in data]
    return {name: deep(change, item) for name, item in data.items()} if isinstance(data, dict) else data


class StandIns(Secrets):
    """The coordinator's secrets: the `known` ones, and tokens for the rest. Both are stored as `${NAME}`."""

    def __init__(self, site: Site, salt: str, known: Mapping[str, str]) -> None:
        super().__init__(known)
        self.salt, self.known = salt, dict(known)
        tokens = {spelling: token for spelling, token in _tokens(site, salt).items() if spelling[0] not in known}
        self.values |= {name: token for (name, kind), token in tokens.items() if not kind}
        marks = {token: f"${{{name}{':' * bool(kind)}{kind}}}" for (name, kind), token in tokens.items()}
        self.mask.add(marks)
        self.reveal.add({mark: token for token, mark in marks.items()})
        self.mask_cell.add({token: mark.replace(":raw", "") for token, mark in marks.items()})


class Veil:
    """Swaps tokens and the `values` that this side has. `public` is the site file as Redis holds it."""

    def __init__(self, site: Site | None, salt: str, values: Mapping[str, str], public: str) -> None:
        tokens = _tokens(site, salt) if site else {}
        exact = host_secrets(site) if site else set()
        hidden: dict[str, str] = {}
        shown: dict[str, str] = {}
        for name, value in values.items():
            kinds = {text: mark[len(name) + 3 : -1] or "raw" for text, mark in encoded_forms(name, value).items()}
            own = {text: tokens[name, kind if len(kinds) > 1 else ""] for text, kind in kinds.items()}
            shown |= {token: text for text, token in own.items()} | {tokens[name, ""]: value}
            # A user name that is also in the site's address is no secret, and hiding it would break links.
            if len(value) >= MIN_MASKED and value not in public:
                hidden |= {html.escape(value): own[value], html.escape(value, quote=False): own[value]} | own
        as_filled = {quote(value, safe=""): tokens[name, ""] for name, value in values.items() if name not in exact}
        encodable = {tokens[name, kind] for name in values.keys() - exact for kind in _KINDS}

        def encoded(encode: Callable[[str], str]) -> TextReplacer:
            return TextReplacer({token: encode(text) if token in encodable else text for token, text in shown.items()})

        self.hide, self.show = TextReplacer(hidden), TextReplacer(shown)
        #: A link to an address that the coordinator has built must come out as the same text.
        self.hide_url = TextReplacer({text: as_filled.get(text, token) for text, token in hidden.items()})
        self.show_url = TextReplacer(shown | {token: text for text, token in as_filled.items()})
        self._show_form = encoded(quote_plus)
        self._show_json = encoded(lambda text: json.dumps(text, ensure_ascii=False)[1:-1])
        self._active = bool(values)

    def hide_all(self, data: Any) -> Any:
        return deep(self.hide, data) if self._active else data

    def show_all(self, data: Any) -> Any:
        return deep(self.show, data) if self._active else data

    def hide_body(self, body: bytes) -> bytes:
        return as_bytes(self.hide(as_text(body))) if self._active else body

    def show_body(self, body: bytes, content_type: bytes = b"") -> bytes:
        """With a request's `content_type`, values are encoded as the coordinator would have encoded them."""
        show = self._show_form if b"urlencoded" in content_type else self.show
        show = self._show_json if b"json" in content_type else show
        return as_bytes(show(as_text(body))) if self._active else body


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
