"""The part of an address that says which page it is."""

import re
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import quote, unquote_plus

_PAGE = re.compile(
    r"(?:.*[^a-z]|cur(?:rent)?|[a-z]*(?=page$))?"
    r"(?:p|pg|pn|paged?|seite|pagina|pagine|strona|sida|sayfa)(?:[\W_]?(?:no|nr|num|number|index|id))?\]?",
    re.IGNORECASE,
)
_OFFSET = re.compile(
    r"(?:.*[^a-z]|result|limit)?(?:offset|skip|start(?:[\W_]?(?:index|row|at|record))?|from)\]?", re.IGNORECASE
)
_SIZE = re.compile(r"per[\W_]?page|size|limit", re.IGNORECASE)
_CURSOR = re.compile(
    r"_?next|.*cursor\]?|(?:next|page|continuation|pagination)[\w-]*token|(?:starting_|page\[)?after\]?"
    r"|continu(?:e|ation)|marker|scroll_?id",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"%[0-9A-Fa-f]{2}|(\d+)")
_PARAMETER = re.compile(r"(?<=[?&])([^=&?#]+)=([^&#]*)")


def template(url: str) -> str:
    """An address as a site file writes it, where braces mean placeholders."""
    return url.replace("{", "{{").replace("}", "}}")


def parameters(url: str) -> dict[str, str]:
    return {unquote_plus(name): unquote_plus(value) for name, value in _PARAMETER.findall(url)}


def without(url: str, name: str) -> str:
    address, mark, route = url.partition("#")
    path, _, query = address.partition("?")
    kept = [pair for pair in query.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
    return path + "?" * bool(kept) + "&".join(kept) + mark + route


def opening(url: str, name: str) -> str:
    """The address up to where the value of this parameter goes, which is at its end."""
    rest = without(url, name).partition("#")[0]
    return f"{rest}{'&' if '?' in rest else '?'}{quote(name, safe='$')}="


def cursor_names(url: str) -> list[str]:
    """The parameters that hold a cursor. `after=2024-01-01` is a filter."""
    return [
        name
        for name, value in parameters(url).items()
        if _CURSOR.fullmatch(name) and not ("after" in name and re.fullmatch(r"(?:19|20)\d\d(?:-\d\d){0,2}", value))
    ]


@dataclass(frozen=True)
class Counter:
    """A number in an address. `start` and `step` are those of the listing's pages, once known."""

    before: str
    after: str
    value: int
    #: Its parameter, or the word in front of it in the path.
    name: str
    width: int = 0
    start: int = 1
    step: int = 1

    @classmethod
    def all_in(cls, url: str) -> list[Self]:
        found = []
        for match in _NUMBER.finditer(url, len("/".join(url.split("/")[:3]).partition("?")[0])):
            if match[1] and len(match[1]) < 10:
                before = url[: match.start()]
                word = re.search(r"[?&#]([^=&?#]+)=$|([A-Za-z]*)[-_/,:]?$", before[-80:])
                name = unquote_plus(word[1] or word[2] or "") if word else ""
                width = len(match[1]) if re.match(r"0\d", match[1]) else 0
                found.append(cls(before, url[match.end() :], int(match[1]), name, width))
        return found

    @classmethod
    def added_to(cls, url: str, name: str) -> Self:
        return cls(opening(url, name), "", 0, name)

    @property
    def is_parameter(self) -> bool:
        return self.before.endswith("=") and self.after[:1] in ("", "&", "#")

    @property
    def counts_pages(self) -> bool:
        if _SIZE.search(self.name) or (len(self.name) == 1 and self.value > 500):
            return False
        return bool(_PAGE.fullmatch(self.name)) and (self.is_parameter or self.after[:1] in ("", "/", ".", "?"))

    @property
    def counts_rows(self) -> bool:
        """`start=2020` is more likely a year."""
        is_year = 1900 <= self.value <= 2100 and self.name.lower() in ("start", "from")
        return bool(_OFFSET.fullmatch(self.name)) and not is_year and self.after[:1] in ("", "&", "#", "/")

    @property
    def bare(self) -> str:
        """The address without the number, as the first page often has it."""
        if self.is_parameter:
            return without(self.at(0), self.name)
        if self.counts_pages:
            folder = re.sub(rf"(?:(?<=/)|[-_]){re.escape(self.name)}[-_/]?$", "", self.before)
            rest = re.sub(r"^(?:/|\.\w+)", "", self.after) if folder.endswith("/") else self.after
            return folder + rest
        return self.before.rstrip("-_/") + self.after

    @property
    def template(self) -> str:
        # `${page}` would name a variable of the environment.
        before = re.sub(r"\$$", "%24", template(self.before))
        return before + (f"{{page:0{self.width}d}}" if self.width else "{page}") + template(self.after)

    def at(self, value: int) -> str:
        return f"{self.before}{value:0{self.width}d}{self.after}"

    def page(self, number: int) -> str:
        """The address of a page, counted from 1."""
        return self.at(self.start + (number - 1) * self.step)

    def counting(self, start: int, step: int) -> Self:
        return replace(self, start=start, step=step)

    def value_in(self, url: str) -> int | None:
        """The same number in another address of the listing."""
        alike = [other for other in self.all_in(url) if other.name == self.name]
        return next((o.value for o in alike if self.is_parameter or o.before == self.before), None)


def earlier_addresses(url: str) -> list[str]:
    """Where the first page may be, going by an address alone. None where it shows no later page."""
    for counter in Counter.all_in(url):
        if counter.value > 1 and (counter.counts_pages or counter.counts_rows):
            return [counter.at(int(counter.counts_pages)), counter.bare]
    return [without(url, name) for name in cursor_names(url)]
