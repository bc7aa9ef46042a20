"""Builds the labels that identify rows in the report."""

import json
import re
import sqlite3

from qda_crawler.store.sites import StoredSite, column
from qda_crawler.wording import shorten

_TITLE_FIELDS = ("name", "title")
_HOST = re.compile(r"^https?://[^/]+(?=/.)")


def key_text(db: sqlite3.Connection, key: int, without: int | None = None) -> str:
    """Join the values of a key, except the one at index `without`.

    A URL is shortened to its path, because the path is what differs between rows.
    """
    parts = json.loads(db.execute("SELECT key FROM keys WHERE id = ?", (key,)).fetchone()[0])
    return shorten(", ".join(_HOST.sub("", str(part)) for index, part in enumerate(parts) if index != without), 120)


def row_label(db: sqlite3.Connection, site: StoredSite, key: int) -> str:
    """Return the row's key, preceded by its name or title field if it has one, because a code alone says little."""
    label, shape = key_text(db, key), site.shape
    for name in shape.types:
        if name.casefold() in _TITLE_FIELDS and name not in shape.key and shape.types[name] == "text":
            found = db.execute(f"SELECT {column(name)} FROM {site.table} WHERE key = ?", (key,)).fetchone()
            if found and found[0]:
                return f"{shorten(found[0], 60)} ({label})"
    return label


def key_label_in(db: sqlite3.Connection, site: StoredSite, key: str) -> str:
    """Return the same as `row_label`, for the text of a stored key."""
    (number,) = db.execute("SELECT id FROM keys WHERE site = ? AND key = ?", (site.id, key)).fetchone()
    return row_label(db, site, number)
