"""What the report calls a row."""

import json
import re
import sqlite3

from qda_crawler.store.sites import StoredSite, column
from qda_crawler.wording import shorten

_TITLES = ("name", "title")
_HOST = re.compile(r"^https?://[^/]+(?=/.)")


def key_text(db: sqlite3.Connection, key: int, without: int | None = None) -> str:
    """The key's values, but for the one at `without`. An address goes by its path, which is what differs."""
    parts = json.loads(db.execute("SELECT key FROM keys WHERE id = ?", (key,)).fetchone()[0])
    return shorten(", ".join(_HOST.sub("", str(part)) for place, part in enumerate(parts) if place != without), 120)


def row_label(db: sqlite3.Connection, site: StoredSite, key: int) -> str:
    """Its key, after its name or title where it has such a field, since a code alone says little."""
    label, shape = key_text(db, key), site.shape
    for name in shape.types:
        if name.casefold() in _TITLES and name not in shape.key and shape.types[name] == "text":
            found = db.execute(f"SELECT {column(name)} FROM {site.table} WHERE key = ?", (key,)).fetchone()
            if found and found[0]:
                return f"{shorten(found[0], 60)} ({label})"
    return label
