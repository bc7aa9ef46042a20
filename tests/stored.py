"""Runs written straight through the store, for tests of what reads the database."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from qda_crawler.items import RowShape
from qda_crawler.store import removal, runs, sites
from qda_crawler.store.database import connect, timestamp, transaction
from qda_crawler.store.rows import RowWriter, Source

URL = "https://example.org/list"
NAME_VALUE = {"name": "text", "value": "number"}
#: What must stay text wherever it is shown.
HOSTILE = '</td></title></svg><script>alert(1)</script><img src="/x" onerror=alert(1)>{{7*7}}\x1b[2J\u202e'


def _cell(value):
    value, unit = value if isinstance(value, tuple) else (value, None)
    return value, unit, str(value) if isinstance(value, int | float) else None


def store_run(
    project, rows, *, site="s", types=NAME_VALUE, key=("name",), days_ago=0, status="ok", reason=None, **more
):
    """One run that finds `rows` and removes all others. A row is a tuple of values, or of (value, unit) pairs.

    `more` holds `rejects`, `rebuild`, and figures of the run."""
    rejects, rebuild = more.pop("rejects", ()), more.pop("rebuild", False)
    now = timestamp(datetime.now(UTC) - timedelta(days=days_ago))
    with closing(connect(project.database)) as db, transaction(db):
        run, figures = runs.begin_run(db, site), runs.Figures(rejects=len(rejects), **more)
        stored = sites.all_sites(db).get(site) or sites.create_site(db, site)
        if rebuild:
            figures.rows_removed = removal.remove(db, stored, run)
        stored = sites.reshape(db, stored, RowShape(tuple(key), types))
        cells = [dict(zip(types, map(_cell, row), strict=True)) for row in rows]
        RowWriter(db, stored, run, figures).write(cells, Source(URL, 1, ""), now)
        if status == "ok":
            figures.rows_removed += removal.remove_unseen(db, stored, run, [1], [1])
        runs.add_rejects(db, site, run, URL, rejects)
        runs.save_figures(db, run, figures)
        runs.end_run(db, run, status, reason)
        if days_ago:
            db.execute("UPDATE runs SET started = ?, finished = ? WHERE id = ?", (now, now, run))
            db.execute("UPDATE changes SET time = ? WHERE run = ?", (now, run))
