"""Numbers that Chinese, Japanese and Korean write in parts, such as `1億2000万`."""

import re

_SMALL = {"千": 1000, "천": 1000, "百": 100, "백": 100}
_LARGE = {word: 10**power for power, listed in {12: "兆조", 8: "億亿억", 4: "万萬만"}.items() for word in listed}
_DIGITS = r"[0-9]{1,4}|[0-9],[0-9]{3}"
_PART = rf"({_DIGITS})(?![0-9,.])([{''.join(_SMALL)}]?)([{''.join(_LARGE)}]?)"
_IN_PARTS = re.compile(rf"(?<![0-9.,])(?:{_PART}(?<![0-9]) ?)+{_PART}")


def join_myriads(text: str) -> str:
    """The text with such a number in plain digits. Parts that do not fit together are left as they are."""
    return _IN_PARTS.sub(_add, text, count=1)


def _add(match: re.Match[str]) -> str:
    total, section, room, small_room = 0, 0, 10**16, 10**4
    for digits, small, large in re.findall(_PART, match[0]):
        part = int(digits.replace(",", "")) * _SMALL.get(small, 1)
        # In speech `3万5` is 35,000.
        if part >= small_room or (not small and not large and len(digits) < 3):
            return match[0]
        section, small_room = section + part, _SMALL.get(small, 1)
        if large:
            if _LARGE[large] >= room:
                return match[0]
            total, section, room, small_room = total + section * _LARGE[large], 0, _LARGE[large], 10**4
    # `1億2000` may be short for `1億2000万`.
    return match[0] if section and 10**4 < room < 10**16 else str(total + section)
