"""Reads a time that is given on the command line or to the Python API."""

import re
from datetime import UTC, date, datetime, time

from qda_crawler.errors import InputError
from qda_crawler.wording import shorten

#: A date, a time, or a text with one of those or with an age such as "7d". `parse_as_of` also takes "run:ID".
When = str | date


def parse_time(option: str, when: When, time_of_day: time = time.min) -> str:
    """Return the timestamp for an age, a time, or a date with `time_of_day`. A time without a zone is in UTC."""
    from qda_crawler.sitefile.scalars import parse_age
    from qda_crawler.store.database import timestamp

    # Python would read the zone of a bare date as its time of day.
    text = re.sub(r"^(\d{4}-\d\d-\d\d) ?(?=Z$|[+-]\d\d)", rf"\1T{time_of_day}", str(when).strip())
    try:
        try:
            moment = datetime.combine(date.fromisoformat(text), time_of_day)
        except ValueError:
            moment = datetime.fromisoformat(text)
        return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        now = datetime.now(UTC)
    try:
        return timestamp(now - min(parse_age(text), now - datetime.fromtimestamp(0, UTC)))
    except ValueError as error:
        raise InputError(f'{option}: {error}, or a date like "2024-02-05"') from None


def parse_as_of(option: str, when: When | None) -> str | None:
    """Return `run:ID`, or else the same as `parse_time`, but with a date standing for its end. None stays None."""
    from qda_crawler.store.runs import RUN_PREFIX

    if when is None:
        return None
    text = str(when).strip().lower()
    if not text.startswith(RUN_PREFIX.rstrip(":")):
        return parse_time(option, when, time.max)
    if not (found := re.fullmatch(rf"{RUN_PREFIX} *([0-9]{{1,18}})", text)):
        raise InputError(f'{option}: "{shorten(str(when))}" names no run; write its id like "{RUN_PREFIX}12"')
    return f"{RUN_PREFIX}{int(found[1])}"
