"""Pages that look like the end, like no change or like a removal, and are not."""

from datetime import date, timedelta
from email.utils import parsedate_to_datetime
from threading import Event

import pytest

from tests.server import Reply, redirect, table
from tests.sites import DETAIL, TABLE, all_rows, detail, details, linked, links, numbered, rows_of

VALUES = {f"n{number:02}": number for number in range(30)}
NOTICE = "<h1>Too many requests</h1>"
DATED_TABLE = TABLE.replace('["name"]', '["day", "name"]')


def dated(page, modified="Mon, 01 Jun 2026 00:00:00 GMT"):
    def answer(hit):
        since = hit.headers["If-Modified-Since"]
        if since and parsedate_to_datetime(modified) <= parsedate_to_datetime(since):
            return Reply(status=304)
        return Reply(page(hit) if callable(page) else page, headers={"Last-Modified": modified})

    return answer


def test_pages_that_differ_by_a_header_are_different_pages(project, server):
    server.pages["/list"] = dated(lambda hit: links(["a", "b", ""][int(hit.headers["X-Page"]) - 1]))
    server.pages["*"] = dated(lambda hit: detail(hit.path[-1], {"EUR": 10, "USD": 99}[hit.headers["X-Currency"]]))
    project.site(f"""
        url = "{server.url}/list"
        vars = {{ currency = ["EUR", "USD"] }}
        request = {{ headers = {{ X-Currency = "{{currency}}", X-Page = "{{page}}" }} }}
        follow = {{ links = "a" }}
        {DETAIL.replace('["name"]', '["name", "currency"]')}
    """)
    for _ in range(2):
        project.crawl()
        assert project.rows("name, currency, value") == [(n, *c) for n in "ab" for c in (("EUR", 10), ("USD", 99))]


def test_a_304_from_another_address_is_no_confirmation(project, server):
    project.site(f'url = "{server.url}/"\n{TABLE}')
    server.pages |= {"/": redirect("/now"), "/now": dated(table(rows_of(1)))}
    project.crawl()
    project.crawl()
    assert project.last_run("pages_unchanged") == 1
    server.pages |= {"/": redirect("/closed"), "/closed": dated("We have closed", "Mon, 01 Jan 2024 00:00:00 GMT")}
    assert "We have closed" in project.crawl(code=1).err


@pytest.mark.parametrize(
    ("make", "pages", "target", "notice"),
    [
        (numbered, "", "/p?page={}", NOTICE),
        (numbered, "", "/p?page={}", 400),
        (numbered, "pages = { to = 5 }", "/p?page={}", NOTICE),
        (linked, "", "/p{}", NOTICE),
    ],
)
def test_a_notice_on_the_last_pages_removes_nothing(project, server, make, pages, target, notice):
    project.site(make(server, 5, pages))
    project.crawl()
    server.pages |= {target.format(number): notice for number in (4, 5)}
    for _ in range(2):
        assert "it had rows, and now" in project.crawl(code=3).err
    assert project.rows() == all_rows(1, 2, 3, 4, 5)
    project.crawl("--accept-drop")
    project.crawl()
    assert project.rows() == all_rows(1, 2, 3)


def test_a_listing_whose_end_always_has_no_table_may_shrink(project, server):
    project.site(numbered(server, 4))
    server.pages["/p"] = "No results"
    project.crawl()
    del server.pages["/p?page=4"]
    for _ in range(2):
        project.crawl()
    assert project.rows() == all_rows(1, 2, 3)


@pytest.mark.parametrize("key", ["name", "_url"])
def test_a_block_page_whose_heading_matches_a_field_is_no_change(project, server, key):
    project.site(details(server, VALUES).replace('".name"', '"h1"').replace('["name"]', f'["{key}"]'))
    project.crawl()
    server.pages["/d/n03"] = NOTICE
    for _ in range(2):
        assert "it had data" in project.crawl(code=3).err
    assert project.rows() == sorted(VALUES.items())


def test_one_look_at_an_emptied_page_is_not_replayed_as_a_second(project, server):
    server.pages |= {"/list": links("abc"), **{f"/d/{name}": table([(name, 1)]) for name in "abc"}}
    project.site(f'url = "{server.url}/list"\nfollow = {{ links = "a", revisit = "30d" }}\n{TABLE}')
    project.crawl()
    project.run("forget", "s", code=0)
    for rows in ([], [("b", 1)]):
        server.pages["/d/b"] = table(rows)
        project.crawl()
        assert len(project.rows()) == 3


def test_rows_whose_keys_cannot_be_read_are_not_removed(project, server):
    project.site(f'url = "{server.url}/"\n' + TABLE.replace('"Name" }', '"Name", type = "date" }'))
    for first, code in (("2024-01-01", 0), ("New Year", 3), ("New Year", 3)):
        server.pages["/"] = table([(first, 1), ("2024-01-02", 2), ("2024-01-03", 3)])
        project.crawl(code=code)
    assert len(project.rows()) == 3


@pytest.mark.parametrize("signed_out", [404, {"error": "sign in"}], ids=["404", "JSON"])
def test_a_session_that_ends_without_a_sign_in_page_ends_no_listing(project, server, signed_out):
    left = []

    def sign_in(hit):
        left.extend([True] * 4 * (hit.method == "POST"))
        return '<form method="post"><input name="user"></form>'

    def page(hit):
        number = int(hit.query["page"])
        return {"data": [{"id": number}] * (number < 7)} if left and left.pop() else signed_out

    server.pages |= {"/login": sign_in, "/p": page}
    project.site(f"""
        url = "{server.url}/p?page={{page}}"
        login = {{ url = "{server.url}/login", form = {{ user = "me" }}, check = "#logout" }}
        rows = "data"
        key = ["id"]
        fields = {{ id = {{ select = "id", type = "number" }} }}
    """)
    project.crawl()
    assert project.rows("id") == [(number,) for number in range(1, 7)]
    assert sum(hit.method == "POST" for hit in server.hits) == 2


def archive(project, server, *ages):
    days = [date.today() - timedelta(days=age) for age in ages]
    span = f'from = {days[0]}, to = {days[-1]}, step = "10d", refresh = "7d"'
    project.site(f'url = "{server.url}/{{day}}"\nvars = {{ day = {{ {span} }} }}\n{DATED_TABLE}')
    return [f"/{day}" for day in days]


@pytest.mark.parametrize(("old_id", "code"), [("t", 0), ("new", 1)], ids=["holiday", "redesign"])
def test_skipped_dates_hide_no_redesign(project, server, old_id, code):
    (first,) = archive(project, server, 40)
    server.pages[first] = table(rows_of(1))
    project.crawl()
    _, second = archive(project, server, 40, 30)
    server.pages |= {first: table(rows_of(1), id=old_id), second: table(rows_of(2), id="new")}
    project.crawl(code=code)


def test_an_empty_date_is_awaited_until_a_later_one_has_rows(project, server):
    days = archive(project, server, 50, 40, 30, 20)
    server.pages |= {day: table(rows_of(1)) for day in (days[0], days[2])}
    project.crawl()
    server.pages |= {day: table(rows_of(1)) for day in days}
    server.requested()
    project.crawl()
    assert server.requested() == [days[3]]
    project.run("forget", "s", days[1][1:], code=0)
    project.crawl()
    assert server.requested() == [days[1]]
    assert len(project.rows()) == 8


@pytest.mark.parametrize("start", ['/?p={page}"', '/?p=1"\npages = { next = "a.next" }'])
def test_a_page_whose_links_are_all_denied_is_not_the_end(project, server, start):
    for number, name in enumerate(["a", "news", "b"], 1):
        server.pages[f"/?p={number}"] = links([name]) + f'<a class="next" href="/?p={number + 1}">' * (number < 3)
        server.pages[f"/d/{name}"] = detail(name, number)
    project.site(f'url = "{server.url}{start}\nfollow = {{ links = "a.item", deny = ["news"] }}\n{DETAIL}')
    for _ in range(2):
        project.crawl()
    assert project.rows() == [("a", 1), ("b", 3)]


def test_the_count_on_the_page_past_the_end_is_not_the_total(project, server):
    project.site(numbered(server, 1, 'pages = { total = "b" }'))
    server.pages |= {"/p?page=1": table(rows_of(1)) + "<b>50 results</b>", "/p": "<b>0 results</b>"}
    assert "counts 50 rows, but 2 were found" in project.crawl(code=3).err


def test_a_whole_page_of_rows_that_were_pushed_down_leads_on(project, server):
    project.site(linked(server, 3))
    server.pages["/p2"] = table(rows_of(1)) + '<a class="next" href="/p3">'
    project.crawl()
    assert project.rows() == all_rows(1, 3)


def test_what_another_listing_stored_in_this_run_is_not_known(project, server):
    new, first_read = {"a": [], "b": []}, Event()

    def page(hit):
        names, number = [*new[hit.path[1]], "old1", "old2"], int(hit.query["p"])
        if hit.target == "/a?p=2":
            first_read.set()
        elif hit.path == "/b":
            first_read.wait(30)
            Event().wait(0.5 * (number == 1))  # Until the other's rows are committed.
        return table([(name, 1) for name in names[number - 1 : number]])

    server.pages |= {"/a": page, "/b": page}
    project.site(f'url = ["{server.url}/a?p={{page}}", "{server.url}/b?p={{page}}"]\npages.stop = "known"\n{TABLE}')
    project.crawl()
    new |= {"a": ["both"], "b": ["both", "only b"]}
    first_read.clear()
    project.crawl()
    assert ("only b", 1) in project.rows()


def test_a_cursor_of_an_earlier_run_may_have_expired(project, server):
    def serve(run, count):
        def page(hit):
            issued, _, number = hit.query.get("after", f"{run}-0").partition("-")
            onward = f"{run}-{int(number) + 1}" if int(number) + 1 < count else None
            return {"data": [{"id": number}], "next": onward} if issued == run else 400

        server.pages["/api"] = page

    project.site(
        f'url = "{server.url}/api?after={{cursor}}"\npages.cursor = "next"\nrows = "data"\nkey = "id"\nfields.id = "id"'
    )
    for run, count in (("a", 3), ("b", 2), ("c", 2)):
        serve(run, count)
        project.crawl()
    assert project.rows("id") == [("0",), ("1",)]
