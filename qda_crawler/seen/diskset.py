"""An exact set of keys that takes a fixed amount of memory."""

import sqlite3
from hashlib import sha1

from qda_crawler.errors import StorageError

_ROWS = 256
_INSERT = f"INSERT INTO seen VALUES {','.join(['(?)'] * _ROWS)}"
# The most whole statements before a Python set quadruples its table. A batch takes under 2 MB.
_BATCH = 76 * _ROWS


class DiskSet:
    """The SHA-1 of each key in a temporary SQLite database, with the latest batch in memory.

    SQLite makes the file only when its cache overflows, and unlinks it at once, so no way of ending the
    process leaves it behind.
    """

    def __init__(self) -> None:
        self.reads = self.needless_reads = 0
        self._batch: set[bytes] = set()
        self._failure: sqlite3.Error | None = None
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        # The file dies with the process, so it needs no journal, and one transaction spares the locking.
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID; BEGIN"
        )
        self._cursor = self._database.cursor()

    def add(self, key: bytes, surely_new: bool) -> bool:
        """Add a key, and return whether it was new. For one that is `surely_new`, nothing is read."""
        digest, batch = sha1(key).digest(), self._batch
        if not surely_new:
            if digest in batch or self._stored(digest):
                return False
            self.needless_reads += 1
        batch.add(digest)
        if len(batch) >= _BATCH:
            self._write()
        return True

    def _stored(self, digest: bytes) -> bool:
        self.reads += 1
        try:
            found = self._cursor.execute("SELECT 1 FROM seen WHERE digest = ?", (bytearray(digest),))
        except sqlite3.Error as error:
            raise self._fail(error) from error
        return found.fetchone() is not None

    def close(self) -> None:
        self._database.close()

    def _write(self) -> None:
        # Sorted, a batch goes through the table's pages once. sqlite3 binds a bytearray faster than bytes.
        values = map(bytearray, sorted(self._batch))
        try:
            self._cursor.executemany(_INSERT, zip(*[values] * _ROWS, strict=True))
        except sqlite3.Error as error:
            raise self._fail(error) from error
        self._batch.clear()

    def _fail(self, error: sqlite3.Error) -> StorageError:
        # With no journal, a failed write leaves the table unsound, so nothing may be read from it again.
        self._failure = self._failure or error
        self.close()
        return StorageError(
            f"dupefilter: its temporary file failed ({self._failure}); "
            "free some space, or set the environment variable TMPDIR to a folder on a larger disk"
        )
