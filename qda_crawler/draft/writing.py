"""TOML text. Whatever a page says stays inside its string or its comment."""

import re
import textwrap
from typing import Any

from qda_crawler.wording import printable

_WIDTH = 110
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def comment(text: str) -> list[str]:
    shown = printable(" ".join(text.split())).encode(errors="backslashreplace").decode()
    return [f"# {line}" for line in textwrap.wrap(shown, _WIDTH, break_long_words=False, break_on_hyphens=False)]


def pair(name: str, given: Any) -> str:
    return f"{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else string(name)} = {value(given)}"


def value(given: Any) -> str:
    if isinstance(given, dict):
        return "{ " + ", ".join(pair(*item) for item in given.items()) + " }" if given else "{}"
    if isinstance(given, list):
        return "[" + ", ".join(map(value, given)) + "]"
    return string(given) if isinstance(given, str) else str(given).lower()


def string(text: str) -> str:
    if text.isprintable() and "'" not in text and ('"' in text or "\\" in text):
        return f"'{text}'"
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in _ESCAPES or character.isprintable():
        return _ESCAPES.get(character, character)
    code = 0xFFFD if "\ud800" <= character <= "\udfff" else ord(character)
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"
