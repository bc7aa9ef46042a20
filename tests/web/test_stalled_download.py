"""A download that the client stops reading does not keep its thread and its read transaction."""

import sqlite3
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead
from urllib.parse import urlsplit

import pytest

from qda_crawler.web import server as web_server
from tests.project import run_scrapy, wait_until
from tests.server import table
from tests.sites import TABLE
from tests.web import app as web_app

#: Together, more than the server and the sockets buffer.
ROWS, ROW_SIZE = 400, 100_000


def run_with_short_timeout(*arguments):
    web_server._SEND_TIMEOUT = 2
    run_scrapy(*arguments)


@pytest.fixture
def large_app(project, server, serve, monkeypatch):
    server.pages["/"] = table([(f"row {number}", number) for number in range(ROWS)])
    project.site(f'url = "{server.url}/"\n{TABLE}')
    project.crawl()
    with closing(sqlite3.connect(project.database)) as db, db:
        db.execute("UPDATE rows_1 SET field_0 = ?", ("x" * ROW_SIZE,))
    monkeypatch.setattr(web_app, "run_scrapy", run_with_short_timeout)
    return serve()


def can_empty_the_log(project):
    """Write something, and try the checkpoint that an open read transaction prevents."""
    with closing(sqlite3.connect(project.database, timeout=0, isolation_level=None)) as db:
        db.execute("UPDATE runs SET bytes = bytes + 1")
        is_busy, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_busy


def test_a_stalled_download_ends_and_the_client_sees_that_it_is_incomplete(project, large_app):
    with closing(HTTPConnection(urlsplit(large_app.origin).netloc)) as connection:
        connection.request("GET", "/sites/s/rows.csv", headers={"Cookie": large_app.cookie})
        response = connection.getresponse()
        assert response.status == 200
        wait_until(lambda: can_empty_the_log(project), pause=0.2)
        with pytest.raises(IncompleteRead):
            response.read()
    assert large_app.get("/sites/s/rows.csv").body.count(b"\n") == 1 + ROWS
