"""The links that wait to be followed, first in, first out.

They wait in a temporary file that SQLite deletes even after a kill. It need not last: a page's links are
committed with the page, and the next run replays them.
"""

import json
import sqlite3
from collections import deque
from collections.abc import Iterable
from typing import Any

from qda_crawler.store.database import storage_errors

_CHUNK = 256


class Frontier:
    """Entries are lists of JSON data. At most two chunks of them are in memory."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -256; CREATE TABLE chunks (id INTEGER PRIMARY KEY, entries)"
        )
        self._head: deque[list[Any]] = deque()
        self._tail: list[list[Any]] = []
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def extend(self, entries: Iterable[list[Any]]) -> None:
        for entry in entries:
            self._tail.append(entry)
            self._size += 1
            if len(self._tail) == _CHUNK:
                with storage_errors(None):
                    self._db.execute("INSERT INTO chunks (entries) VALUES (?)", (json.dumps(self._tail),))
                self._tail = []

    def pop(self) -> list[Any]:
        if not self._head:
            with storage_errors(None):
                oldest = "DELETE FROM chunks WHERE id = (SELECT min(id) FROM chunks) RETURNING entries"
                chunk = self._db.execute(oldest).fetchall()
            if chunk:
                self._head = deque(json.loads(chunk[0][0]))
            else:
                self._head, self._tail = deque(self._tail), []
        self._size -= 1
        return self._head.popleft()

    def close(self) -> None:
        self._db.close()
