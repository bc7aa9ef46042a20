"""A healthy site gets past ordinary change by itself, with every reading stored and the rows that are gone removed."""

import pytest

from tests.server import Reply, table
from tests.sites import DETAIL, TABLE, all_rows, detail, details, framed, linked, links, numbered, rows_of

NO_RETRIES = "[settings]\nRETRY_ENABLED = false\n"
ADVERTS = [f"<p>{words}</p>" for words in ("Buy new shoes", "Fly to the sun", "Learn to cook")]


def crawl_each(project, server, pages):
    """Return the exit code of a run for each version of the page."""
    codes = []
    for page in pages:
        server.pages["/"] = page
        codes.append(project.crawl(code=None).code)
    return codes


def panel(project, name):
    return project.sql("SELECT _status, value FROM panel_s WHERE name = ? ORDER BY _time", name)


@pytest.fixture
def site(project, server):
    text = f'url = "{server.url}/"\n{TABLE}'
    project.site(text + NO_RETRIES)
    return text


@pytest.mark.parametrize(
    "old_pages", [["<p>No results</p>"] * 3, ADVERTS, [500] * 3, [table([(f"advert {n}", n)]) for n in range(3)]]
)
def test_a_listing_with_next_links_loses_its_last_page(project, server, old_pages):
    project.site(linked(server, 3) + NO_RETRIES)
    project.crawl()
    for page in old_pages:
        server.pages |= {"/p2": table(rows_of(2)), "/p3": page}
        project.crawl()
    assert project.rows() == all_rows(1, 2)


@pytest.mark.parametrize("count", [1, 2])
def test_a_numbered_listing_ends_where_its_pager_says(project, server, count):
    def show(last, after):
        pager = "".join(f'<a href="/p?page={n}">{n}</a>' for n in range(1, last + 1)) * (last > 1)
        server.pages |= {f"/p?page={n}": framed(f"{table(rows_of(n))}<p>{pager}</p>") for n in range(1, last + 1)}
        server.pages |= {f"/p?page={n}": framed(after) for n in range(last + 1, 6)}

    project.site(numbered(server, 3) + NO_RETRIES)
    for last, advert in zip((3, count, count), ADVERTS, strict=True):
        show(last, advert)
        project.crawl()
    assert project.rows() == all_rows(*range(1, count + 1))


def test_five_incidents_fall_to_two_and_to_none_every_night(project, server, site):
    days = [[rows_of(day, 5), rows_of(day, 2), [], []] for day in (1, 2)]
    assert crawl_each(project, server, [table(rows) for day in days for rows in day]) == [0] * 8
    assert project.rows() == []
    assert panel(project, "r2-4") == [("seen", 204), ("absent", None), ("absent", None)]


def test_a_list_of_cards_has_none_at_night(project, server):
    project.site(f'url = "{server.url}/"\nrows = ".card"\n{DETAIL}')
    day = "".join(f'<div class="card">{detail(*row)}</div>' for row in rows_of(1, 5))
    pages = [framed(f'<h1>Incidents</h1><div class="list">{cards}</div>') for cards in (day, "", "")]
    assert crawl_each(project, server, pages) == [0] * 3
    assert project.rows() == []


def test_a_page_that_says_there_are_no_incidents_is_accepted_once(project, server, site):
    day, night = framed(table(rows_of(1, 5))), framed("<p>There are no open incidents</p>")
    assert crawl_each(project, server, [day, night]) == [0, 1]
    project.crawl("--accept-drop")
    assert crawl_each(project, server, [day, night, night]) == [0] * 3
    assert project.rows() == []


def test_a_large_listing_that_empties_each_night_is_doubted_once(project, server, site):
    day, night = table(rows_of(1, 20)), table([])
    assert crawl_each(project, server, [day, night, day, night, night, day]) == [0, 3, 0, 0, 0, 0]
    assert [status for status, _ in panel(project, "r1-0")] == ["seen", "unread", "seen", "absent", "absent", "seen"]
    assert project.sql("SELECT sum(rows_removed) FROM runs") == [(0,)]


@pytest.mark.parametrize("empty", [table([]), "<p>No results</p>"])
def test_one_region_empties_while_another_loses_a_row(project, server, empty):
    project.site(f'url = "{server.url}/{{region}}"\nvars.region = ["north", "south"]\n{TABLE}{NO_RETRIES}')
    server.pages |= {"/north": framed(table(rows_of(1, 10))), "/south": framed(table(rows_of(2, 10)))}
    project.crawl()
    server.pages |= {"/north": framed(empty), "/south": framed(table(rows_of(2, 9)))}
    project.crawl(code=3)
    project.crawl(code=3)
    assert project.rows() == rows_of(1, 10) + rows_of(2, 9)
    assert "hold 1 confirmed" in project.crawl().out
    assert project.rows() == rows_of(2, 9)
    assert "hold" not in project.crawl().text


def test_a_month_to_date_table_starts_again(project, server, site):
    project.site(f"remove = false\n{site}")
    assert crawl_each(project, server, [table(rows_of(1, 30)), table(rows_of(2, 1)), table(rows_of(2, 2))]) == [0] * 3
    assert len(project.rows()) == 32


@pytest.mark.parametrize(
    "times", [("March", "April"), ("Friday", "Saturday"), ("Week 52", "Week 1"), ("9 am", "10 am")]
)
@pytest.mark.parametrize("is_above", [False, True])
def test_a_header_names_the_time(project, server, site, times, is_above):
    def page(time, value):
        if not is_above:
            return table([("rye", value)], ("Name", f"Price, {time}"))
        head = f"<tr><th rowspan=2>Name<th colspan=2>{time}<tr><th>Price<th>Stock"
        return f'<table id="t"><thead>{head}</thead><tr><td>rye<td>{value}<td>7</table>'

    project.site(site.replace('"Value"', '"Price"' if is_above else "2"))
    assert crawl_each(project, server, map(page, times, (1, 2))) == [0, 0]
    assert project.rows() == [("rye", 2)]


@pytest.mark.parametrize("frame", [framed, str])
@pytest.mark.parametrize("afterwards", ["delisted", "back"])
def test_each_day_another_item_has_expired(project, server, frame, afterwards):
    values = {f"n{number}": number for number in range(10)}
    project.site(details(server, values) + NO_RETRIES)
    codes = []
    for expired in (None, "n0", "n1", "n2", "n3", None, None):
        server.pages |= {f"/d/{name}": frame(detail(name, value)) for name, value in values.items()}
        server.pages |= {"/list": frame(links(values)), f"/d/{expired}": frame("<p>This offer has expired</p>")}
        codes.append(project.crawl(code=None).code)
        if afterwards == "delisted":
            values.pop(expired, None)
    assert codes == [0, 3, 0, 0, 0, 0, 0]
    assert dict(project.rows()) == values


def test_expired_items_that_stay_listed_are_removed(project, server):
    values = {f"n{number}": number for number in range(10)}
    project.site(details(server, values) + NO_RETRIES)
    server.pages |= {path: framed(page) for path, page in server.pages.items()}
    codes = []
    for expired in (None, "n0", "n1", "n2", "n3", None, None, None):
        server.pages[f"/d/{expired}"] = framed("<p>This offer has expired</p>")
        codes.append(project.crawl(code=None).code)
    assert codes == [0, 3, 3, 0, 0, 0, 0, 0]
    assert project.rows() == list(values.items())[4:]


def test_expired_items_that_keep_their_name_lose_their_price(project, server):
    values = {f"n{number}": number for number in range(10)}
    project.site(details(server, values) + NO_RETRIES)
    for expired in (None, "n0", "n1", "n2", "n3"):
        server.pages[f"/d/{expired}"] = f'<h1 class="name">{expired}</h1><p>This offer has expired</p>'
        project.crawl()
    assert dict(project.rows()) == values | dict.fromkeys(["n0", "n1", "n2", "n3"])


@pytest.mark.parametrize(
    "wrappers",
    [
        ['<div class="up"><h2>Gold</h2>{}</div>', '<div class="down"><h2>Gold</h2>{}</div>'],
        ['<div class="up">{}</div>', '<div class="down">{}</div>'],
        ['<article class="css-axb">{}</article>', '<article class="css-qrt">{}</article>'],
        ['<div class="box">{}</div>', '<div class="box">{} <a href="/chart">Chart</a></div>'],
    ],
)
def test_a_price_changes_together_with_its_wrapper(project, server, wrappers):
    project.site(f'url = "{server.url}/"\n{DETAIL}')
    pages = ['<h1 class="name">Gold</h1>' + wrappers[n % 2].format(f'<b class="value">{n}</b>') for n in (1, 2, 3)]
    assert crawl_each(project, server, pages) == [0] * 3
    assert panel(project, "Gold") == [("seen", 1), ("seen", 2), ("seen", 3)]


def test_the_publisher_restores_an_earlier_file(project, server, site):
    new, old = (
        Reply(table(rows), headers={"Last-Modified": f"Mon, {day} Jan 2024 00:00:00 GMT"})
        for rows, day in (([("rye", 6), ("oats", 1)], 15), ([("rye", 5)], "08"))
    )
    assert crawl_each(project, server, [new, old, new, old, old]) == [0] * 5
    assert project.rows() == [("oats", 1), ("rye", 6)]
    assert crawl_each(project, server, [old, old]) == [0] * 2
    assert project.rows() == [("rye", 5)]
    assert panel(project, "rye") == [("seen", 6), ("unread", None), ("seen", 6), *[("seen", 5)] * 4]
    project.run("explain", "s", "rye", "value", "--page", "kept.html", code=0)
    assert "<td>5</td>" in (project.path / "kept.html").read_text()


def test_a_daily_total_starts_again(project, server, site):
    pages = [table([(f"n{n}", quarter * 13 * n) for n in range(1, 9)]) for quarter in (95, 96, 1, 2)]
    assert crawl_each(project, server, pages) == [0] * 4


def test_a_column_is_null_for_one_run_each_night(project, server, site):
    day, night = table(rows_of(1, 8)), table([(name, "") for name, _ in rows_of(1, 8)])
    assert crawl_each(project, server, [day, night, day, night, day]) == [0, 3, 0, 0, 0]
    assert panel(project, "r1-0") == [("seen", 100), ("unread", None), ("seen", 100), ("seen", None), ("seen", 100)]


def test_a_sale_ends(project, server, site):
    sale, after = table(rows_of(1, 8)), table([(name, "") for name, _ in rows_of(1, 8)])
    assert crawl_each(project, server, [sale, *[after] * 4]) == [0, 3, 3, 0, 0]
    assert panel(project, "r1-0") == [("seen", 100), *[("seen", None)] * 4]
    assert project.sql("SELECT rows_changed FROM runs") == [(0,), (8,), (0,), (0,), (0,)]


def test_three_of_twenty_temperatures_cross_zero(project, server, site):
    pages = [table([(f"n{n}", cold if n < 3 else n) for n in range(20)]) for cold in (-2, 2)]
    assert crawl_each(project, server, pages) == [0, 0]


def test_a_short_table_has_a_total_without_a_key(project, server, site):
    rows = [*rows_of(1, 10), ("", 1045)]
    assert crawl_each(project, server, map(table, [rows, rows[1:], rows[1:]])) == [0] * 3
    assert project.rows() == rows[1:-1]
