"""Faults that look like ordinary change. Each is loud, however often it repeats, and nothing wrong is stored."""

import pytest

from tests.server import Reply, table
from tests.sites import DETAIL, TABLE, all_rows, detail, details, framed, numbered, rows_of

NO_RETRIES = "[settings]\nRETRY_ENABLED = false\n"


def stays_loud(project, words, code=3):
    before = project.rows()
    for _ in range(4):
        assert words in project.crawl(code=code).err
    assert project.rows() == before


def test_the_last_pages_are_not_found_while_the_pager_links_to_them(project, server):
    project.site(numbered(server, 5))
    pager = "".join(f'<a href="/p?page={n}">{n}</a>' for n in range(1, 6))
    server.pages |= {path: f"{page}<p>{pager}</p>" for path, page in server.pages.items()}
    project.crawl()
    server.pages |= {"/p?page=4": 404, "/p?page=5": 404}
    stays_loud(project, "the pager links to it")
    project.crawl("--accept-drop")
    project.crawl()
    assert project.rows() == all_rows(1, 2, 3)


def test_another_page_than_the_known_end_on_a_site_of_bare_tables(project, server):
    project.site(numbered(server, 4) + NO_RETRIES)
    server.pages["/p"] = "<p>No more results</p>"
    project.crawl()
    server.pages |= {f"/p?page={number}": "<p>Slow down, please</p>" for number in range(3, 9)}
    stays_loud(project, "it had rows")


@pytest.mark.parametrize("frame", [framed, str])
def test_a_maintenance_page_removes_nothing_however_long_it_lasts(project, server, frame):
    project.site(f'url = "{server.url}/"\n{TABLE}{NO_RETRIES}')
    for _ in range(2):
        server.pages["/"] = frame(table(rows_of(1, 4)))
        project.crawl()
        server.pages["/"] = frame("<p>We are down for maintenance</p>")
        stays_loud(project, "no table matches", code=1)
    assert "repair" not in project.last_run("reason")


@pytest.mark.parametrize("frame", [framed, str])
def test_a_block_page_in_place_of_one_item_never_removes_it(project, server, frame):
    project.site(details(server, {f"n{number}": number for number in range(10)}) + NO_RETRIES)
    server.pages |= {path: frame(page) for path, page in server.pages.items()}
    project.crawl()
    server.pages["/d/n3"] = "<p>Are you a robot?</p>"
    stays_loud(project, "it had data")


def test_a_held_column_drifts(project, server):
    project.site(f'url = "{server.url}/"\n{TABLE}')
    for factor, code in ((1, 0), (1000, 3), (1400, 3), (2900, 3), (1400, 3), (1.5, 0)):
        server.pages["/"] = table([(name, value * factor) for name, value in rows_of(1, 6)])
        project.crawl(code=code)
    assert project.sql("SELECT value FROM history_s WHERE name = 'r1-0' ORDER BY _valid_from") == [(100,), (150,)]


@pytest.mark.parametrize("keeps_old_rows", [False, True])
def test_a_thousandfold_step_on_a_site_with_the_date_in_its_key(project, server, keeps_old_rows):
    site = TABLE.replace('["name"]', '["name", "day"]') + 'day = { column = "Day", type = "date" }'
    project.site(f'url = "{server.url}/"\nremove = false\n{site}')
    rows = []
    for day, factor, code in ((1, 1, 0), (2, 1.1, 0), (3, 1000, 3), (4, 1400, 3)):
        rows = rows * keeps_old_rows + [
            (name, round(value * factor), f"2026-03-0{day}") for name, value in rows_of(1, 6)
        ]
        server.pages["/"] = table(rows, ("Name", "Value", "Day"))
        project.crawl(code=code)
    query = "SELECT value FROM data_s WHERE name = 'r1-0' ORDER BY day"
    assert project.sql(query) == [(100,), (110,), (None,), (None,)]
    project.run("review", "s", "--accept", "1", code=0)
    assert project.sql(query) == [(100,), (110,), (100_000,), (140_000,)]
    project.crawl()


def test_one_date_of_a_time_series_stays_held_while_later_ones_are_stored(project, server):
    site = TABLE.replace('["name"]', '["name", "day"]') + 'day = { column = "Day", type = "date" }'
    project.site(f'url = "{server.url}/"\n{site}')
    rows = []
    for day, factor in enumerate((1, 1000, 2, 3, 4), 1):
        rows += [(name, value * factor, f"2026-03-0{day}") for name, value in rows_of(1, 3)]
        server.pages["/"] = table(rows, ("Name", "Value", "Day"))
        project.crawl(code=0 if day == 1 else 3)
    query = "SELECT value FROM data_s WHERE name = 'r1-0' ORDER BY day"
    assert project.sql(query) == [(100,), (None,), (200,), (300,), (400,)]
    assert project.last_run("rejects") == 3
    project.run("review", "s", "--accept", "1", code=0)
    assert project.sql(query) == [(100,), (100_000,), (200,), (300,), (400,)]
    project.crawl()


def test_columns_whose_headers_differ_only_by_a_date_swap_places(project, server):
    site = TABLE.replace('"Value"', "2") + 'earlier = { column = 3, type = "number" }'
    project.site(f'url = "{server.url}/"\n{site}')
    server.pages["/"] = table([("rye", 5, 4)], ("Name", "Price 02.03.2026", "Price 01.03.2026"))
    project.crawl()
    server.pages["/"] = table([("rye", 4, 5)], ("Name", "Price 01.03.2026", "Price 02.03.2026"))
    stays_loud(project, "its header has changed")


def test_a_page_with_one_row_redirects_to_a_consent_page_with_a_number(project, server):
    other_host = server.url.replace("127.0.0.1", "localhost")
    fields = 'fields.name = { select = ".name", optional = true }\nfields.value = { select = "b", type = "number" }'
    project.site(f'url = "{server.url}/gold"\nfollow.hosts = ["localhost"]\n{fields}')
    server.pages |= {"/gold": "<p><b>1820</b></p>", "/consent": "<p>We and our <b>847</b> partners</p>"}
    project.crawl()
    server.pages["/gold"] = Reply("", 302, {"Location": f"{other_host}/consent"})
    stays_loud(project, "redirects to")
    assert project.rows("value") == [(1820,)]


def test_an_item_redirects_to_another_item_of_its_listing(project, server):
    paths = {"rye": "/p/101", "oats": "/offers/rolled-oats", "corn": "/p/103", "rice": "/p/104"}
    server.pages["/list"] = "".join(f'<li><a href="{path}">{name}</a></li>' for name, path in paths.items())
    server.pages |= {path: detail(name, len(path)) for name, path in paths.items()}
    site = DETAIL.replace('".name"', '{ select = "a", on = "listing" }')
    project.site(f'url = "{server.url}/list"\nrows = "li"\nfollow.links = "a"\n{site}')
    project.crawl()
    server.pages["/p/101"] = Reply("", 302, {"Location": paths["oats"]})
    for _ in range(2):
        assert "another item" in project.crawl(code=3).err
        assert dict(project.rows())["rye"] == 6
    project.crawl()
    assert "rye" not in dict(project.rows())


def test_one_key_stands_on_two_pages_and_another_is_pushed_out(project, server):
    project.site(numbered(server, 3))
    server.pages |= {f"/p?page={number}": table(rows_of(number, 10)) for number in (1, 2, 3)}
    project.crawl()
    server.pages["/p?page=2"] = table([rows_of(1, 10)[-1], *rows_of(2, 10)[1:]])
    project.crawl()
    stays_loud(project, "may have pushed out")
    assert len(project.rows()) == 30


def test_the_source_numbers_its_rows_anew(project, server):
    site = TABLE.replace('["name"]', '["id"]') + 'id = { column = "Id", type = "number" }'
    project.site(f'url = "{server.url}/"\n{site}')

    def show(first):
        rows = [(name, value + first, first + n) for n, (name, value) in enumerate(rows_of(1, 8))]
        server.pages["/"] = table(rows, ("Name", "Value", "Id"))

    show(100)
    project.crawl()
    show(200)
    stays_loud(project, '"name" would do as the key')
    project.site(f'url = "{server.url}/"\n{site.replace("""["id"]""", """["name"]""")}')
    project.run("reread", "s", "--yes", code=0)
    assert project.rows("value")[0] == (300,)
    project.crawl()


def test_a_stray_byte_makes_every_accented_key_read_differently(project, server):
    project.site(f'url = "{server.url}/"\nfile = true\n{TABLE.replace("table = ", "# ")}')
    body = "Name,Value\nZürich,1\nGenève,2\nBern,3\nBasel,4\n".encode()
    server.pages["/"] = Reply(body, headers={"Content-Type": "text/csv"})
    project.crawl()
    server.pages["/"] = Reply(body + "Neuchâtel,5\n".encode("latin-1"), headers={"Content-Type": "text/csv"})
    stays_loud(project, "UTF-8")
    server.pages["/"] = Reply(body, headers={"Content-Type": "text/csv"})
    project.crawl()


def test_an_unimportant_column_disappears_from_a_file(project, server):
    project.site(f'url = "{server.url}/"\nfile = true\n{TABLE.replace("table = ", "# ")}note = {{ column = "Note" }}')
    server.pages["/"] = Reply("Name,Value,Note\nrye,1,new\noats,2,old\n", headers={"Content-Type": "text/csv"})
    project.crawl()
    for value in range(2, 6):
        server.pages["/"] = Reply(f"Name,Value\nrye,{value}\noats,2\n", headers={"Content-Type": "text/csv"})
        assert 'no column "Note"' in project.crawl(code=3).err
        assert project.rows("name, value, note")[1] == ("rye", value, "new")
    project.run("review", "s", "--accept", "1", code=0)
    project.crawl()
    assert project.rows("name, value, note")[1] == ("rye", 5, None)


@pytest.mark.parametrize("outage", [framed("<p>We are down for maintenance</p>"), framed(table([])), 404])
def test_a_loss_is_accepted_while_the_site_is_down(project, server, outage):
    project.site(f'url = "{server.url}/"\n{TABLE}{NO_RETRIES}')
    for size, code in ((20, 0), (8, 3)):
        server.pages["/"] = framed(table(rows_of(1, size)))
        project.crawl(code=code)
    server.pages["/"] = outage
    project.crawl("--accept-drop", code=None)
    assert project.rows() == rows_of(1, 8)


def test_a_redesign_of_a_paged_listing_is_kept_and_is_offered_a_repair(project, server):
    project.site(numbered(server, 2) + NO_RETRIES)
    server.pages |= {path: framed(page) for path, page in server.pages.items()}
    project.crawl()
    for number in (1, 2):
        cards = (f'<div class="card"><b>{name}</b><i>{value + 1}</i></div>' for name, value in rows_of(number))
        server.pages[f"/p?page={number}"] = framed("".join(cards))
    err = project.crawl(code=1).err
    assert "scrapy repair s" in err and "--accept-drop" not in err
    fields = 'fields = { name = "b", value = { select = "i", type = "number" } }'
    project.site(f'url = "{server.url}/p?page={{page}}"\nrows = ".card"\nkey = ["name"]\n{fields}')
    project.run("reread", "s", "--yes", code=0)
    assert project.rows() == [(name, value + 1) for name, value in all_rows(1, 2)]
