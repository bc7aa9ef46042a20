"""What kept pages cost in CPU time and space, and how fast they are reread: python -m benchmarks.keeping"""

import argparse
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import runs
from benchmarks.crawl import CRAWL, LINKS_SITE, MANUALS, PAGES, TABLE_SITE, best, manual_page, ours, table_page
from benchmarks.loopback import make_project, measure, serve

DAYS = 365
DAILY_SITE = """
url = "{url}/"
key = ["name"]
fields = {{ name = "h1", value = {{ select = "b", type = "number" }} }}
"""


def size(project: Path) -> float:
    return (project / "data" / "qda.sqlite").stat().st_size / 1e6


def reread(project: Path) -> float:
    """Rename every field without `was`, so that every row's history is written anew."""
    file = project / "sites" / "site.toml"
    text = file.read_text()
    for name in ("title", "price", "value"):
        text = text.replace(f"{name} = ", f"{name}2 = ")
    file.write_text(text)
    return measure(project, "-m", "scrapy", "reread", "site", "--yes").cpu_seconds


def first_crawl(name: str, page: Callable[[str], bytes | None], site: str, rounds: int) -> None:
    with TemporaryDirectory() as folder, serve(page) as (url, _):
        text = site.format(url=url, pages=PAGES)
        plain, keeping = (make_project(Path(folder, keep), f'keep = "{keep}"\n{text}') for keep in ("none", "changes"))
        without, with_pages = best(rounds, partial(ours, plain), partial(ours, keeping))
        print(
            f"| {name} | {without:.1f} s | {with_pages:.1f} s | {with_pages / without - 1:.0%}"
            f" | {size(plain):.1f} MB | {size(keeping):.1f} MB | {reread(keeping):.1f} s |",
            flush=True,
        )


def year() -> None:
    """The text is random, so it compresses much worse than a real page."""
    text, today = random.Random(1).randbytes(75_000).hex(), [0]

    def page(path: str) -> bytes | None:
        return f"<p>{text}<h1>a</h1><b>{1000 + today[0]}</b>{text[::-1]}".encode() if path == "/" else None

    with TemporaryDirectory() as folder, serve(page) as (url, _):
        project, seconds, sizes = make_project(Path(folder), DAILY_SITE.format(url=url)), 0.0, []
        for today[0] in range(DAYS):
            seconds += measure(project, *CRAWL, "site").cpu_seconds
            sizes.append(size(project))
        print(
            f"\n{DAYS} runs on a page of 300 kB: {sizes[0]:.2f} MB after the first, {sizes[-1]:.2f} MB after the last;"
            f" the crawls took {seconds:.0f} s, and reread {reread(project):.1f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    print("| First crawl | Without kept pages | With | More | Database without | With | `reread` |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for package, root in MANUALS.items():
        if root.is_dir():
            first_crawl(f"`{package}`", partial(manual_page, root), LINKS_SITE, rounds)
    first_crawl(f"{PAGES:,} table pages", table_page, TABLE_SITE, rounds)
    first_crawl("3,000 one-row pages", partial(runs.page, 3000), runs.SITE, rounds)
    year()


if __name__ == "__main__":
    main()
