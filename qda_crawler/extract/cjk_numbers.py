"""Reads numbers that Chinese, Japanese and Korean write in parts, such as `1億2000万`."""

import re

_SMALL_UNITS = {"千": 1000, "천": 1000, "百": 100, "백": 100}
_LARGE_UNITS = {
    word: 10**power for power, characters in {12: "兆조", 8: "億亿억", 4: "万萬만"}.items() for word in characters
}
_DIGITS = r"[0-9]{1,4}|[0-9],[0-9]{3}"
_PART = rf"({_DIGITS})(?![0-9,.])([{''.join(_SMALL_UNITS)}]?)([{''.join(_LARGE_UNITS)}]?)"
_NUMBER_IN_PARTS = re.compile(rf"(?<![0-9.,])(?:{_PART}(?<![0-9]) ?)+{_PART}")


def join_cjk_number(text: str) -> str:
    """Replace the first number that is written in parts by plain digits, unless its parts do not fit together."""
    return _NUMBER_IN_PARTS.sub(_sum_parts, text, count=1)


def _sum_parts(match: re.Match[str]) -> str:
    total, section, large_limit, small_limit = 0, 0, 10**16, 10**4
    for digits, small, large in re.findall(_PART, match[0]):
        part = int(digits.replace(",", "")) * _SMALL_UNITS.get(small, 1)
        # A short last part is ambiguous, because in speech `3万5` means 35,000.
        if part >= small_limit or (not small and not large and len(digits) < 3):
            return match[0]
        section, small_limit = section + part, _SMALL_UNITS.get(small, 1)
        if large:
            if _LARGE_UNITS[large] >= large_limit:
                return match[0]
            total, section, large_limit, small_limit = (
                total + section * _LARGE_UNITS[large],
                0,
                _LARGE_UNITS[large],
                10**4,
            )
    # `1億2000` may be short for `1億2000万`.
    return match[0] if section and 10**4 < large_limit < 10**16 else str(total + section)
