"""Checks for the optional libraries that the extras of this package install."""

from importlib import import_module

from qda_crawler.errors import MissingExtraError

_LIBRARIES = {"notify": "apprise", "pandas": "pandas", "parquet": "pyarrow"}


def require(extra: str, needed_by: str) -> None:
    """Raise MissingExtraError if the library of `extra` cannot be imported. The message says what needs it."""
    library = _LIBRARIES[extra]
    try:
        import_module(library)
    except ImportError as error:
        raise MissingExtraError(
            f"{needed_by} needs {library}, which is not installed; it is in the extra qda-crawler[{extra}]: "
            f"run `pip install {library}`, or `pip install '.[{extra}]'` in qda_crawler's checkout"
        ) from error
