"""An exact set of fingerprints that takes a fixed amount of memory."""

import sqlite3

from qda_crawler.errors import StorageError

# About 4 MB of fingerprints. Sorted, a batch goes through the table's pages once and in order.
_BATCH = 32_768


class DiskSet:
    """Fingerprints in a temporary SQLite database, with the latest batch in memory.

    SQLite makes the file only when its cache overflows, and unlinks it at once, so no way of ending the
    process leaves it behind.
    """

    def __init__(self) -> None:
        self.reads = 0
        self._batch: set[bytes] = set()
        self._failure: sqlite3.Error | None = None
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        # The file dies with the process, so it needs no journal, and one transaction spares the locking.
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE seen (fingerprint BLOB PRIMARY KEY) WITHOUT ROWID; BEGIN"
        )
        self._cursor = self._database.cursor()

    def add(self, fingerprint: bytes) -> None:
        """Add a fingerprint that is known to be absent. This reads nothing."""
        self._batch.add(fingerprint)
        if len(self._batch) >= _BATCH:
            self._write()

    def __contains__(self, fingerprint: bytes) -> bool:
        if fingerprint in self._batch:
            return True
        self.reads += 1
        try:
            found = self._cursor.execute("SELECT 1 FROM seen WHERE fingerprint = ?", (fingerprint,))
        except sqlite3.Error as error:
            raise self._fail(error) from error
        return found.fetchone() is not None

    def close(self) -> None:
        self._database.close()

    def _write(self) -> None:
        try:
            self._cursor.executemany("INSERT INTO seen VALUES (?)", zip(sorted(self._batch)))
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
