"""Numbers as a locale writes them. What is not one clear number is refused with the reason."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from qda_crawler.errors import UnclearValueError
from qda_crawler.extract.marks import LOWER, RAISED
from qda_crawler.extract.myriads import join_myriads
from qda_crawler.extract.text import bare_value, is_no_value, is_null
from qda_crawler.extract.units import is_currency, read_suffix

MAX_LENGTH = 200

_INT64 = 2**63
_MINUS = str.maketrans("−‐‑‒–﹣", "------")
_PARTS = re.compile(
    r"(?P<prefix>\D*?)(?P<digits>(?:(?<![^\W\d])[.,])?[0-9]+(?:[., '][0-9]+)*)"
    rf"(?:(?:[eE]| ?[×x·⋅*] ?10(?:\^|(?=[⁺⁻{RAISED}])))"
    rf"(?P<exponent>[-+]?[0-9]{{1,4}}|[⁺⁻]?[{RAISED}]{{1,4}}))?(?P<suffix>.*)"
)
_POWER_OF_TEN = re.compile(r"^([-+]?)(?=10(?:\^|⁻))")
_RAISED_DIGITS = re.compile(rf"( ?[$€£]?)([{RAISED}]+)⁾?")
_BRACKETS = re.compile(r"([^\d()]*)\(([^()]*\d[^()]*)\)([^\d()]*)")
_NO_CENTS = re.compile(r"[.,:][-—]{1,2}(?!\d)")
_BOUND = re.compile(r"[<>≤≥≦≧~≈±]|\+$")
_RANGE = re.compile(r" ?(?:[-—~〜]|to |bis |à ) ?\D?\d")


@dataclass(frozen=True)
class _Notation:
    decimal: str
    group: str
    money_decimal: str
    plain: re.Pattern[str]
    whole: re.Pattern[str]


def parse_number(text: str, locale: str) -> tuple[int | float, str | None] | None:
    """A text's value and unit, or None where it stands for no value. Raises UnclearValueError."""
    if len(text) < 16:  # A float holds 15 digits exactly.
        if text.isdecimal():
            return int(text), None
        notation = _notation(locale)
        if match := notation.plain.fullmatch(text):
            unit, digits, suffix = match.groups()
            power, unit = read_suffix(suffix, locale, is_money=False) if suffix else (0, unit)
            if not power:
                value = float(digits.replace(notation.group, "").replace(notation.decimal, "."))
                return int(value) if value.is_integer() else value, unit
    if len(text) > MAX_LENGTH and len(text := " ".join(text.split())) > MAX_LENGTH:
        raise UnclearValueError(f"over {MAX_LENGTH} characters, too long for a number")
    return _read(text, locale)


def tidy(value: int | float | Decimal) -> int | float:
    """A number as it is stored: an integer where whole and within 64 bits, else a finite float."""
    if isinstance(value, int) and -_INT64 <= value < _INT64:
        return int(value)
    try:
        real = float(value)
    except (OverflowError, ValueError):
        real = math.nan
    if not math.isfinite(real) or (value and not real):
        raise UnclearValueError("not a finite number within the range of a 64-bit real")
    if not real.is_integer() or not -_INT64 <= value < _INT64:
        return real
    return int(value) if int(value) == value or abs(real) >= _INT64 else int(real)


def _read(raw: str, locale: str) -> tuple[int | float, str | None] | None:
    notation = _notation(locale)
    text = bare_value(raw)
    if not text.isascii():
        text = text.translate(_MINUS).replace("٫", notation.decimal).replace("٬", "'")
        text = join_myriads(text)
    brackets = _BRACKETS.fullmatch(text) if "(" in text else None
    if brackets:
        text = brackets[1] + brackets[2].strip() + brackets[3]
    parts = _PARTS.fullmatch(_POWER_OF_TEN.sub(r"\g<1>1×", text))
    if parts is None:
        if is_no_value(text) or (is_null(text.strip("$€£¥%")) and text.strip("$€£¥% ")):
            return None
        raise UnclearValueError("no number in the text")
    if _BOUND.search(text):
        raise UnclearValueError("a bound or an estimate, not one number")
    sign, currency = _read_prefix(parts["prefix"], locale)
    digits, suffix = _read_tail(parts["digits"], parts["suffix"], currency, locale)
    if brackets:
        sign += "()"
    if suffix == "-" and notation.decimal in digits:
        sign, suffix = sign + "-", ""
    if sign not in ("", "+", "-", "()"):
        raise UnclearValueError("more than one sign")
    power, unit = _read_unit(currency, suffix, locale)
    power += int((parts["exponent"] or "0").translate(LOWER))
    number = _ungroup(digits, locale, unit)
    return tidy(Decimal(f"{'-' if sign in ('-', '()') else ''}{number}e{power}")), unit


def _read_prefix(prefix: str, locale: str) -> tuple[str, str]:
    """The signs and the currency in front of the digits."""
    currency = prefix.strip("+- ")
    if currency and currency not in ("%", "‰") and not is_currency(currency, locale):
        raise UnclearValueError(f'"{currency}" before the number is no sign or currency')
    return prefix.replace(currency, "").replace(" ", ""), currency


def _read_tail(digits: str, suffix: str, currency: str, locale: str) -> tuple[str, str]:
    """The digits and the suffix, once what clings to the last digit is settled."""
    if not suffix:
        return digits, suffix
    decimal = _notation(locale).decimal
    if (no_cents := _NO_CENTS.match(suffix)) and decimal not in digits:
        return digits, suffix[no_cents.end() :]
    if _RANGE.match(suffix):
        raise UnclearValueError("a range or a date, not one number")
    raised = _RAISED_DIGITS.match(suffix)
    if raised is None:
        return digits, "" if suffix == "." == decimal and decimal not in digits else suffix
    mark, suffix = raised[2].translate(LOWER), raised[1] + suffix[raised.end() :]
    money = bool(currency) or is_currency(suffix.strip(), locale)
    if digits in ("2", "10") and mark != "1" and not money:
        raise UnclearValueError("the raised digits may be an exponent or a footnote mark")
    if mark == "9" and money and digits[-3:-2] == decimal:
        raise UnclearValueError("the raised 9 may be part of the price or a footnote mark")
    if len(mark) != 2 or decimal in digits:
        return digits, suffix
    # A page has few enough notes that only 10 to 39 can be taken for one.
    may_be_note = mark[0] in "123"
    if money and not may_be_note:
        return digits + decimal + mark, suffix
    if may_be_note and not money and len(digits) > 3:
        return digits, suffix
    raise UnclearValueError("the raised digits may be cents or a footnote mark")


def _read_unit(currency: str, suffix: str, locale: str) -> tuple[int, str | None]:
    power, unit = read_suffix(suffix, locale, is_money=bool(currency)) if suffix else (0, None)
    if not (currency and unit):
        return power, currency or unit
    if unit.startswith(("/", "per ")):
        return power, currency + ("" if unit[0] == "/" else " ") + unit
    if len(currency) == 1 and is_currency(currency, locale) and is_currency(unit, locale) and unit.isalpha():
        return power, unit
    raise UnclearValueError(f'two units, "{currency}" and "{unit}"')


def _ungroup(digits: str, locale: str, unit: str | None) -> str:
    """The digits as Python writes them, provided that the locale groups them so."""
    notation = _notation(locale)
    decimal = notation.decimal
    if notation.money_decimal in digits and unit and is_currency(unit, locale):
        decimal = notation.money_decimal
    whole, point, fraction = digits.partition(decimal)
    # Where spaces group, many sites use points. Only `1.234` alone is then in doubt.
    points_group = decimal == "," and (point or whole.count(".") > 1)
    match = notation.whole.fullmatch(whole)
    if match and (not point or fraction.isdigit()):
        group = match["group"] or match["lakh"] or " "
        if group in (notation.group, " ", "'") or (group == "." and points_group):
            return f"{whole.replace(group, '')}.{fraction or 0}"
    if " " in digits:
        raise UnclearValueError("more than one number")
    example = f"1{notation.group}234{notation.decimal}5"
    raise UnclearValueError(f"not a number in locale {locale}, which writes {example}")


@cache
def _notation(locale: str) -> _Notation:
    decimal, group, money_decimal, lakhs = ".", ",", ".", False
    if locale != "en_US":  # The default locale is spared the loading of Babel's data.
        from babel import Locale

        data = Locale.parse(locale)
        symbols = data.number_symbols["latn"]
        decimal, group = symbols["decimal"], bare_value(symbols["group"]) or " "
        money_decimal = symbols.get("currencyDecimal", decimal)
        lakhs = data.decimal_formats[None].grouping == (3, 2)
    in_threes = rf"[1-9][0-9]{{0,2}}(?:{re.escape(group)}[0-9]{{3}})+"
    number = rf"[-+]?(?:[0-9]+|{in_threes})(?:{re.escape(decimal)}[0-9]+)?"
    plain = rf"([$€£¥₹])?({number})(?(1)|( ?[%$€£]| [A-Za-z/]+)?)"
    # An apostrophe is never a decimal mark, so the first groups may go without, as Babel writes them.
    first = "*" if group == "'" else "{0,2}"
    whole = (
        rf"[0-9]*|[1-9](?:[0-9]{{0,2}}|[0-9]{first}(?='))"
        r"(?P<group>\D)(?:[0-9]{3}(?P=group))*[0-9]{3}"
        rf"|{'' if lakhs else '(?!)'}[1-9][0-9]?(?P<lakh>\D)(?:[0-9]{{2}}(?P=lakh))*[0-9]{{3}}"
    )
    return _Notation(decimal, group, money_decimal, re.compile(plain), re.compile(whole))
