"""Checks for the optional libraries that the extras of this package install."""

from importlib.util import find_spec

from qda_crawler.errors import QdaError

_LIBRARIES = {"notify": "apprise", "parquet": "pyarrow", "xlsx": "xlsxwriter"}


def require(extra: str, needed_by: str) -> None:
    """Raise QdaError if the library of `extra` is not installed. The message names `needed_by` as needing it."""
    library = _LIBRARIES[extra]
    if find_spec(library) is None:
        raise QdaError(
            f"{needed_by} needs {library}, which is not installed; run `pip install {library}`, "
            f"or `pip install '.[{extra}]'` in qda_crawler's checkout"
        )
