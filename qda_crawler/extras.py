"""Checks for the optional libraries that the extras of this package install."""

from importlib.util import find_spec

from qda_crawler.errors import MissingExtraError, QdaError

_LIBRARIES = {"notify": "apprise", "pandas": "pandas", "parquet": "pyarrow", "pdf": "pdfplumber", "redis": "redis"}


def require(extra: str, needed_by: str, error: type[QdaError] = MissingExtraError) -> None:
    """Raise `error` if the library of `extra` is not installed. The message says what needs it."""
    if find_spec(library := _LIBRARIES[extra]) is None:
        raise error(
            f"{needed_by} needs {library}, which is not installed; it is in the extra qda-crawler[{extra}]: "
            f"run `pip install {library}`, or `pip install '.[{extra}]'` in qda_crawler's checkout"
        )
