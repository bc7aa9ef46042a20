"""Unpacks gzip and ZIP files, up to a limit on their size."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from qda_crawler.errors import PageError
from qda_crawler.extract.files.names import matching_names
from qda_crawler.wording import quoted

GZIP_START, ZIP_START = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06")
_DATA_SUFFIXES = {".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".gz"}
_CHUNK = 2**20


def gunzip(body: bytes, max_size: int) -> bytes:
    with _errors_named("gzip"), gzip.open(io.BytesIO(body)) as stream:
        # Counting first costs a second pass, and spares the memory if the file is refused.
        while stream.read(_CHUNK):
            _check_size(stream.tell(), max_size)
        size = stream.tell()
        stream.seek(0)
        return stream.read(size)


def is_workbook(body: bytes, max_size: int) -> bool:
    """Return True if a ZIP file is an XLSX or ODS workbook. Raise PageError if that unpacks past the limit."""
    with _errors_named("ZIP or workbook"), zipfile.ZipFile(io.BytesIO(body)) as archive:
        names = {name.lower().replace("\\", "/") for name in archive.namelist()}
        if names.isdisjoint(("xl/workbook.xml", "xl/workbook.bin")) and not names >= {"content.xml", "mimetype"}:
            return False
        _check_size(sum(member.file_size for member in archive.infolist()), max_size)
        # A changed byte could change a number, and the workbook's reader may stop before it meets the checksum.
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"wrong checksum of {damaged}")
    return True


def unzip(body: bytes, pattern: str | None, max_size: int) -> list[tuple[str, bytes]]:
    """Return the name and the content of each member that the pattern matches, or else of the only data file."""
    with _errors_named("ZIP"), zipfile.ZipFile(io.BytesIO(body)) as archive:
        members = {member.filename: member for member in archive.infolist() if _is_document(member)}
        names = _choose(list(members), pattern)
        _check_size(sum(members[name].file_size for name in names), max_size)
        if any(members[name].flag_bits & 1 for name in names):
            raise PageError("the ZIP file is encrypted; ask the site for one without a password")
        # With the size, no more is unpacked at once than the archive has declared.
        return [(name, archive.open(members[name]).read(members[name].file_size + 1)) for name in names]


def data_members(body: bytes) -> list[str]:
    """Return the names of the data files in a ZIP file. A workbook, and any file that is no ZIP, has none."""
    if not body.startswith(ZIP_START):
        return []
    with _errors_named("ZIP or workbook"), zipfile.ZipFile(io.BytesIO(body)) as archive:
        return _data_files([member.filename for member in archive.infolist() if _is_document(member)])


def _data_files(names: list[str]) -> list[str]:
    return [name for name in names if PurePosixPath(name).suffix.lower() in _DATA_SUFFIXES]


def _is_document(member: zipfile.ZipInfo) -> bool:
    return not member.is_dir() and not any(part.startswith((".", "__MACOSX", "~$")) for part in _path(member).parts)


def _path(member: zipfile.ZipInfo) -> PurePosixPath:
    return PurePosixPath(member.filename.replace("\\", "/"))


def _choose(names: list[str], pattern: str | None) -> list[str]:
    if pattern is not None:
        if found := matching_names(pattern, names) or matching_names(f"*/{pattern}", names):
            return found
        raise PageError(f'file.member: nothing in the ZIP file matches "{pattern}"; it has {quoted(names)}')
    # A text or a PDF beside a data file is its description.
    found = _data_files(names) or names
    if len(found) != 1:
        raise PageError(f"the ZIP file has {len(found)} data files, {quoted(found)}; choose with file.member")
    return found


def _check_size(size: int, max_size: int) -> None:
    if size > max_size:
        raise PageError(
            f"the file unpacks to more than the limit of {max_size:,} bytes; "
            "raise DOWNLOAD_MAXSIZE if it is meant to be that large"
        )


@contextmanager
def _errors_named(kind: str) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise PageError(f"the {kind} file cannot be unpacked ({error}); ask the site for another format") from None
    except RuntimeError:
        raise PageError(f"the {kind} file is encrypted; ask the site for one without a password") from None
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError) as error:
        raise PageError(f"the {kind} file is damaged or cut short ({error}); run again later") from None
