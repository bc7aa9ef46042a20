"""Libraries that come with an extra of this package."""

from importlib.util import find_spec

from qda_crawler.errors import QdaError

_LIBRARIES = {"notify": "apprise", "parquet": "pyarrow", "xlsx": "xlsxwriter"}


def require(extra: str, user: str) -> None:
    library = _LIBRARIES[extra]
    if find_spec(library) is None:
        raise QdaError(
            f"{user} needs {library}, which is not installed; run `pip install {library}`, "
            f"or `pip install '.[{extra}]'` in qda_crawler's checkout"
        )
