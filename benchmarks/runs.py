"""What long and repeated runs cost: python -m benchmarks.runs"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.loopback import make_project, measure, serve

LINKS_A_PAGE = 100
SITE = """
url = "{url}/list/{{page}}"
follow = {{ links = "a", revisit = "never" }}
key = ["name"]
fields = {{ name = "h1", value = {{ select = "b", type = "number" }} }}
"""


def page(count: int, path: str) -> bytes | None:
    kind, _, number = path[1:].partition("/")
    if kind == "item":
        return f"<h1>Item {number}</h1><b>{int(number) * 7 % 1000}</b>".encode()
    numbers = range(count)[(int(number) - 1) * LINKS_A_PAGE :][:LINKS_A_PAGE] if kind == "list" else ()
    return "".join(f'<a href="/item/{n}">{n}</a>' for n in numbers).encode() or None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000], help="followed pages")
    print("| Followed pages | First run | Peak memory | Second run | Its followed requests | Database | Its growth |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for count in parser.parse_args().sizes:
        with TemporaryDirectory() as folder, serve(partial(page, count)) as (url, served):
            project = make_project(Path(folder), SITE.format(url=url))
            database = project / "data" / "qda.sqlite"
            first = measure(project, "-m", "scrapy", "crawl", "site")
            if sum(path.startswith("/item") for path in served) != count:
                raise SystemExit("the first run did not fetch each page once")
            size = database.stat().st_size
            served.clear()
            second = measure(project, "-m", "scrapy", "crawl", "site")
            print(
                f"| {count:,} | {first.cpu_seconds:.0f} s | {max(first.peak_megabytes, second.peak_megabytes):.0f} MB"
                f" | {second.cpu_seconds:.0f} s | {sum(path.startswith('/item') for path in served)}"
                f" | {size / 1e6:.1f} MB | {database.stat().st_size - size} B |",
                flush=True,
            )


if __name__ == "__main__":
    main()
