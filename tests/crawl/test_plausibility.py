"""Whether changed values, headers and repeated rows are news or a fault, decided without a server."""

from random import Random

import pytest

from qda_crawler.crawl.checks.headers import header_changed, swapped_fields
from qda_crawler.crawl.checks.plausibility import Move, count_moves, find_move, is_overwritten
from qda_crawler.crawl.paging.repeats import stray_repeats
from qda_crawler.items import Page
from qda_crawler.rows import RowList


@pytest.mark.parametrize(
    ("old", "new", "move"),
    [
        ([1.5, 20, 7], [1500, 20_000, 7000], Move.LARGER),
        ([1.5, 20, 7], [1530, 19_700, 7100], Move.LARGER),
        ([150, 220, 75, 0], [1.5, 2.2, 0.75, 0], Move.SMALLER),
        ([1, 2, 3, 4, 5], [10, 20, 30, 40, 50], Move.LARGER),
        ([-1, -2, -3, 4, 5, 6], [1, 2, 3, 4, 5, 6], Move.UNSIGNED),
        ([1, 2, 3, 4, 5], [None, None, None, None, 5], Move.EMPTIED),
        ([1, 2, 3], [10, 20, 30], None),
        ([1, 2], [1000, 2000], None),
        ([1, 2, 3, 4, 5], [1000, 2000, 3000, 4, 5], None),
        ([1, 2, 3], [-1, -2, -3], None),
        ([-1, -2, -3], [2, 4, 1], None),
        ([0, 0, 0], [1000, 1000, 1000], None),
        ([5, 6, 7], [0, 0, 0], None),
        ([960, 1900, 2870], [10, 21, 29], None),
        ([-1, -2, -3, *range(4, 21)], [1, 2, 3, *range(4, 21)], None),
        ([-2, -2, -2], [2, 2, 2], None),
    ],
)
def test_moves(old, new, move):
    assert find_move(count_moves([*zip(old, new, strict=True)])) is move


def test_values_that_drift_never_count_as_a_move():
    dice = Random(1)
    for _ in range(500):
        old = [dice.uniform(-50, 500) for _ in range(dice.randrange(1, 20))]
        assert find_move(count_moves([(value, value * dice.lognormvariate(0, 0.7)) for value in old])) is None


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ("thousand t", "million t", True),
        ("2024", "2025", True),
        ("Price", "Volume", True),
        ("Price (EUR)", "PRICE  (EUR)", False),
        ("Price ▲", "Price ▼", False),
        ("Stand 03.01.2026 10:15", "Stand 04.01.2026 09:00", False),
        ("Close, March 3, 2026", "Close, April 14, 2026", False),
        ("Price, March", "Price, April", False),
        ("March 2026 / Price", "January 2027 / Price", False),
        ("Sales on Monday", "Sales on Tuesday", False),
        ("Week 9 sales", "Week 10 sales", False),
        ("Preis KW 52", "Preis KW 1", False),
        ("Level at 11 am", "Level at 1 pm", False),
        ("Level 14h", "Level 15h", False),
        ("Q4 2025", "Q1 2026", False),
        ("Price, March", "Volume, April", True),
        ("Market price", "Mayor price", True),
        ("Index (2015=100)", "Index (2020=100)", True),
        ("Age 15-24", "Age 25-34", True),
    ],
)
def test_headers(old, new, is_changed):
    assert header_changed(old, new, "en_US") is is_changed


@pytest.mark.parametrize(
    ("old", "new", "is_swapped"),
    [
        (["2026-03-01", "2026-03-02"], ["2026-03-02", "2026-03-01"], True),
        (["Close 1 March 2026", "Close 2 March 2026"], ["Close 3 March 2026", "Close 2 March 2026"], True),
        (["Monday", "Tuesday"], ["Tuesday", "Monday"], True),
        (["2026-03-01", "2026-03-02"], ["2026-03-02", "2026-03-03"], False),
        (["Monday", "Tuesday"], ["Tuesday", "Wednesday"], False),
    ],
)
def test_columns_that_swap_places(old, new, is_swapped):
    swapped = swapped_fields(dict(zip("ab", old, strict=True)), dict(zip("ab", new, strict=True)), "en_US")
    assert swapped == ({"a", "b"} if is_swapped else set())


def one_row(name, value, unit, raw):
    return Page("http://h/", RowList([{"name": (name, None, None), "value": (value, unit, raw)}]))


@pytest.mark.parametrize(
    ("now", "is_notice"),
    [
        (one_row("Maintenance", 15, "minutes", "Back in 15 minutes"), True),
        (one_row("Maintenance", None, None, ""), True),
        (one_row("Gauge", 415, "cm", "415 cm"), False),
        (one_row("Gauge north", 415, "cm", "415 cm"), False),
        (one_row("Gauge", None, None, ""), False),
    ],
)
def test_a_notice_on_a_page_with_one_row(now, is_notice):
    before = one_row("Gauge", 412, "cm", "412 cm")
    assert is_overwritten(now, before, {"name": "text", "value": "number"}) is is_notice


@pytest.mark.parametrize(
    ("pages", "repeats"),
    [
        (["abcd", "efgh", "ij"], 0),
        (["abcd", "defg", "fghi"], 0),
        (["*abc=", "*def=", "*g="], 0),
        (["abcd", "ecfa", "gehi"], 3),
        (["abcd", "efag"], 0),
        ([], 0),
    ],
)
def test_rows_that_repeat_on_later_pages(pages, repeats):
    assert stray_repeats([list(map(ord, page)) for page in pages]) == repeats
