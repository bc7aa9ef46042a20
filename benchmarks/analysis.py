"""Measures `export`, `changes` and `report` on a large database, and compares them with pandas' CSV export.

The database is written by the store's own row writer, and kept in the folder for the next time. Each command is a
process of its own; the figures are its CPU time, start-up included, and its peak resident memory.
"""

import argparse
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

from qda_crawler.items import RowShape
from qda_crawler.packed_list import in_blocks
from qda_crawler.rows import Row, RowList
from qda_crawler.store import runs, sites
from qda_crawler.store.database import connect, timestamp, transaction
from qda_crawler.store.moments import RunKind, Timeline
from qda_crawler.store.rows import RowWriter
from qda_crawler.store.sources import Source, source_id

FOLDER = Path(tempfile.gettempdir()) / "qda-analysis-benchmark"
PAGE_SIZE = 1000
TYPES = {"item": "text", "day": "date", "price": "number", "stock": "number", "rating": "number"}
#: Both sites have the same columns. Their keys make the report chart one site by run and the other by date.
KEYS = {"by_run": ("item",), "by_date": ("item", "day")}
PANDAS = """import pandas, sqlite3, sys
db = sqlite3.connect("data/qda.sqlite")
pandas.read_sql(f"SELECT * FROM data_{sys.argv[1]}", db).to_csv("out.csv", index=False)"""
COMMANDS = (
    "export SITE -o out.csv",
    "report SITE -o out.html",
    "changes SITE",
    "changes SITE --json",
    "changes SITE --json --since 5000d",
)
EXTRA_COMMANDS = (
    "export SITE -o out.jsonl",
    "export SITE -o out.parquet",
    "export SITE -o out.xlsx",
    "export SITE -o out.csv --history",
    "changes SITE --limit 0",
    "pandas",
)


def make_rows(site: str, count: int, run: int, every: int) -> Iterator[Row]:
    """Yield every row for run 0. For a later run, yield only the rows whose price changes: one in `every`."""
    rng = random.Random(run)
    for number in range(run % every, count, every) if run else range(count):
        price, stock, rating = round(rng.lognormvariate(3, 0.6), 2), number * 7919 % 500, number * 31 % 41 / 10 + 1
        yield {
            "item": (f"item {number if site == 'by_run' else number // 1000}", None, None),
            "day": (str(date(2020, 1, 1) + timedelta(number % 1000)), None, None),
            "price": (price, "EUR", f"{price} EUR"),
            "stock": (stock, None, str(stock)),
            "rating": (rating, None, str(rating)),
        }


def store_run(db: sqlite3.Connection, name: str, shape: RowShape, rows: Iterable[Row]) -> None:
    """The run does not read its listing to the end, so it removes no row."""
    with transaction(db):
        site = sites.site_named(db, name) or sites.create_site(db, name)
        timeline, figures = Timeline(db, site.id, RunKind.CRAWL), runs.Figures()
        runs.begin_run(db, name, timeline.run, timestamp())
        writer = RowWriter(db, site, timeline, figures)
        writer.reshape(shape, timestamp())
        for page in in_blocks(rows, PAGE_SIZE):
            figures.pages_fetched += 1
            url = f"https://example.org/{name}?page={figures.pages_fetched}"
            identity = f"{timeline.run} {url}".encode()
            source = Source(source_id(db, site.id, identity, "{}"), identity, url, 1, "", timestamp())
            writer.write(source, RowList(page))
            writer.visit(source.id)
        writer.end({}, timestamp())
        runs.save_figures(db, timeline.run, figures)
        runs.end_run(db, timeline.run, "ok", None, timestamp())


def build(path: Path, name: str, count: int, every: int) -> None:
    with closing(connect(path)) as db:
        for run in range(3):
            store_run(db, name, RowShape(KEYS[name], TYPES), make_rows(name, count, run, every))


def built_project(parent: Path, site: str, count: int, every: int) -> Path:
    folder = parent / f"{site}-{count}-{every}"
    if not (config := folder / "scrapy.cfg").exists():
        (database := folder / "data" / "qda.sqlite").unlink(missing_ok=True)
        build(database, site, count, every)
        config.write_text("[settings]\ndefault = qda_crawler.settings\n")
    return folder


def measure(folder: Path, site: str, command: str) -> tuple[float, float]:
    """Run the command, and return its CPU seconds and its peak memory in megabytes."""
    arguments = (
        ["-c", PANDAS, site] if command == "pandas" else ["-m", "scrapy", *command.replace("SITE", site).split()]
    )
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`{command}` failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--every", type=int, default=10, help="a later run changes one row in this many")
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--sites", nargs="+", choices=list(KEYS), default=list(KEYS))
    parser.add_argument("--turns", type=int, default=1, help="run each command this many times and keep the fastest")
    parser.add_argument("--all", action="store_true", help="also the other formats, and pandas")
    args = parser.parse_args()
    print("| Key | Command | CPU s | Peak MB |\n|---|---|--:|--:|")
    for site in args.sites:
        folder = built_project(args.folder, site, args.rows, args.every)
        for command in COMMANDS + EXTRA_COMMANDS if args.all else COMMANDS:
            seconds, megabytes = min(measure(folder, site, command) for _ in range(args.turns))
            print(f"| {', '.join(KEYS[site])} | `{command}` | {seconds:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
