"""Time and memory for a large CSV file, beside pandas: python -m benchmarks.files"""

import argparse
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.loopback import make_project, measure, serve

NUMBERS = [f"n{number}" for number in range(7)]
SITE = """
url = "{url}/data.csv"
file = true
key = ["id"]
[fields]
id = {{ column = "id" }}
region = {{ column = "region" }}
day = {{ column = "day", type = "date" }}
""" + "".join(f'{name} = {{{{ column = "{name}", type = "number" }}}}\n' for name in NUMBERS)
PANDAS = """
import sqlite3, sys, pandas
with sqlite3.connect("pandas.sqlite") as db:
    pandas.read_csv(sys.argv[1]).to_sql("rows", db, index=False)
    db.execute("CREATE UNIQUE INDEX rows_by_id ON rows (id)")
"""


def make_csv(rows: int) -> bytes:
    rng, lines = Random(1), [",".join(["id", "region", "day", *NUMBERS])]
    for number in range(rows):
        values = ",".join(f"{rng.uniform(0, 5000):.2f}" for _ in NUMBERS)
        lines.append(f"K{number},Region {number % 50},2025-{1 + number % 12:02d}-{1 + number % 28:02d},{values}")
    return "\n".join(lines).encode() + b"\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    print("| Rows | File | First run | Second run | pandas |\n|--:|--:|--:|--:|--:|")
    for rows in parser.parse_args().rows:
        with TemporaryDirectory() as folder:
            # A child's peak memory starts at its parent's, so the file waits on disk.
            (path := Path(folder) / "data.csv").write_bytes(make_csv(rows))
            with serve(lambda target, path=path: path.read_bytes() if target == "/data.csv" else None) as (url, _):
                project = make_project(Path(folder), SITE.format(url=url))
                runs = [measure(project, "-m", "scrapy", "crawl", "site") for _ in range(2)]
                runs.append(measure(project, "-c", PANDAS, f"{url}/data.csv"))
            with closing(sqlite3.connect(project / "data" / "qda.sqlite")) as db:
                assert db.execute("SELECT count(*) FROM data_site").fetchone() == (rows,)
            figures = " | ".join(f"{run.cpu_seconds:.1f} s, {run.peak_megabytes:.0f} MB" for run in runs)
            print(f"| {rows:,} | {path.stat().st_size / 1e6:.0f} MB | {figures} |", flush=True)


if __name__ == "__main__":
    main()
