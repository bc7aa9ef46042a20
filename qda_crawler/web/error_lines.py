"""Finds the line of a site file that each error is about."""

import re
from typing import NamedTuple


class LineError(NamedTuple):
    #: It is counted from 1, and is None if the error is about something that is missing.
    line: int | None
    message: str


def locate_errors(message: str, label: str, text: str) -> list[LineError]:
    """`message` has one error a line, each of which starts with the file's `label` and then a key."""
    errors = [line.removeprefix(f"{label}: ") for line in message.splitlines()]
    return [LineError(_line_of(error, text), error) for error in errors]


def _line_of(error: str, text: str) -> int | None:
    if error.startswith("not valid TOML"):
        found = re.search(r"\(at line (\d+)", error)
        return int(found[1]) if found else text.rstrip().count("\n") + 1
    # Comments are blanked, so that no key is found in them.
    code, position = re.sub(r"(?m)^[ \t]*#.*", "", text), None
    for depth, name in enumerate(re.sub(r"\[\d+\]", "", error.partition(": ")[0]).split(".")):
        key = rf"""["']?{re.escape(name)}["']?[ \t]*[=.\]]"""
        # A key of the first level starts a line or a section. A field's name does too, unless it is in an inline table.
        starts = [r"^[ \t]*\[*", r"[.{,][ \t]*"] if depth < 2 else [r"(?:^|[.{,])[ \t]*"]
        rest = (re.compile(start + key, re.MULTILINE).search(code, position or 0) for start in starts[: depth + 1])
        if not (found := next(filter(None, rest), None)):
            break
        position = found.end() - 1
    return None if position is None else code.count("\n", 0, position) + 1
