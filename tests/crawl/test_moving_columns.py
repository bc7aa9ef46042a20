"""Columns whose values all change in one telling way are held back. Ordinary news is stored."""

import pytest

from tests.server import redirect, table
from tests.sites import TABLE, all_rows, details, framed, numbered, rows_of

NAMES = ["barley", "maize", "oats", "rye", "spelt", "wheat"]
VALUES = [12.5, -3.25, 480, -17, -66.5, 9]
BY_POSITION = TABLE.replace('column = "Value"', "column = 2")


def show(server, values, header="Value"):
    server.pages["/"] = table(zip(NAMES, values, strict=True), ("Name", header))


def stored(project):
    return [value for _, value in project.rows()]


@pytest.mark.parametrize(
    ("values", "header", "cause"),
    [
        ([value * 1000 for value in VALUES], "1000 t", "larger by a power of ten"),
        ([value / 100 for value in VALUES], "1000 t", "smaller by a power of ten"),
        ([abs(value) for value in VALUES], "1000 t", "lost their minus sign"),
        ([1, 2, 3, 4, 5, 6], "Mio. t", 'changed from "1000 t" to "Mio. t"'),
        ([1, 2, 3, 4, 5, 6], "Price", 'changed from "1000 t" to "Price"'),
    ],
)
def test_a_column_that_moves_as_one_is_held_until_it_is_accepted(project, server, values, header, cause):
    project.site(f'url = "{server.url}/"\n{BY_POSITION}')
    show(server, VALUES, "1000 t")
    project.crawl()
    show(server, values, header)
    for _ in range(2):
        message = project.crawl(code=3).err
        assert cause in message and "--accept-change" in message and stored(project) == VALUES
    assert project.last_run("rejects") == len(NAMES)
    project.crawl("--accept-change")
    project.crawl()
    assert stored(project) == values


def test_steady_false_turns_the_check_off(project, server):
    project.site(f'url = "{server.url}/"\nexpect.steady = false\n{TABLE}')
    for values in (VALUES, [value * 1000 for value in VALUES]):
        show(server, values)
        project.crawl()
        assert stored(project) == values


def test_pages_with_one_row_each_are_judged_together(project, server):
    before = dict(zip(NAMES, VALUES, strict=True))
    project.site(details(server, before))
    project.crawl()
    details(server, {name: value * 100 for name, value in before.items()})
    assert "larger by a power of ten" in project.crawl(code=3).err
    assert stored(project) == VALUES
    details(server, before | {"rye": -1700})
    project.crawl()
    assert dict(project.rows()) == before | {"rye": -1700}


@pytest.mark.parametrize("optional", ["false", "true"])
def test_a_number_that_is_null_in_every_row_of_a_first_run(project, server, optional):
    project.site(f'url = "{server.url}/"\n' + TABLE.replace('"number"', f'"number", optional = {optional}'))
    show(server, ["–"] * 6)
    assert ("fields.value is NULL in every row" in project.crawl().err) == (optional == "false")


def test_ordinary_news_raises_no_alarm(project, server):
    project.site(f'url = "{server.url}/"\n{BY_POSITION}')
    for values, header in (
        ([1, 2, 3, 4, 5, 6], "°C at 06:00"),
        ([1, 24, 3, 4, 5, 6], "°C at 07:00"),
        ([1, 24, "", 4, 5, 6], "°C at 08:00"),
        ([-1, -2, -3, -4, -5, -6], "°C at 09:00"),
        ([2, 1, 5, 3, 7, 4], "°C at 10:00"),
    ):
        show(server, values, header)
        project.crawl()
        assert stored(project) == [value or None for value in values]


@pytest.mark.parametrize("past_the_end", [None, table([]), framed("<p>No results")])
def test_a_healthy_listing_raises_no_alarm(project, server, past_the_end):
    """It has a featured row and a total on each page, words of block pages, a redirect, and loses its last page."""
    project.site(numbered(server, 0))
    fixed = [("Captcha not found: access denied", 1), ("Total", 2)]
    server.pages["/p"] = lambda hit: redirect(f"/en/p/?page={hit.query['page']}")
    for count in (4, 3, 3):
        server.pages["/en/p/"] = lambda hit, count=count: (
            framed(table([fixed[0], *rows_of(page), fixed[1]]))
            if (page := int(hit.query["page"])) <= count
            else past_the_end
        )
        project.crawl()
    assert project.rows() == fixed + all_rows(1, 2, 3)
