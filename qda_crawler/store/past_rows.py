"""Gives a site's rows as they stood at an earlier time, from the current rows and the change log."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from qda_crawler.items import RowShape
from qda_crawler.store.row_history import KINDS, REMOVALS
from qda_crawler.store.sites import StoredSite, column, earlier_shapes

#: Selects the keys of the rows that were there at some point up to `:time`, and have changed since.
_CHANGED_SINCE = """SELECT key FROM changes AS later
    WHERE run IN (SELECT id FROM runs WHERE site = :name AND id >= (
        SELECT min(id) FROM runs WHERE site = :name AND coalesce(finished > :time, 1)))
    AND time > :time AND EXISTS (SELECT 1 FROM changes WHERE key = later.key AND time <= :time)"""


def rows_as_of(db: sqlite3.Connection, site: StoredSite, time: str) -> tuple[str, RowShape]:
    """Return the name of a temporary view that is laid out like `rows_ID`, and its shape. Call it once a connection.

    Only the rows that have changed since then are put together from the log.
    """
    shape = _shape_with_former_fields(db, site, time)
    columns = "".join(f", {column(name)}" for name in shape.types)
    own_columns = "key INTEGER PRIMARY KEY, url, first_seen, last_changed, last_seen, units"
    db.execute(f"CREATE TEMP TABLE past_rows ({own_columns}{columns})")
    # The current rows have no column for a former field, so all rows come from the log if there is one.
    log = db.execute(
        f"""SELECT key, run, kind, time, url, new, new_units FROM changes
        WHERE key IN ({_CHANGED_SINCE if shape == site.shape else "SELECT id FROM keys WHERE site = :site"})
        AND time <= :time ORDER BY key""",
        {"site": site.id, "name": site.name, "time": time},
    )
    db.executemany(f"INSERT INTO past_rows VALUES (?, ?, ?, ?, NULL, ?{', ?' * len(shape.types)})", _replay(log, shape))
    if shape != site.shape:
        return "past_rows", shape
    # `time` is a timestamp that we wrote, and a view cannot have parameters.
    (literal,) = db.execute("SELECT quote(?)", (time,)).fetchone()
    # The plus signs take the columns' types away. SQLite uses the order of the keys only if both halves have the same.
    names = ["url", "first_seen", "last_changed", "units", *map(column, shape.types)]
    shared = ", ".join(["key", *(f"+{name} AS {name}" for name in names)])
    db.execute(
        f"""CREATE TEMP VIEW rows_then AS
        SELECT {shared}, iif(last_seen <= {literal}, last_seen, NULL) AS last_seen FROM {site.table}
        WHERE last_changed <= {literal} UNION ALL SELECT {shared}, NULL FROM past_rows"""
    )
    return "rows_then", shape


def _shape_with_former_fields(db: sqlite3.Connection, site: StoredSite, time: str) -> RowShape:
    """Return today's fields, followed by those that the site had at that time and has lost."""
    shapes = earlier_shapes(db, site)
    later = db.execute("SELECT id FROM runs WHERE site = ? AND started > ? ORDER BY id", (site.name, time))
    then = next((shapes[run] for (run,) in later if run in shapes), site.shape)
    taken = set(map(str.casefold, site.shape.types))
    former = {name: kind for name, kind in then.types.items() if name.casefold() not in taken}
    return replace(site.shape, types={**site.shape.types, **former})


def _replay(log: Iterable[Any], shape: RowShape) -> Iterator[tuple[Any, ...]]:
    for key, entries in groupby(log, itemgetter(0)):
        values: dict[str, Any] | None = None
        for _, _, kind, time, url, new, units in sorted(entries, key=lambda entry: (entry[1], KINDS.index(entry[2]))):
            if kind in REMOVALS:
                values = None
                continue
            if values is None or kind == "added":
                values, first_seen = {}, time
            values |= json.loads(new or "{}")
            head = key, url, first_seen, time, units
        if values is not None:
            yield *head, *map(values.get, shape.types)
