"""The HSDBF_* settings and their defaults."""

from dataclasses import dataclass
from typing import Self

from scrapy.settings import BaseSettings

from qda_crawler.errors import InputError

_MAX_CAPACITY = 10**9
_MIN_ERROR_RATE = 1e-18
# A false positive costs one disk read in exact mode. Otherwise it loses a page of the site, so the rate is lower.
_EXACT_ERROR_RATE = 0.01
_INEXACT_ERROR_RATE = 0.001


@dataclass(frozen=True)
class Options:
    exact: bool = True
    capacity: int = 100_000
    error_rate: float = _EXACT_ERROR_RATE

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        """Read and check the settings. Raise InputError for a bad one."""
        try:
            exact = settings.getbool("HSDBF_EXACT", cls.exact)
        except (ValueError, TypeError):
            raise _setting_error(settings, "HSDBF_EXACT", "True or False") from None
        capacity = _number(settings, "HSDBF_CAPACITY", cls.capacity)
        if not (1 <= capacity <= _MAX_CAPACITY and capacity.is_integer()):
            raise _setting_error(settings, "HSDBF_CAPACITY", f"a whole number from 1 to {_MAX_CAPACITY}")
        error_rate = _number(settings, "HSDBF_ERROR_RATE", _EXACT_ERROR_RATE if exact else _INEXACT_ERROR_RATE)
        if not _MIN_ERROR_RATE <= error_rate < 1:
            wanted = f"a fraction from {_MIN_ERROR_RATE} to below 1, such as 0.001 for 0.1%"
            raise _setting_error(settings, "HSDBF_ERROR_RATE", wanted)
        return cls(exact, int(capacity), error_rate)


def _number(settings: BaseSettings, name: str, default: float) -> float:
    """Return a setting as a number. Return NaN, which fails every range check, if it is not a number."""
    try:
        return float(str(settings.get(name, default)))
    except ValueError:
        return float("nan")


def _setting_error(settings: BaseSettings, name: str, wanted: str) -> InputError:
    return InputError(f"setting {name}: {settings[name]!r} cannot be used; give {wanted}")
