"""Scrapy's own commands, settings and components, used on site files."""

import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.analysis.test_alerts import ABOVE, Inbox
from tests.middlewares.test_login_and_secrets import SECRET, Members
from tests.project import FAST, wait_until
from tests.server import Reply, table
from tests.sites import DETAIL, TABLE, all_rows, detail, details, links, numbered
from tests.spiders.test_metric import spider

COMPONENTS = """
    from collections import deque

    from scrapy import Request
    from scrapy.core.scheduler import BaseScheduler
    from scrapy.robotstxt import RobotParser


    class LastInFirstOut(BaseScheduler):
        def __init__(self):
            self.waiting = deque()

        def has_pending_requests(self):
            return bool(self.waiting)

        def enqueue_request(self, request):
            print("queued", request.url.rpartition("/")[2])
            self.waiting.append(request)
            return True

        def next_request(self):
            return self.waiting.pop() if self.waiting else None


    class ForbidsB(RobotParser):
        @classmethod
        def from_crawler(cls, crawler, robotstxt_body):
            return cls()

        def allowed(self, url, user_agent):
            return not url.endswith("/b")


    class LeavesOutB:
        async def process_spider_output(self, response, result):
            async for output in result:
                if isinstance(output, Request):
                    print("saw", output.url.rpartition("/")[2])
                    if output.url.endswith("/b"):
                        continue
                else:
                    output["value"] *= 10
                yield output
"""


def qda(project, *arguments):
    command = [Path(sys.executable).with_name("qda"), *arguments]
    return subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True, check=False)


def dump(project):
    tables = [name for (name,) in project.sql("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {name: project.sql(f'SELECT * FROM "{name}"') for name in tables}


@pytest.fixture
def components(project):
    project.write("own.py", COMPONENTS)
    project.env["PYTHONPATH"] = str(project.path)


def test_parse_check_and_fetch_leave_the_database_alone(project, server):
    project.site(details(server, {"rye": 1, "oats": 2}))
    commands = {
        ("parse", "--spider", "s", "--nocolour", "-d", "2", "-v", f"{server.url}/list"): "{'name': 'rye', 'value': 1}",
        ("parse", "--spider", "s", "--nocolour", f"{server.url}/d/oats"): "{'name': 'oats', 'value': 2}",
        ("fetch", "--spider", "s", f"{server.url}/d/rye"): detail("rye", 1),
        ("check", "s"): "OK",
    }
    for has_database in (False, True):
        before = has_database and project.crawl() and dump(project)
        for command, printed in commands.items():
            done = qda(project, *command, *FAST)
            assert done.returncode == 0 and printed in done.stdout + done.stderr, done.stdout + done.stderr
            assert "Traceback" not in done.stderr and "ERROR" not in done.stderr, done.stderr
        assert dump(project) == before if has_database else not project.database.exists()


def test_parse_leaves_a_python_spiders_rows_alone(project, server):
    server.pages["/"] = detail("rye", 1)
    spider(project, server, "")
    done = qda(project, "parse", "--spider", "s", "--nocolour", f"{server.url}/", *FAST)
    assert done.returncode == 0 and "'rye'" in done.stdout, done.stdout + done.stderr
    assert not project.database.exists()


@pytest.mark.parametrize("options", [(), ("-L", "INFO"), ("-o", "rows.csv")])
def test_a_large_404_behind_a_login_does_not_hold_up_the_run(project, server, options):
    Members(server, life=100)
    project.env["PASSWORD"] = SECRET
    login = f'login = {{ url = "{server.url}/login", form = {{ password = "${{PASSWORD}}" }}, check = ".logout" }}'
    project.site(details(server, {"rye": 1, "gone": 2}, extra=login))
    for path in ("/list", "/d/rye"):
        server.pages[path] += '<a class="logout"></a>'
    server.pages["/d/gone"] = Reply("x" * 6_000_000, 404)
    assert "1 link not found" in project.run("crawl", "s", *FAST, *options, code=0, timeout=30).out
    assert project.rows() == [("rye", 1)]


def test_the_feed_and_the_database_keep_the_same_row_of_two_with_one_key(project, server):
    def slow_page(hit):
        wait_until(lambda: any(other.target == "/p?page=4" for other in server.hits))
        time.sleep(0.6)  # Page 3 is committed meanwhile.
        return table([("twice", 2)])

    project.site(numbered(server, 4, "pages = { to = 4 }"))
    server.pages |= {"/p?page=2": slow_page, "/p?page=3": table([("twice", 3)]), "/p?page=4": table([("last", 4)])}
    project.crawl("-o", "rows.csv", "-s", "CONCURRENT_REQUESTS_PER_DOMAIN=4", code=3)
    with (project.path / "rows.csv").open() as file:
        fed = sorted((row["name"], int(row["value"])) for row in csv.DictReader(file))
    assert fed == project.rows() == [("last", 4), *all_rows(1), ("twice", 2)]


def test_a_users_scheduler_gets_every_page(project, server, components):
    project.site(details(server, {"a": 1, "b": 2}))
    printed = project.crawl("-s", "SCHEDULER=own.LastInFirstOut").out.splitlines()
    assert printed[:3] == ["queued list", "queued a", "queued b"]
    assert project.rows() == [("a", 1), ("b", 2)]


def test_a_users_robots_parser_decides(project, server, components):
    project.site(details(server, {"a": 1, "b": 2}))
    server.pages["/robots.txt"] = "User-agent: *\nDisallow: /d/a"
    assert "1 link forbidden" in project.crawl("-s", "ROBOTSTXT_PARSER=own.ForbidsB").out
    assert project.rows() == [("a", 1)]


def test_a_users_spider_middleware_sees_rows_and_links_even_after_a_304(project, server, components):
    project.site(details(server, {"a": 1, "b": 2}))
    server.pages["/list"] = lambda hit: Reply(links("ab"), 304 if hit.headers["If-None-Match"] else 200, {"ETag": "1"})
    for _ in range(2):
        printed = project.crawl("-s", 'SPIDER_MIDDLEWARES={"own.LeavesOutB": 500}').out.splitlines()
        assert printed[:2] == ["saw a", "saw b"]
        assert project.rows() == [("a", 10)] and "/d/b" not in server.requested()
    assert project.last_run("pages_unchanged") == 1


@pytest.mark.parametrize("revisit", ["never", "always"])
def test_a_depth_limit_keeps_the_deeper_rows(project, server, revisit):
    server.pages |= {f"/d/{n}": detail(n, n) + links([n + 1] * (n < 5)) for n in range(6)}
    follow = f'follow = {{ links = "a", recursive = true, revisit = "{revisit}" }}'
    project.site(f'url = "{server.url}/d/0"\n{follow}\n{DETAIL}')
    project.crawl()
    server.requested()
    for _ in range(2):
        project.crawl("-s", "DEPTH_LIMIT=3")
    assert not {"/d/4", "/d/5"} & set(server.requested())
    assert project.rows("value") == [(n,) for n in range(6)]


def test_a_link_that_is_too_long_is_counted_and_named(project, server):
    long = "long" + "x" * 9000
    project.site(details(server, {"a": 1, long: 2}))
    result = project.crawl()
    assert "1 link too long" in result.out and "/d/longxxx" in result.err and "URLLENGTH_LIMIT" in result.err
    project.crawl("-s", "URLLENGTH_LIMIT=10000")
    assert project.rows("value") == [(1,), (2,)]


@pytest.mark.parametrize("start", ["script", "scrapyd"])
def test_a_crawl_from_a_script_or_scrapyd_sends_its_alerts(project, server, other_server, start):
    inbox = Inbox(other_server)
    project.env["QDA_NOTIFY"] = inbox.address
    server.pages["/"] = table([("rye", 11)])
    project.site(f'url = "{server.url}/"\n{ABOVE}')
    if start == "scrapyd":
        project.crawl("-a", "_job=4f2a", "-o", "%(_job)s.jsonl")
        assert json.loads((project.path / "4f2a.jsonl").read_text()) == {"name": "rye", "value": 11}
    else:
        script = """
            from scrapy.crawler import AsyncCrawlerProcess
            from scrapy.utils.project import get_project_settings

            process = AsyncCrawlerProcess(get_project_settings())
            process.crawl("s")
            process.start()
        """
        project.write("run.py", script)
        subprocess.run([sys.executable, "run.py"], cwd=project.path, env=project.env, check=True, capture_output=True)
    (message,) = inbox.take()
    assert message["title"] == "s: alert" and "rye" in message["message"]
    assert project.last_run() == "ok"


@pytest.mark.parametrize("first_line", ["from qda_crawler.settings import *", ""])
def test_qda_uses_the_settings_module_that_scrapy_cfg_names(project, server, first_line):
    project.site(numbered(server, 1))
    project.write("scrapy.cfg", "[settings]\ndefault = ours\n")
    project.write("ours.py", f"{first_line}\nUSER_AGENT = 'ours'\nDOWNLOAD_DELAY = 0\n")
    for command in (("crawl", "s"), ("crawlall",)):
        done = qda(project, *command)
        assert done.returncode == 0, done.stderr
    assert {hit.headers["User-Agent"] for hit in server.hits} == {"ours"} and project.rows() == all_rows(1)


def test_the_http_cache_never_holds_a_304_as_the_page(project, server):
    body = table([("rye", 1, 2)], ("Name", "Value", "Stock"))
    server.pages["/"] = lambda hit: Reply(body, 304 if hit.headers["If-None-Match"] else 200, {"ETag": "1"})
    site = f'url = "{server.url}/"\n{TABLE}'
    project.site(site)
    project.crawl()
    project.crawl("-s", "HTTPCACHE_ENABLED=1")
    project.site(site + 'stock = { column = "Stock", type = "number" }')
    server.requested()
    project.crawl("-s", "HTTPCACHE_ENABLED=1")
    assert project.rows("name, stock") == [("rye", 2)] and not server.requested()
    assert project.sql("SELECT DISTINCT status FROM runs") == [("ok",)]


def test_every_page_passes_the_scheduler_and_the_dupefilter_at_any_log_level(project, server):
    project.site(details(server, {"a": 1, "b": 2}, 'revisit = "always"'))
    extension = """
        from scrapy.statscollectors import MemoryStatsCollector

        class Printing(MemoryStatsCollector):
            def close_spider(self, spider=None, reason=None):
                print(self.get_value("scheduler/enqueued"), self.get_value("hsdbf/requests"))
    """
    project.write("own.py", extension)
    project.env["PYTHONPATH"] = str(project.path)
    for options in ((), ("-L", "INFO")):
        assert project.crawl("-s", "STATS_CLASS=own.Printing", *options).out.startswith("3 3\n")
