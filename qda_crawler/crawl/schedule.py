"""Decides when a site is due."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from qda_crawler.problems import Problem

_FIRST_RETRY = timedelta(minutes=5)
#: cron never fires at quite the same second. Without this margin, a site would often wait for the next call.
_MAX_MARGIN = timedelta(seconds=150)


@dataclass(frozen=True)
class LastAttempt:
    """A site's last run, or the last try to begin one."""

    #: The time that the next run is counted from. It is when this one was due, however long it then had to wait.
    scheduled: datetime
    ended: datetime
    #: The number of attempts in a row that failed, up to and including this one.
    failures: int = 0


def needs_retry(status: str, problems: Iterable[Problem]) -> bool:
    """Return True if a run failed, died or was stopped by a signal. Other partial runs would only end alike."""
    return status in ("failed", "killed") or any(problem.code == "interrupted" for problem in problems)


def next_due(every: timedelta, last: LastAttempt) -> datetime:
    regular = last.scheduled + every
    if not last.failures:
        return regular
    return min(regular, last.ended + _first_retry(every) * (1 << min(last.failures - 1, 16)))


def is_due(every: timedelta | None, last: LastAttempt | None, now: datetime) -> bool:
    if every is None or last is None or last.scheduled > now + _MAX_MARGIN:  # The clock may have been set back.
        return True
    return now >= next_due(every, last) - _margin(_first_retry(every) if last.failures else every)


def scheduled_time(every: timedelta | None, last: LastAttempt | None, now: datetime) -> datetime:
    """Return `LastAttempt.scheduled` for a site that is found due now."""
    if every is None or last is None or last.scheduled > now:
        return now
    regular = last.scheduled + every
    if now < regular - _margin(every):
        return last.scheduled  # This is a retry, which does not move the regular runs.
    # After a long outage, keeping the old times would bring the next run too soon.
    return regular if now <= regular + every / 2 else now


def _first_retry(every: timedelta) -> timedelta:
    return min(_FIRST_RETRY, every / 4)


def _margin(wait: timedelta) -> timedelta:
    return min(_MAX_MARGIN, wait / 10)
