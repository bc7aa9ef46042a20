"""A body is whole, or its page fails: on one machine and through workers."""

import gzip

import pytest

from tests.cluster.processes import Cluster
from tests.server import Reply, table
from tests.sites import DETAIL, TABLE, detail

PAGE = table([("a", "1,234")])
PART = PAGE[: PAGE.index(",234")]
GZIP = {"Content-Encoding": "gzip"}


def no_length(body):
    return Reply(body, fault="no length")


def cut_gzip(text, before):
    packed = gzip.compress(text.encode(), 0)
    return packed[: packed.index(before.encode())]


@pytest.fixture(params=["local", pytest.param("workers", marks=pytest.mark.redis)])
def crawl(request, project, tmp_path):
    if request.param == "local":
        yield project.crawl
        return
    request.getfixturevalue("needs_redis")
    cluster = Cluster(tmp_path)
    cluster.worker()
    yield lambda *arguments, **options: cluster.crawl(project, *arguments, **options)
    cluster.close()


def test_a_cut_page_is_retried_and_then_fails(project, server, crawl):
    project.site(f'url = "{server.url}/"\n{TABLE}')
    for cut in (no_length(PART), Reply(cut_gzip(PAGE, ",234"), headers=GZIP)):
        server.pages["/"] = cut
        assert "DOWNLOAD_FAIL_ON_DATALOSS" in crawl(code=1).err
        assert server.requested() == ["/"] * 3 and project.rows() == []
    replies = iter([cut, no_length(PART), no_length(PAGE), no_length(PAGE)])
    server.pages["/"] = lambda hit: next(replies)
    crawl()
    assert project.rows() == [("a", 1234)]


def test_a_server_that_never_gives_a_length_is_healthy(project, server, crawl):
    project.site(f'url = "{server.url}/"\n{TABLE}')
    server.pages["/robots.txt"] = no_length("User-agent: *\nCrawl-delay: 0")
    server.pages["/"] = no_length(f"<html>{PAGE}</html>")
    assert not crawl().err and server.requested() == ["/"]
    server.pages["/"] = lambda hit: no_length(f"<html><body><p>Made at {hit.time}{PAGE}<p>Source: the office")
    assert not crawl().err and server.requested() == ["/", "/"]
    server.pages["/"] = no_length(f"{PAGE}<p>© 2024")
    crawl(code=1)
    crawl("-s", "DOWNLOAD_FAIL_ON_DATALOSS=0")


def test_a_cut_sitemap_or_robots_txt_fails(project, server, crawl):
    project.site(f'sitemap = "{server.url}/map.txt.gz"\n{DETAIL}')
    addresses = f"{server.url}/a\n{server.url}/second\n"
    server.pages |= {"/map.txt.gz": Reply(cut_gzip(addresses, "second")), "/a": detail("a", 1)}
    assert "cut off" in crawl(code=1).err and server.requested() == ["/map.txt.gz"] * 3
    server.pages["/robots.txt"] = Reply(cut_gzip("User-agent: *\nDisallow: /", "Disallow"), headers=GZIP)
    assert "robots.txt cannot be read" in crawl(code=1).err and not server.requested()


def test_the_http_cache_keeps_no_cut_page(project, server):
    project.site(f'url = "{server.url}/"\n{TABLE}\n[settings]\nHTTPCACHE_ENABLED = true')
    replies = iter([no_length(PART), PAGE])
    server.pages["/"] = lambda hit: next(replies)
    project.crawl()
    project.crawl()
    assert project.rows() == [("a", 1234)]


def test_a_python_spider_gets_no_cut_page(project, server):
    project.write(
        "sites/mine.py",
        f"""
        from qda_crawler.spiders import MetricSpider

        class Mine(MetricSpider):
            name, key, start_urls = "s", "name", ["{server.url}/"]

            def parse(self, response):
                yield dict(zip(("name", "value"), response.css("td::text").getall()))
        """,
    )
    server.pages["/"] = no_length(PART)
    assert "cut off" in project.crawl(code=1).err and server.requested() == ["/"] * 3
