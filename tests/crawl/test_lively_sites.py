"""A seeded simulation: lively but healthy sites are crawled again and again, with outages in between.

`python -m tests.crawl.test_lively_sites RUNS` simulates more runs, and prints the share that were not `ok`.
"""

import calendar
import sys
import tempfile
from collections import Counter
from contextlib import closing
from itertools import count, groupby
from pathlib import Path
from random import Random

import pytest

from tests.project import Project
from tests.server import Reply, Server, table
from tests.sites import DETAIL, TABLE, detail, framed, links

OUTAGES = {
    "error": 503,
    "not found": 404,
    "block page": "<h1>Just a moment</h1><p>Please prove that you are a person</p>",
    "maintenance": framed("<p>We are down for maintenance, and will be back soon</p>"),
}


class Shop:
    """Its prices drift, and now and then a row comes or goes. `rows` has the value of each row that it shows."""

    size = 24
    settings = ""

    def __init__(self, chance):
        self.chance = chance
        self.names = (f"n{number}" for number in count())
        self.run = 0
        self.rows = {}
        self.add(self.size)

    def add(self, number):
        self.rows |= {next(self.names): self.chance.randrange(50, 5000) for _ in range(number)}

    def remove(self, number):
        for name in self.chance.sample(sorted(self.rows), min(number, len(self.rows))):
            del self.rows[name]

    def change(self):
        self.rows = {name: round(value * self.chance.uniform(0.9, 1.1)) + 1 for name, value in self.rows.items()}
        self.remove(self.chance.choice([0, 0, 1, 2]))
        self.add(self.chance.choice([0, 0, 1, 2]) + (len(self.rows) < self.size / 2))

    def site_file(self, url):
        return f'url = "{url}/"\n{self.settings}\n{TABLE}'

    def pages(self):
        return {"/": framed(table(self.rows.items()))}

    def readings(self):
        return self.rows


class Incidents(Shop):
    size = 5

    def change(self):
        self.remove(self.chance.randrange(6))
        self.add(self.chance.randrange(6 - len(self.rows)))


class ClosedAtNight(Shop):
    def readings(self):
        return {} if self.run % 8 > 5 else self.rows

    def pages(self):
        return {"/": framed(table(self.readings().items()))}


class Clearance(Shop):
    """Most of its rows go at once, and others come later."""

    def change(self):
        super().change()
        self.remove(len(self.rows) * 3 // 4 * (self.run % 16 == 5))
        self.add(self.size * (self.run % 16 == 12))


class MonthToDate(Shop):
    settings = "remove = false"

    def change(self):
        self.rows = {} if self.run % 10 == 3 else self.rows
        self.add(2)


class DailyTotal(Shop):
    def change(self):
        quarter = (90 + self.run) % 96 + 1
        self.rows = {name: round(quarter * (7 + n) * self.chance.uniform(1, 1.02)) for n, name in enumerate(self.rows)}


class Temperatures(Shop):
    def change(self):
        self.rows = {name: self.chance.randrange(-3, 12) for name in self.rows}


class BlankAtNight(Shop):
    def readings(self):
        return dict.fromkeys(self.rows) if self.run % 6 == 4 else self.rows

    def pages(self):
        return {"/": framed(table((name, value or "") for name, value in self.readings().items()))}


class DatedHeader(Shop):
    def site_file(self, url):
        return super().site_file(url).replace('"Value"', "2")

    def pages(self):
        header = (
            f"Price on {calendar.day_name[self.run % 7]} {self.run % 28 + 1} {calendar.month_name[self.run % 12 + 1]}"
        )
        return {"/": framed(table(self.rows.items(), ("Name", header)))}


class NextLinks(Shop):
    settings = 'pages.next = "a.next"'

    def pages(self):
        rows, pages = list(self.rows.items()), {}
        for start in range(0, 60, 8):
            onward = f'<a class="next" href="/?from={start + 8}">more</a>' * (start + 8 < len(rows))
            content = (
                table(rows[start : start + 8]) + onward if rows[start:] else f"<p>Advert {'ab'[self.run % 2] * 5}</p>"
            )
            pages[f"/?from={start}" if start else "/"] = framed(content)
        return pages


class Offers(Shop):
    """An offer's page says that it has expired, and the listing drops it only in the next run."""

    size = 10
    expired = None

    def change(self):
        super().change()
        self.expired = self.chance.choice(sorted(self.rows)) if self.chance.random() < 0.7 else None
        self.add(self.rows.pop(self.expired, None) is not None)

    def site_file(self, url):
        return f'url = "{url}/"\nfollow.links = "a.item"\n{DETAIL}'

    def pages(self):
        pages = {f"/d/{name}": framed(detail(name, value)) for name, value in self.rows.items()}
        listed = [*self.rows, *filter(None, [self.expired])]
        return pages | {"/": framed(links(listed)), f"/d/{self.expired}": framed("<p>This offer has expired</p>")}


class Ticker(Shop):
    size = 1

    def change(self):
        self.rows = {name: value + self.chance.randrange(-9, 9) for name, value in self.rows.items()}

    def site_file(self, url):
        return f'url = "{url}/"\n{DETAIL}'

    def pages(self):
        ((name, value),) = self.rows.items()
        box = f'<article class="{self.chance.choice(["up", "down"])}"><b class="value">{value}</b></article>'
        return {"/": framed(f'<h1 class="name">{name}</h1>{box}')}


class Republished(Shop):
    def pages(self):
        modified = f"Mon, 01 Jan 2024 {self.run // 60:02}:{self.run % 60:02}:00 GMT"
        return {"/": Reply(framed(table(self.rows.items())), headers={"Last-Modified": modified})}


KINDS = [Shop, *Shop.__subclasses__()]


def simulate(project, server, kind, runs):
    """Check each run and the history, and return the status of each run outside the outages."""
    site, outages = kind(Random(kind.__name__)), Random(f"outages of {kind.__name__}")
    project.site(site.site_file(server.url) + "[settings]\nRETRY_ENABLED = false")
    shown, statuses, outage, runs_left = {}, [], None, 0
    for site.run in range(1, runs + 1):
        if site.run > 1:
            site.change()
        if site.run > 1 and not runs_left and outages.random() < 0.08:
            outage, runs_left = outages.choice(list(OUTAGES.values())), outages.randint(1, 4)
        pages = site.pages()
        server.pages.clear()
        server.pages |= dict.fromkeys(pages, outage) if runs_left else pages
        project.crawl(code=None)
        if runs_left:
            runs_left -= 1
            assert project.last_run("status, rows_removed") == ("failed", 0), (site.run, outage)
        else:
            shown[site.run] = dict(site.readings())
            statuses.append(project.last_run())
    check_history(project, shown)
    return statuses


def check_history(project, shown):
    """Each reading is stored, unless a hold has it that is open or that the site has gone back on."""
    held = {run for (run,) in project.sql("SELECT run FROM held_readings JOIN holds ON id = hold WHERE field NOT NULL")}
    for run, rows in shown.items():
        seen = dict(project.sql("SELECT name, value FROM panel_s WHERE _run = ? AND _status = 'seen'", run))
        assert seen == ({} if run in held else rows), run
    assert len(held) <= 2
    *_, last = shown.values()
    assert set(last) <= set(dict(project.rows()))
    for name in set(dict(project.rows())) - {name for rows in list(shown.values())[-4:] for name in rows}:
        assert "remove = false" in (project.path / "sites" / "s.toml").read_text(), name


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_a_healthy_site_never_keeps_failing_and_loses_no_reading(project, server, kind):
    statuses = simulate(project, server, kind, runs=20)
    assert all(status == "ok" or len(list(streak)) <= 2 for status, streak in groupby(statuses))
    assert statuses.count("ok") >= len(statuses) - 2


def main(runs):
    total = Counter()
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder, closing(Server()) as server:
            counts = Counter(simulate(Project(Path(folder)), server, kind, runs))
        print(kind.__name__, dict(counts), flush=True)
        total += counts
    print(f"{total.total() - total['ok']} of {total.total()} runs outside outages were not ok")


if __name__ == "__main__":
    main(int(sys.argv[1]))
