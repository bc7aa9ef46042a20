"""A lasting problem is sent to `QDA_NOTIFY` when it begins, when it changes, once a week, and when it ends."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from qda_crawler.store.database import timestamp
from tests.analysis.test_alerts import ABOVE, inbox  # noqa: F401
from tests.project import FAST
from tests.server import table

PAGE = table([("a", 1)])


@pytest.fixture
def source(project, server):
    text = f'url = "{server.url}/"\npages = {{ next = "a" }}\n{ABOVE}\n[settings]\nRETRY_TIMES = 0\n'
    project.site(text)
    return text


@pytest.fixture
def sent(inbox):  # noqa: F811
    """A function that returns the titles of the messages since its last call."""
    return lambda: [message["title"] for message in inbox.take()]


def make_last_message_older(project, **age):
    with closing(sqlite3.connect(project.database)) as db, db:
        db.execute("UPDATE notified_problems SET last_sent = ?", (timestamp(datetime.now(UTC) - timedelta(**age)),))


@pytest.mark.parametrize(
    "command", [("crawl", "s"), ("crawlall",), ("watch", "s", "--rounds", "1")], ids=lambda c: c[0]
)
def test_a_problem_is_sent_when_it_begins_and_when_it_ends(project, server, source, sent, command):
    for status, titles in ((500, ["s: failed"]), (503, [])):
        server.pages["/"] = status
        assert f"HTTP {status}" in project.run(*command, *FAST, code=1).err
        assert sent() == titles
    server.pages["/"] = PAGE
    for titles in (["s: ok again"], []):
        project.run(*command, *FAST, code=0)
        assert sent() == titles


def test_a_lasting_problem_is_sent_once_a_week(project, server, source, sent):
    server.pages["/"] = 500
    project.crawl(code=1)
    assert sent() == ["s: failed"]
    for days, titles in ((6, []), (6.99, ["s: failed"]), (None, []), (-30, ["s: failed"])):
        if days:
            make_last_message_older(project, days=days)
        project.crawl(code=1)
        assert sent() == titles


@pytest.mark.parametrize("command", [("crawl", "s"), ("crawlall",)], ids=lambda command: command[0])
def test_a_broken_site_file_is_sent_again_only_for_another_key(project, server, source, sent, command):
    for old, new, titles in (
        ('"number"', '"numbr"', ["s: failed"]),
        ('"number"', '"nmbr"', []),
        ("pages =", "pagse =", ["s: failed"]),
    ):
        project.site(source.replace(old, new))
        assert "sites/s.toml" in project.run(*command, code=2).err
        assert sent() == titles
    project.site(source)
    server.pages["/"] = PAGE
    project.run(*command, *FAST, code=0)
    assert sent() == ["s: ok again"]


def test_a_broken_site_with_a_database_of_its_own_is_sent_once_and_ends(project, server, source, sent):
    source += 'QDA_DATABASE = "own.sqlite"\n'
    project.site(source + "= typo")
    project.crawl(code=2)
    project.run("crawlall", code=2)
    project.site(source)
    server.pages["/"] = PAGE
    project.crawl()
    assert sent() == ["s: failed", "s: ok again"]


def test_a_message_that_no_address_took_is_tried_again(project, server, other_server, source, sent):
    for page, code, title in ((500, 1, "s: failed"), (PAGE, 0, "s: ok again")):
        server.pages["/"] = page
        other_server.pages["*"] = 500
        assert "the notification was not sent" in project.crawl(code=code).err
        other_server.pages["*"] = "taken"
        project.crawl(code=code)
        project.crawl(code=code)
        assert sent() == [title, title]


def test_an_alert_is_sent_while_a_problem_lasts(project, server, source, sent):
    server.pages["/2"] = 503
    for value in (1, 12):
        server.pages["/"] = table([("a", value)]) + '<a href="/2">next</a>'
        project.crawl(code=3)
    assert sent() == ["s: partial", "s: alert"]


def test_crawlall_names_only_the_sites_with_news(project, server, source, sent):
    server.pages["/"] = PAGE
    for name in ("lasting", "mended"):
        project.site("nonsense", name)
    project.run("crawlall", "lasting", "mended", code=2)
    project.site(source, "mended")
    project.site("nonsense", "new")
    project.run("crawlall", "lasting", "mended", "new", *FAST, code=2)
    assert sent() == ["2 sites: 2 failed", "2 sites: 1 failed, 1 ok again"]


def test_a_database_that_cannot_be_read_is_sent_each_time_and_left_alone(project, source, sent):
    project.database.parent.mkdir()
    project.database.write_bytes(b"damaged" * 100)
    for _ in range(2):
        assert len(project.crawl(code=1).err.splitlines()) == 1
        assert sent() == ["s: failed"]
    assert project.database.read_bytes() == b"damaged" * 100


def test_dropping_a_site_forgets_its_problems(project, server, source, sent):
    server.pages["/"] = 500
    project.crawl(code=1)
    project.run("drop", "s", "--yes", code=0)
    project.crawl(code=1)
    assert sent() == ["s: failed", "s: failed"]
