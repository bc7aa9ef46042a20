"""A site changes at random while its server misbehaves and crawls are killed. The database must end up equal."""

import os
import signal
import zlib
from random import Random

import pytest

from tests.project import FAST
from tests.server import Reply, table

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
