"""Writing a file whole or not at all."""

import os
import secrets
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qda_crawler.errors import InputError, QdaError


@contextmanager
def replacing(path: Path, database: Path) -> Iterator[Path]:
    """An empty file beside `path`, which takes its place if the block ends well."""
    try:
        target = path.resolve()
        _check(path, target, database)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".qda-{secrets.token_hex(6)}.tmp")
        draft.touch(exist_ok=False)
        # So that `timeout` and `kill` leave no draft behind.
        handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            if target.exists():
                draft.chmod(target.stat().st_mode | stat.S_IRUSR | stat.S_IWUSR)
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
            signal.signal(signal.SIGTERM, handler)
    except OSError as error:
        cause = error.strerror or error
        raise QdaError(f"{path}: {cause}; check that its folder is writable and that the disk has space") from None


def _check(path: Path, target: Path, database: Path) -> None:
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a plain file; give -o a file's name")
    ours = [Path(f"{database.resolve()}{ending}") for ending in ("", "-wal", "-shm", "-journal")]
    if target in ours or (target.exists() and _is_database(target, ours)):
        raise InputError(f"{path} is a database, which is never written over; give -o another name")


def _is_database(file: Path, ours: list[Path]) -> bool:
    # Ours are not opened: closing any descriptor of a file drops the locks that SQLite holds on it.
    if any(own.exists() and own.samefile(file) for own in ours):
        return True
    with file.open("rb") as opened:
        return opened.read(16) == b"SQLite format 3\0"
