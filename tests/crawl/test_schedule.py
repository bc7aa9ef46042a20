"""When a site is due."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from qda_crawler.crawl.checks.verdict import staleness
from qda_crawler.crawl.schedule import LastAttempt, is_due, needs_retry, next_due, scheduled_time
from qda_crawler.problems import Problem
from qda_crawler.sitefile.scalars import parse_age as age
from qda_crawler.wording import duration

START = datetime(2026, 3, 1, 6, tzinfo=UTC)


def simulate(every, days, *, fails=lambda now: False, is_up=lambda now: True):
    """Return the times at which cron's calls, five minutes apart, start a site that waits for others first."""
    rng, last, starts, busy_until = random.Random(1), None, [], START
    for tick in range(days * 288):
        now = START + timedelta(minutes=5 * tick, seconds=rng.uniform(0.5, 4))
        if is_up(now) and now >= busy_until and is_due(every, last, now):
            busy_until = now + min(every / 3, timedelta(minutes=20)) * rng.random()
            failures = (last.failures + 1 if last else 1) if fails(now) else 0
            last = LastAttempt(scheduled_time(every, last, now), busy_until, failures)
            starts.append(START + timedelta(minutes=5 * tick))
    return starts


@pytest.mark.parametrize("every", ["5m", "15m", "6h", "1d", "1w"])
def test_start_times_do_not_drift(every):
    starts = simulate(age(every), 63)
    assert starts == [START + age(every) * number for number in range(timedelta(days=63) // age(every))]


def test_a_period_that_is_no_multiple_of_the_calls_keeps_its_rate():
    assert len(simulate(age("12m"), 10)) == 1200


def test_retries_back_off_and_leave_the_regular_times_alone():
    starts = simulate(age("1d"), 5, fails=lambda now: age("1d") <= now - START < age("2.5d"))
    waits = [later - earlier for earlier, later in pairwise(starts) if age("1d") < later - START < age("2d")]
    assert waits[0] <= age("30m") and waits[2:] == sorted(waits[2:]) and 6 <= len(waits) <= 9
    assert set(starts) >= {START + timedelta(days=day) for day in range(5)}
    assert starts[-2:] == [START + age("3d"), START + age("4d")]


def test_an_outage_brings_one_run_and_not_all_that_were_missed():
    starts = simulate(age("1d"), 7, is_up=lambda now: not age("0.5d") < now - START < age("3.75d"))
    assert [(start - START) / age("1d") for start in starts] == [0, 3.75, 4.75, 5.75, 6.75]


@pytest.mark.parametrize(
    ("every", "failures", "wait"),
    [("1d", 0, "1d"), ("1d", 1, "5m"), ("1d", 3, "20m"), ("1d", 500, "1d"), ("2m", 1, "30s"), ("1w", 11, "5120m")],
)
def test_the_wait_after_failures(every, failures, wait):
    assert next_due(age(every), LastAttempt(START, START, failures)) == START + age(wait)


def test_a_site_is_due_without_a_period_a_past_or_a_sound_clock():
    last = LastAttempt(START, START)
    assert is_due(None, last, START) and is_due(age("1d"), None, START) and is_due(age("1d"), last, START - age("1h"))
    assert not is_due(age("1d"), last, START + age("23.9h"))


@pytest.mark.parametrize(
    ("status", "codes", "expected"),
    [
        ("failed", ["no_rows"], True),
        ("killed", [], True),
        ("partial", ["page_failed", "interrupted"], True),
        ("partial", ["stopped"], False),
        ("partial", ["page_failed"], False),
        ("ok", [], False),
    ],
)
def test_which_runs_are_tried_again_early(status, codes, expected):
    assert needs_retry(status, [Problem(code, "a message") for code in codes]) is expected


@pytest.mark.parametrize(("unchanged_for", "expected"), [("7d", False), ("7.1d", True)])
def test_staleness(unchanged_for, expected):
    assert bool(staleness(START, age("7d"), START + age(unchanged_for))) == expected


@pytest.mark.parametrize("text", ["0s", "90s", "1m", "15m", "90m", "1h", "36h", "1d", "14d"])
def test_a_length_of_time_is_written_as_it_is_typed(text):
    assert duration(age(text)) == text
