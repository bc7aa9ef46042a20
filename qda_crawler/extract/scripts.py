"""Reads the object and array literals of a script as JSON values. No code is run."""

import json
import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import chompjs

_STRING = r""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|`(?:[^`\\]++|\\.)*+`"""
_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_NUMBER = r"-?(?:0[xX][\da-fA-F]++|(?:\d[\d_]*+\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)"
_TOKEN = re.compile(rf"{_COMMENT}|(?P<string>{_STRING})|(?P<open>[{{\[])|(?P<close>[}}\]])", re.DOTALL)
_BEFORE_LITERAL = re.compile(r"(?:\A|[=(,:?|]|\breturn|\*/)\s*\Z")
_BEFORE_JSON_TEXT = re.compile(r"(?:\A\s*|\bJSON\.parse\(\s*|\$\.parseJSON\(\s*)\Z")
_PIECE = re.compile(
    rf"(?P<comment>{_COMMENT})|(?P<value>{_STRING}|{_NUMBER})(?P<is_whole>(?=\s*+(?:[,:\]}}]|//|/\*)))?|[\w$]++",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{([\da-fA-F]{1,5})\}|(\r\n|.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": "", "\r\n": ""}
# chompjs returns code as if it were a string. So each real string gets a mark before it is parsed, and so does an
# expression such as `24 * 60`, which chompjs would take for a broken number.
_STRING_MARK, _CODE_MARK = "\ue000", "qda_code_"
_CONSTANTS = {"undefined": None, "void 0": None, "!0": True, "!1": False}
_DATE_CALL = re.compile(r"(?:new Date|(?:new Date\()?(?P<utc>Date\.UTC))\((?P<parts>\s*\d{4}(?:\s*,\s*\d+){2,6})\s*\)+")


class ScriptCode(str):
    """A variable, a call or another expression where a literal has a value."""


def literals_in(script: str) -> list[Any]:
    """Return the outermost literals of a script. If the script begins with one, what follows it is ignored.

    The text that is given to `JSON.parse` counts as a literal. One that is cut short or cannot be read is left out.
    """
    with suppress(ValueError, RecursionError):
        return [json.JSONDecoder(strict=False).raw_decode(script.lstrip())[0]]
    values: list[Any] = []
    start = depth = 0
    for token in _TOKEN.finditer(script):
        before = "" if depth else script[max(0, token.start() - 200) : token.start()]
        if token["open"] and (depth or _BEFORE_LITERAL.search(before)):
            start, depth = start if depth else token.start(), depth + 1
        elif token["close"] and depth:
            depth -= 1
            if not depth:
                values += _parse_literal(script[start : token.end()])
                if not script[:start].strip():
                    break
        elif token["string"] and not depth and _BEFORE_JSON_TEXT.search(before):
            with suppress(ValueError, RecursionError):
                values.append(json.loads(_string_value(token["string"])))
    return values


def string_at_start(script: str) -> str | None:
    """Return the value of the string literal that a script begins with, if it begins with one."""
    token = _TOKEN.match(script.lstrip())
    return _string_value(token["string"]) if token and token["string"] else None


def _parse_literal(text: str) -> list[Any]:
    with suppress(ValueError, RecursionError):
        return [json.loads(text)]
    with suppress(ValueError, RecursionError):
        return [_without_marks(chompjs.parse_js_object(_PIECE.sub(_with_mark, text)))]
    return []


def _with_mark(piece: re.Match[str]) -> str:
    value = piece["value"]
    if not value:
        return " " if piece["comment"] else piece[0]
    is_code = piece["is_whole"] is None or (value[0] == "`" and "${" in value)
    if value[0] in "\"'`":
        value = json.dumps(_STRING_MARK + _string_value(value))
    return _CODE_MARK + value if is_code else value


def _string_value(literal: str) -> str:
    def unescape(escape: re.Match[str]) -> str:
        digits = escape[1] or escape[2] or escape[3]
        return chr(int(digits, 16)) if digits else _ESCAPED.get(escape[4], escape[4])

    # A character outside the basic plane is escaped as two halves, which this joins.
    return _ESCAPE.sub(unescape, literal[1:-1]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _without_marks(value: Any) -> Any:
    if isinstance(value, dict):
        return {key.removeprefix(_STRING_MARK): _without_marks(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_marks(item) for item in value]
    if not isinstance(value, str):
        return value
    if value.startswith(_STRING_MARK):
        return value[1:]
    code = value.replace(_CODE_MARK, "").replace(json.dumps(_STRING_MARK)[1:-1], "").strip()
    return _CONSTANTS[code] if code in _CONSTANTS else _date_text(code) or ScriptCode(code)


def _date_text(code: str) -> str | None:
    """Return ISO text for a call such as `Date.UTC(2024, 1, 29)`, in which January is month 0."""
    if call := _DATE_CALL.fullmatch(code):
        year, month, day, hour, minute, second, *_ = (*map(int, call["parts"].split(",")), 0, 0, 0)
        with suppress(ValueError, OverflowError):
            text = datetime(year, month + 1, day, hour, minute, second).isoformat()
            return text[:10] if call["parts"].count(",") == 2 else text + ("Z" if call["utc"] else "")
    return None
