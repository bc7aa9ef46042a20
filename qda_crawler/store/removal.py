"""Removes the rows that a run did not find. This happens at its end, with the table `claims` of its `RowWriter`."""

import json
import sqlite3
from collections.abc import Collection

from qda_crawler.items import compact_json
from qda_crawler.store.database import timestamp
from qda_crawler.store.sites import StoredSite, column

_UNSEEN = "listing IN (SELECT value FROM json_each(?)) AND key NOT IN (SELECT key FROM claims)"
#: Matches the rows of listings that the site file no longer has.
UNLISTED = "listing IN (SELECT id FROM listings WHERE NOT listed)"


def count_unlisted(db: sqlite3.Connection, site: StoredSite) -> int:
    if not db.execute("SELECT 1 FROM listings WHERE site = ? AND NOT listed", (site.id,)).fetchone():
        return 0  # This saves reading all the rows.
    return int(db.execute(f"SELECT count(*) FROM {site.table} WHERE {UNLISTED}").fetchone()[0])


def mark_all_missed(db: sqlite3.Connection, site: StoredSite) -> None:
    db.execute(f"UPDATE {site.table} SET missed = 1")


def count_found(db: sqlite3.Connection, site: StoredSite) -> dict[int, tuple[int, int]]:
    """Return for each listing how many of its rows this run found and how many it did not."""
    cursor = db.execute(
        f"SELECT listing, count(claims.key), count(*) FROM {site.table} LEFT JOIN claims USING (key) GROUP BY listing"
    )
    return {listing: (found, total - found) for listing, found, total in cursor}


def remove_unseen(
    db: sqlite3.Connection,
    site: StoredSite,
    run: int,
    listings: Collection[int],
    at_once: Collection[int],
    now: str = "",
) -> int:
    """Count a miss for the unseen rows of whole listings, and remove those with two. Return their number."""
    mark = f"UPDATE {site.table} SET missed = 1 WHERE {_UNSEEN}"
    db.execute(mark, (json.dumps(list(at_once)),))
    removed = remove(db, site, run, f"missed AND {_UNSEEN}", (json.dumps(list(listings)),), now=now)
    db.execute(mark, (json.dumps(list(listings)),))
    return removed


def remove(
    db: sqlite3.Connection,
    site: StoredSite,
    run: int,
    where: str = "1",
    values: tuple[object, ...] = (),
    *,
    kind: str = "removed",
    now: str = "",
) -> int:
    """Close rows, by default all: they leave `data_SITE`, and their history stays."""
    now, names = now or timestamp(), list(site.shape.types)
    columns = "".join(f", {column(name)}" for name in names)
    rows = db.execute(f"SELECT key, last_changed, url, units{columns} FROM {site.table} WHERE {where}", values)
    db.executemany(
        "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, NULL, ?, NULL, NULL, NULL)",
        (
            (run, key, kind, max(now, last_changed), url, compact_json(dict(zip(names, cells, strict=True))), units)
            for key, last_changed, url, units, *cells in rows
        ),
    )
    db.execute(
        "UPDATE versions SET valid_to = max(?, valid_from) WHERE valid_to IS NULL"
        f" AND key IN (SELECT key FROM {site.table} WHERE {where})",
        (now, *values),
    )
    return db.execute(f"DELETE FROM {site.table} WHERE {where}", values).rowcount
