"""Whole crawls beside Scrapling and stock Scrapy, in CPU time with start-up: python -m benchmarks.crawl"""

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
    "sqlite3-doc": Path("/usr/share/doc/sqlite3"),
    "postgresql-doc-15": Path("/usr/share/doc/postgresql-doc-15/html"),
    "python3.11-doc": Path("/usr/share/doc/python3.11/html"),
}
PAGES, ROWS = 1000, 50
CRAWL = ("-m", "scrapy", "crawl")
NO_REACTOR = ("-s", "TWISTED_REACTOR_ENABLED=False", "-L", "ERROR")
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


def scrapling(python: Path, folder: Path, *arguments: str) -> float:
    for path in folder.glob("stock.sqlite*"):
        path.unlink()
    return measure(folder, str(Path(__file__).with_name("scrapling_spiders.py")), *arguments, python=python).cpu_seconds


def report(title: str, rounds: int, runs: dict[str, Callable[[], float]]) -> None:
    """The first run is the peer that the others are compared with."""
    seconds = best(rounds, *runs.values())
    print(f"\n| {title} | CPU | Multiple of the first |\n|---|--:|--:|")
    for name, one in zip(runs, seconds, strict=True):
        print(f"| {name} | {one:.2f} s | {one / seconds[0]:.2f} |", flush=True)


@cache
def manual_page(root: Path, path: str) -> bytes | None:
    file = root / unquote(urlsplit(path).path).lstrip("/")
    return file.read_bytes() if ".." not in path and file.is_file() else None


def manual(package: str, folder: Path, rounds: int, python: Path) -> None:
    if not MANUALS[package].joinpath("index.html").is_file():
        print(f"\n{package} is not installed")
        return
    with serve(partial(manual_page, MANUALS[package])) as (url, served):
        project, peer = make_project(folder / "ours", LINKS_SITE.format(url=url)), stock_project(folder / "stock")
        fetched: list[list[str]] = []

        def noting(seconds: float) -> float:
            fetched.append(sorted(set(served) - {"/robots.txt"}))
            served.clear()
            (folder / "paths").write_text("\n".join(fetched[0]))
            return seconds

        runs = {
            "Scrapling": lambda: noting(scrapling(python, folder, "links", f"{url}/index.html")),
            "Ours": lambda: noting(ours(project)),
            "Stock Scrapy": lambda: noting(stock(peer, "links", "-a", f"url={url}/index.html")),
            "Fetch and parse alone": lambda: noting(measure(folder, "-c", FLOOR, url[7:]).cpu_seconds),
        }
        report(f"Every link of {package}", rounds, runs)
    if any(paths != fetched[0] for paths in fetched):
        raise SystemExit(f"{package}: the crawls fetched different pages: {set(fetched[0]) ^ set(fetched[1])}")
    print(f"Each fetched the same {len(fetched[0]):,} pages.")


def table_page(path: str) -> bytes | None:
    if not path[1:].isdigit():
        return None
    numbers = range(int(path[1:]) * ROWS, (int(path[1:]) + 1) * ROWS)
    rows = "".join(
        f"<tr><td>item {n}</td><td>R{n % 17}</td><td>{n * 1.37:,.2f}</td><td>{n % 997}</td></tr>" for n in numbers
    )
    head = "<thead><tr><th>Name</th><th>Region</th><th>Price</th><th>Volume</th></tr></thead>"
    return f'<html><body><table id="t">{head}<tbody>{rows}</tbody></table></body></html>'.encode()


def tables(folder: Path, rounds: int, python: Path) -> None:
    with serve(table_page) as (url, _):
        project = make_project(folder / "ours", TABLE_SITE.format(url=url, pages=PAGES))
        peer, arguments = stock_project(folder / "stock"), ("-a", f"url={url}", "-a", f"pages={PAGES}")
        (folder / "paths").write_text("\n".join(f"/{number + 1}" for number in range(PAGES)))
        runs = {
            "Scrapling": lambda: scrapling(python, folder, "tables", url, str(PAGES)),
            "Ours": lambda: ours(project),
            "Ours again, nothing changed, no ETag": lambda: measure(project, *CRAWL, "site").cpu_seconds,
            "Ours with `-L INFO`": lambda: ours(project, "-L", "INFO", "--logfile", "log"),
            "Ours with a feed": lambda: ours(project, "-O", "rows.jsonl"),
            "A Scrapy spider that does nothing": lambda: stock(peer, "nothing", *arguments),
            "The same without middlewares": lambda: stock(peer, "bare", *arguments),
            "The same with aiohttp and no reactor": lambda: stock(peer, "nothing", *arguments, *NO_REACTOR),
            "Stock Scrapy": lambda: stock(peer, "tables", *arguments),
            "Fetch and parse alone": lambda: measure(folder, "-c", FLOOR, url[7:]).cpu_seconds,
        }
        report(f"{PAGES:,} table pages of {ROWS} rows", rounds, runs)
    stored = []
    tables = {project / "data/qda.sqlite": "data_site", peer / "stock.sqlite": "rows", folder / "stock.sqlite": "rows"}
    for path, table in tables.items():
        with closing(sqlite3.connect(path)) as db:
            stored.append(db.execute(f"SELECT name, region, price, volume FROM {table} ORDER BY name").fetchall())
    if any(rows != stored[0] or len(rows) != PAGES * ROWS for rows in stored):
        raise SystemExit("tables: the crawls stored different rows")


def start_up(folder: Path, rounds: int, python: Path) -> None:
    projects = {
        "An empty Scrapy project": stock_project(folder / "stock"),
        "Ours": make_project(folder / "ours", LINKS_SITE.format(url="http://127.0.0.1")),
    }
    runs = {
        name: lambda path=path: measure(path, "-m", "scrapy", "list").cpu_seconds for name, path in projects.items()
    }
    report("`scrapy list`", rounds * 3, runs)


def main() -> None:
    parts = {name: partial(manual, name) for name in MANUALS} | {"tables": tables, "list": start_up}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scrapling", type=Path, default=Path(".venv-scrapling"), help="its virtual environment")
    options = parser.parse_args()
    if not (python := options.scrapling.absolute() / "bin" / "python").exists():
        parser.error(f"{python} is missing; run `make .venv-scrapling`")
    for name in options.only or parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder), options.rounds, python)


if __name__ == "__main__":
    main()
