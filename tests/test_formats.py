"""Databases that released versions wrote. A file here is never made anew: a new format adds one."""

import lzma
from pathlib import Path

import pytest

from tests.sites import detail, links

SITE = """
url = "http://site.test/list"
follow = { links = "a.item", revisit = "never" }
key = ["name"]
search = true
[fields]
name = ".name"
value = { select = ".value", type = "number" }
"""


def serve(project, server, values):
    """The server stands in as a proxy, so that the stored addresses need no port."""
    project.env |= {"http_proxy": server.url, "no_proxy": ""}
    project.site(SITE)
    server.pages = {"/list": links(values), **{f"/d/{name}": detail(name, value) for name, value in values.items()}}


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("formats").iterdir()), ids=lambda path: path.name)
def test_a_released_database_opens_whole_and_runs_go_on_from_it(project, server, path):
    project.database.parent.mkdir()
    project.database.write_bytes(lzma.decompress(path.read_bytes()))
    serve(project, server, {"barley": "2.5 t", "rye": 7, "spelt": 9})
    project.crawl()
    assert [hit.path for hit in server.hits] == ["/robots.txt", "/list", "/d/spelt"]
    assert project.rows() == [("barley", 2.5), ("rye", 7), ("spelt", 9)]
    assert project.sql("SELECT key, value, unit, valid_to IS NULL FROM metrics ORDER BY key, valid_from") == [
        ('["barley"]', 1.5, "t", 0),
        ('["barley"]', 2.5, "t", 1),
        ('["oats"]', 4, None, 0),
        ('["rye"]', 7, None, 1),
        ('["spelt"]', 9, None, 1),
    ]
    kinds = [change["kind"] for change in project.run("changes", "s", "--since", "2020-01-01", "--json").records]
    assert sorted(kinds) == ["added"] * 4 + ["changed", "removed"]
    assert project.run("search", "barley", "--json").records[0]["url"] == "http://site.test/d/barley"
