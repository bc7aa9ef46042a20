"""Whole crawls beside stock Scrapy, in CPU time with start-up: python -m benchmarks.crawl"""

import argparse
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

from benchmarks.loopback import make_project, measure, serve

MANUALS = {
    "postgresql-doc-15": (Path("/usr/share/doc/postgresql-doc-15/html"), 2.5),
    "python3.11-doc": (Path("/usr/share/doc/python3.11/html"), 6),
}
PAGES, ROWS = 1000, 50
CRAWL = ("-m", "scrapy", "crawl")
LINKS_SITE = """
url = "{url}/index.html"
follow = {{ links = "a", recursive = true, allow = ['\\.html$'] }}
fields = {{ title = "/html/head/title" }}
"""
TABLE_SITE = """
url = "{url}/{{page}}"
pages = {{ to = {pages} }}
table = "#t"
key = ["name"]
[fields]
name = {{ column = "Name" }}
region = {{ column = "Region" }}
price = {{ column = "Price", type = "number" }}
volume = {{ column = "Volume", type = "number" }}
"""
FLOOR = """
import http.client, sys, lxml.html
connection = http.client.HTTPConnection(sys.argv[1])
for path in open("paths").read().split():
    connection.request("GET", path)
    lxml.html.fromstring(connection.getresponse().read())
"""


def stock_project(folder: Path) -> Path:
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("stock.py"), folder)
    (folder / "scrapy.cfg").write_text("[settings]\ndefault = plain\n")
    (folder / "plain.py").write_text("LOG_LEVEL = 'WARNING'\n")
    return folder


def best(rounds: int, *runs: Callable[[], float]) -> list[float]:
    """The least of each, taken in turns, so that a busy machine weighs on all alike."""
    return [min(times) for times in zip(*([run() for run in runs] for _ in range(rounds)), strict=True)]


def ours(project: Path, *arguments: str) -> float:
    shutil.rmtree(project / "data", ignore_errors=True)
    return measure(project, *CRAWL, "site", *arguments).cpu_seconds


def stock(project: Path, *arguments: str) -> float:
    for path in project.glob("stock.sqlite*"):
        path.unlink()
    return measure(project, *CRAWL, "-s", "SPIDER_MODULES=stock", *arguments).cpu_seconds


def row(name: str, mine: float, theirs: float, target: str, more: str = "") -> None:
    print(f"| {name} | {mine:.2f} s | {theirs:.2f} s | {theirs / mine:.2f} | {target} | {more} |", flush=True)


@cache
def manual_page(root: Path, path: str) -> bytes | None:
    file = root / unquote(urlsplit(path).path).lstrip("/")
    return file.read_bytes() if ".." not in path and file.is_file() else None


def manual(folder: Path, package: str, rounds: int) -> None:
    root, target = MANUALS[package]
    if not root.is_dir():
        print(f"| {package} is not installed | | | | | |")
        return

    page = partial(manual_page, root)

    with serve(page) as (url, served):
        project, peer = make_project(folder / "ours", LINKS_SITE.format(url=url)), stock_project(folder / "stock")
        fetched: list[list[str]] = []

        def noting(seconds: float) -> float:
            fetched.append(sorted(served))
            served.clear()
            (folder / "paths").write_text("\n".join(fetched[0]))
            return seconds

        mine, theirs, floor = best(
            rounds,
            lambda: noting(ours(project)),
            lambda: noting(stock(peer, "links", "-a", f"url={url}/index.html")),
            lambda: noting(measure(folder, "-c", FLOOR, url.removeprefix("http://")).cpu_seconds),
        )
    if any(paths != fetched[0] for paths in fetched):
        raise SystemExit(f"{package}: the crawls fetched different pages")
    row(f"Every link of {package}, {len(fetched[0]):,} pages", mine, theirs, str(target), f"{floor:.2f} s")


def table_page(path: str) -> bytes | None:
    if not path[1:].isdigit():
        return None
    numbers = range(int(path[1:]) * ROWS, (int(path[1:]) + 1) * ROWS)
    rows = "".join(
        f"<tr><td>item {n}</td><td>R{n % 17}</td><td>{n * 1.37:,.2f}</td><td>{n % 997}</td></tr>" for n in numbers
    )
    head = "<thead><tr><th>Name</th><th>Region</th><th>Price</th><th>Volume</th></tr></thead>"
    return f'<html><body><table id="t">{head}<tbody>{rows}</tbody></table></body></html>'.encode()


def tables(folder: Path, rounds: int) -> None:
    with serve(table_page) as (url, _):
        project = make_project(folder / "ours", TABLE_SITE.format(url=url, pages=PAGES))
        peer = stock_project(folder / "stock")
        mine, watched, theirs = best(
            rounds,
            lambda: ours(project),
            lambda: ours(project, "-L", "INFO", "--logfile", "log"),
            lambda: stock(peer, "tables", "-a", f"url={url}", "-a", f"pages={PAGES}"),
        )
    stored = []
    for path, table in ((project / "data/qda.sqlite", "data_site"), (peer / "stock.sqlite", "rows")):
        with closing(sqlite3.connect(path)) as db:
            stored.append(db.execute(f"SELECT name, region, price, volume FROM {table} ORDER BY name").fetchall())
    if stored[0] != stored[1] or len(stored[0]) != PAGES * ROWS:
        raise SystemExit("tables: the crawls stored different rows")
    row(f"{PAGES:,} table pages of {ROWS} rows", mine, theirs, "1")
    row("The same with `-L INFO`", watched, theirs, "")


def start_up(folder: Path, rounds: int) -> None:
    projects = make_project(folder / "ours", LINKS_SITE.format(url="http://127.0.0.1")), stock_project(folder / "stock")
    times = best(
        rounds * 3, *(lambda path=path: measure(path, "-m", "scrapy", "list").cpu_seconds for path in projects)
    )
    row("`scrapy list`", *times, "0.67")


def main() -> None:
    parts = {name: lambda folder, rounds, name=name: manual(folder, name, rounds) for name in MANUALS}
    parts |= {"tables": tables, "list": start_up}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Job | Ours | Stock Scrapy | Times as fast | Target | Fetch and parse alone |\n|---|--:|--:|--:|--:|--:|")
    for name in options.only or parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder), options.rounds)


if __name__ == "__main__":
    main()
