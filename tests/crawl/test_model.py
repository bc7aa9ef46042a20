"""A site changes at random while its server misbehaves and crawls are killed. The database must end up equal."""

import gzip
import os
import signal
import zlib
from email.utils import formatdate
from random import Random

import pytest

from tests.project import FAST
from tests.server import Reply, table
from tests.sites import TABLE, framed

SITE = """
url = "{url}/{{group}}?page={{page}}"
vars = {{ group = ["a", "b"] }}
table = "#t"
follow = {{ links = "a" }}
key = ["name"]
settings = {{ RETRY_TIMES = 1, CONCURRENT_REQUESTS = 4 }}
[fields]
name = {{ column = "Name", on = "listing" }}
rank = {{ column = "Value", type = "number", on = "listing" }}
value = {{ select = "b", type = "number" }}
"""


class Model:
    def __init__(self, seed):
        self.dice = Random(seed)
        self.rows = {f"n{number}": self.row() for number in range(40)}
        self.fault_rate = 0
        self.requests_until_kill, self.pidfile = None, None
        self.ever = set()

    def row(self):
        return (self.dice.choice("ab"), self.dice.randrange(9), self.dice.randrange(1000))

    def change(self):
        names = self.dice.sample(sorted(self.rows), 6)
        for name in names[:2]:
            del self.rows[name]
        for name in [*names[2:], *(f"n{self.dice.randrange(80)}" for _ in range(3))]:
            self.rows[name] = self.row()

    def answer(self, hit):
        if self.requests_until_kill is not None:
            self.requests_until_kill -= 1
            if self.requests_until_kill == 0:
                os.kill(int(self.pidfile.read_text()), signal.SIGKILL)
        if hit.path.startswith("/d/"):
            name = hit.path[3:]
            self.ever.add((f'["{name}"]', self.rows[name][2]))
            body = f"<b>{self.rows[name][2]:,}</b>"
        else:
            listed = [(f'<a href="/d/{n}">{n}</a>', row[1]) for n, row in self.rows.items() if row[0] == hit.path[1:]]
            body = table(listed[(int(hit.query["page"]) - 1) * 6 :][:6])
        if self.dice.random() < self.fault_rate:
            return self.dice.choice([500, Reply(fault="reset"), Reply(body, fault="cut")])
        etag = f'"{zlib.crc32(body.encode())}"'
        return Reply(body, 304 if hit.headers["If-None-Match"] == etag else 200, {"ETag": etag})


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_database_equals_the_site_after_two_clean_runs(project, server, seed):
    model, dice = Model(seed), Random(seed)
    model.pidfile = project.path / "pid"
    server.pages["*"] = model.answer
    project.site(SITE.format(url=server.url))
    for round_number in range(6):
        model.change()
        model.fault_rate = dice.choice([0, 0.1, 0.3])
        model.requests_until_kill = dice.randrange(1, 45) if round_number % 2 == seed % 2 else None
        # The delay spreads a run that will be killed over several commits.
        pace = ("-s", "DOWNLOAD_DELAY=0.02") if model.requests_until_kill else FAST
        feed = ("-O", "rows.jsonl") * (seed == 2)
        assert project.run("crawl", "s", *pace, *feed, "--pidfile", "pid").code in (0, 1, 3, -signal.SIGKILL)
    model.fault_rate, model.requests_until_kill = 0, None
    project.crawl()
    project.crawl()
    assert project.rows('name, "group", rank, value') == sorted((name, *row) for name, row in model.rows.items())
    current = "SELECT key, value FROM metrics WHERE metric = 'value' AND valid_to IS NULL ORDER BY key"
    assert project.sql(current) == sorted((f'["{name}"]', row[2]) for name, row in model.rows.items())
    assert set(project.sql("SELECT key, value FROM metrics WHERE metric = 'value'")) <= model.ever
    assert project.sql("SELECT sum(rows_added - rows_removed) FROM runs") == [(len(model.rows),)]
    assert project.sql("SELECT count(*) FROM runs WHERE status = 'killed'") == [(3,)]


class MisleadingSite:
    """Every fault of this site comes with status 200. Its tables are on numbered pages, or behind their links."""

    def __init__(self, seed, has_followed_pages):
        self.dice, self.has_followed_pages = Random(seed), has_followed_pages
        self.editions = [{f"n{number:02d}": self.dice.randrange(1000, 9999) for number in range(30)}]
        self.faults, self.fault_rate = {}, 0
        #: The latest edition that each address has shown in full, and the addresses that were short in the last run.
        self.shown, self.were_short = {}, set()

    def change(self, fault_rate):
        """A fault lasts for the whole run, so that no retry gets past it."""
        rows = dict(self.editions[-1])
        gone, *changed = self.dice.sample(sorted(rows), 8)
        del rows[gone]
        rows |= {name: rows[name] + self.dice.randrange(1, 99) for name in changed}
        self.editions.append(rows | {f"n{29 + len(self.editions)}": 1234})
        self.were_short = {target for target, fault in self.faults.items() if fault in ("short", "old")}
        self.faults, self.fault_rate = {}, fault_rate

    def page(self, hit, edition, count=None):
        number = int(hit.query["page"])
        rows = [
            (name, f"{value:,}") for name, value in self.editions[edition].items() if int(name[1:]) // 8 + 1 == number
        ]
        if rows and self.has_followed_pages and hit.path == "/list":
            return framed(f'<a class="part" href="/part?page={number}">Part</a>') + "</body></html>"
        return framed(table(rows[:count]) if rows else "<p>No entries") + "</body></html>"

    def answer(self, hit):
        kinds = ["cut", "cut gzip", "block", *(["short", "old"] if not self.were_short else [])]
        fault = self.faults.setdefault(hit.target, self.dice.random() < self.fault_rate and self.dice.choice(kinds))
        edition = len(self.editions) - 1
        if fault == "old" and hit.target in self.shown:
            edition = self.dice.randrange(self.shown[hit.target] + 1)
        elif not fault:
            self.shown[hit.target] = edition
        body = self.page(hit, edition, 3 if fault == "short" else None)
        if fault == "cut":
            return Reply(body[: body.rfind(",") if "," in body else len(body) // 2], fault="no length")
        if fault == "cut gzip":
            return Reply(gzip.compress(body.encode(), 0)[:-120], headers={"Content-Encoding": "gzip"})
        if fault == "block":
            return '<html><div class="challenge"><h1>Un momento</h1></div></html>'
        return Reply(body, headers={"Last-Modified": formatdate(1e9 + edition * 86400, usegmt=True)})


@pytest.mark.parametrize("seed", range(1, 5))
def test_no_fault_with_status_200_stores_a_false_value_or_removes_a_row(project, server, seed):
    site = MisleadingSite(seed, has_followed_pages=seed % 2)
    server.pages["*"] = site.answer
    follow = 'follow.links = "a.part"\n' * site.has_followed_pages
    project.site(f'url = "{server.url}/list?page={{page}}"\nsettings.RETRY_TIMES = 1\n{follow}{TABLE}')
    project.crawl()
    for fault_rate in (0.4, 0.2, 0.6, 0.4, 0.4, 0.2):
        site.change(fault_rate)
        before = dict(project.rows())
        assert project.crawl(code=None).code in (0, 1, 3)
        after = dict(project.rows())
        assert not (before.keys() - after.keys()) & site.editions[-1].keys()
        # Values only grow, so a smaller one would be from an older copy.
        assert all(after[name] >= value for name, value in before.items() if name in after)
    site.faults, site.fault_rate = {}, 0
    project.crawl()
    project.crawl()
    assert dict(project.rows()) == site.editions[-1]
    shown = {(f'["{name}"]', value) for rows in site.editions for name, value in rows.items()}
    assert set(project.sql("SELECT key, value FROM metrics")) <= shown
