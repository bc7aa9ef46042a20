"""Sites that others made: Datasette, and PostgreSQL's manual."""

import csv
import re
import sqlite3
from contextlib import closing
from html import unescape
from pathlib import Path

import pytest
from vega_datasets import local_data

from tests.datasette_site import datasette_for
from tests.project import require

MANUAL = Path("/usr/share/doc/postgresql-doc-15/html")
AIRPORT = "iata, name, city, latitude, longitude"


@pytest.fixture
def airports(tmp_path):
    """Datasette's address for the airports of vega_datasets, and their rows."""
    path = tmp_path / "vega.db"
    with Path(local_data.airports.filepath).open(encoding="utf-8") as file, closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE airports (iata TEXT PRIMARY KEY, name TEXT, city TEXT, latitude REAL, longitude REAL)")
        db.executemany("INSERT INTO airports VALUES (:iata, :name, :city, :latitude, :longitude)", csv.DictReader(file))
        db.commit()
        rows = db.execute(f"SELECT {AIRPORT} FROM airports ORDER BY iata").fetchall()
    with datasette_for(path) as url:
        yield f"{url}/airports", rows


def test_a_datasette_table_comes_out_equal_and_a_second_run_adds_no_version(project, airports):
    url, source = airports
    project.site(f"""
        url = "{url}"
        pages = {{ next = "//a[.='Next page']", total = "h3" }}
        table = "table.rows-and-columns"
        key = ["iata"]
        [fields]
        iata = {{ column = "iata" }}
        name = {{ column = "name" }}
        city = {{ column = "city" }}
        latitude = {{ column = "latitude", type = "number" }}
        longitude = {{ column = "longitude", type = "number" }}
    """)
    project.crawl()
    as_shown = [tuple(" ".join(cell.split()) if isinstance(cell, str) else cell for cell in row) for row in source]
    assert len(source) > 3000
    assert project.rows(AIRPORT) == as_shown
    versions = project.sql("SELECT * FROM metrics")
    assert len(versions) == 2 * len(source)

    project.crawl()
    assert project.sql("SELECT * FROM metrics") == versions
    assert project.last_run("rows_added, rows_changed, rows_removed, rejects") == (0, 0, 0, 0)


def test_a_whole_manual_is_crawled_and_one_of_its_tables_comes_out_cell_for_cell(project, server):
    require(MANUAL.is_dir(), "postgresql-doc-15")
    pages = {f"/{path.name}": path.read_text(encoding="utf-8") for path in MANUAL.glob("*.html")}
    server.pages |= pages
    project.site(f"""
        url = "{server.url}/index.html"
        follow = {{ links = "a", recursive = true }}
        table = "table[summary$='Error Codes']"
        key = ["code"]
        [fields]
        code = {{ column = "Error Code" }}
        condition = {{ column = "Condition Name" }}
    """)
    project.crawl()
    assert sorted(hit.path for hit in server.hits if hit.path in pages) == sorted(pages)
    cells = r'<tr><td><code class="literal">(\w+)</code></td><td><code class="symbol">(\w+)</code></td></tr>'
    expected = sorted(re.findall(cells, unescape(pages["/errcodes-appendix.html"])))
    assert len(expected) > 250
    assert project.rows("code, condition") == expected
