"""Holds the rows that an edited site file reads in the pages as they were kept, for the length of a run.

Where a stored row differs from its baseline, the site file has changed and the source has not.
"""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence

from qda_crawler.items import RowShape, compact_json, row_from_json
from qda_crawler.rows import Row
from qda_crawler.store.removal import remove
from qda_crawler.store.sites import StoredSite


class Baselines:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self.is_empty = db, True
        db.execute("CREATE TEMP TABLE baselines (key TEXT PRIMARY KEY, cells TEXT NOT NULL)")
        db.execute("CREATE TEMP TABLE former_keys (key TEXT PRIMARY KEY) WITHOUT ROWID")

    def add(self, rows: Iterable[Row], former_rows: Iterable[Row], shape: RowShape) -> None:
        """`former_rows` were read in the same page before the edit. Of rows with one key, the first counts."""
        self.is_empty = False
        self._db.executemany(
            "INSERT OR IGNORE INTO baselines VALUES (?, ?)", ((shape.key_of(row), compact_json(row)) for row in rows)
        )
        self._db.executemany(
            "INSERT OR IGNORE INTO former_keys VALUES (?)",
            ((shape.key_of(row),) for row in former_rows if row.keys() >= set(shape.key)),
        )

    def of(self, keys: Sequence[str]) -> dict[str, Row]:
        if self.is_empty:
            return {}
        query = "SELECT key, cells FROM baselines WHERE key IN (SELECT value FROM json_each(?))"
        return {key: row_from_json(json.loads(cells)) for key, cells in self._db.execute(query, (compact_json(keys),))}

    def withdraw_former_rows(self, site: StoredSite, run: int, listings: Collection[int]) -> None:
        """Close the rows that only the site file's former reading gave."""
        where = """listing IN (SELECT value FROM json_each(?)) AND key NOT IN (SELECT key FROM claims) AND key IN (
            SELECT id FROM keys
            WHERE site = ? AND key IN (SELECT key FROM former_keys EXCEPT SELECT key FROM baselines))"""
        remove(self._db, site, run, where, (json.dumps(list(listings)), site.id), kind="withdrawn")

    def count_corrected(self, run: int) -> int:
        """Return the number of rows that the run has stored differently because of the edit."""
        query = "SELECT max(sum(kind = 'corrected'), sum(kind = 'withdrawn')) FROM changes WHERE run = ?"
        return 0 if self.is_empty else self._db.execute(query, (run,)).fetchone()[0] or 0
