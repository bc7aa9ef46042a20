"""Reads a time that is given on the command line."""

from datetime import UTC, date, datetime, time

from qda_crawler.errors import InputError


def parse_time(option: str, text: str, time_of_day: time = time.min) -> str:
    """Return the timestamp for an age, a time, or a date with `time_of_day`. A time without a zone is in UTC."""
    from qda_crawler.sitefile.scalars import parse_age
    from qda_crawler.store.database import timestamp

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
