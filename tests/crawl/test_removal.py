"""What a later run may remove or replace, and what it must leave as it is."""

import sqlite3
from contextlib import closing

from tests.server import table
from tests.sites import TABLE, all_rows, details, numbered, rows_of


def change(project, statement):
    with closing(sqlite3.connect(project.database)) as db, db:
        db.execute(statement)


def test_one_short_reading_of_a_followed_page_removes_nothing(project, server):
    project.site(f'url = "{server.url}/"\nfollow = {{ links = "a", revisit = "7d" }}\n{TABLE}')
    server.pages = {"/": '<a href="/a"></a><a href="/b"></a>', "/a": table(rows_of(1, 30)), "/b": table(rows_of(2, 90))}
    project.crawl()
    change(project, "UPDATE pages SET fetched = '2020-01-01T00:00:00.000Z'")
    readings = iter([table(rows_of(1, 3))])
    server.pages["/a"] = lambda hit: next(readings, table(rows_of(1, 30)))
    for _ in range(3):
        project.crawl()
    assert project.sql("SELECT sum(rows_removed) FROM runs") == [(0,)]


def test_a_run_that_was_interrupted_weeks_ago_is_not_continued(project, server):
    values = {f"n{number}": number for number in range(20)}
    project.site(details(server, values))
    project.crawl("-s", "CLOSESPIDER_PAGECOUNT=8", "-s", "CONCURRENT_REQUESTS=1", code=3)
    change(project, "UPDATE runs SET status = 'running', reason = NULL")
    change(project, "DELETE FROM run_problems")
    change(project, "UPDATE pages SET fetched = strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '-21 days')")
    details(server, later := {name: value + 1 for name, value in values.items()})
    project.crawl()
    assert dict(project.rows()) == later


def test_a_key_on_two_pages_does_not_change_when_the_first_page_fails(project, server):
    project.site(numbered(server, 2))
    server.pages["/p?page=1"] = table([*rows_of(1, 30), ("twice", 1)])
    server.pages["/p?page=2"] = table([*rows_of(2, 30), ("twice", 2)])
    project.crawl()
    server.pages["/p?page=1"] = 500
    project.crawl(code=3)
    assert project.sql("SELECT value FROM metrics WHERE key = '[\"twice\"]'") == [(1,)]


def test_a_rebuild_keeps_the_rows_that_it_did_not_read(project, server):
    project.site(f'url = "{server.url}/{{year}}"\nvars.year = [2024, 2025]\n{TABLE}')
    server.pages = pages = {"/2024": table(rows_of(1)), "/2025": table(rows_of(2))}
    project.crawl()
    for server.pages, arguments, code in (
        ({"*": 503}, (), 1),
        (pages | {"/2025": 503}, (), 3),
        (pages, ("-a", "year=2024"), 0),
    ):
        project.crawl("--rebuild", *arguments, code=code)
        assert project.rows() == all_rows(1, 2)


def test_history_runs_forwards_though_the_clock_was_set_back(project, server):
    project.site(f'url = "{server.url}/"\n{TABLE}')
    server.pages["/"] = table([("a", 1), ("b", 1), ("c", 1)])
    project.crawl()
    tomorrow = "strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '+1 day')"
    change(project, f"UPDATE moments SET time = {tomorrow}")
    server.pages["/"] = table([("a", 2), ("b", 1)])
    project.crawl()
    project.crawl()
    assert project.sql("SELECT count(valid_to), sum(valid_to < valid_from) FROM metrics") == [(2, 0)]


def test_a_reject_that_repeats_is_kept_under_its_first_and_its_latest_run(project, server):
    project.site(f'url = "{server.url}/"\n{TABLE}')
    server.pages["/"] = table([*rows_of(1, 30), ("odd", "call us")])
    for _ in range(4):
        project.crawl()
    assert project.sql("SELECT run, raw FROM rejects") == [(1, "call us"), (4, "call us")]


def test_an_emptied_database_file_is_pointed_out(project, server):
    project.site(numbered(server, 1))
    assert "history" not in project.crawl().err
    project.database.write_bytes(b"")
    assert "history" in project.crawl().err


def test_status_says_how_to_get_rid_of_the_rows_of_a_dropped_address(project, server):
    server.pages = {"/a": table(rows_of(1)), "/b": table(rows_of(2))}
    project.site(f'url = ["{server.url}/a", "{server.url}/b"]\n{TABLE}')
    project.crawl()
    project.site(f'url = ["{server.url}/a"]\n{TABLE}')
    project.crawl()
    assert "scrapy crawl s --rebuild" in project.run("status", code=0).text
    project.crawl("--rebuild")
    assert project.rows() == all_rows(1) and "--rebuild" not in project.run("status", code=0).text


def test_remove_false_keeps_the_rows_that_the_site_no_longer_shows(project, server):
    project.site(f'url = "{server.url}/"\nremove = false\n{TABLE}')
    for number in (1, 2, 3):
        server.pages["/"] = table(rows_of(number))
        project.crawl()
    assert project.rows() == all_rows(1, 2, 3)
