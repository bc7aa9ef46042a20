"""Turns stored values into pandas DataFrames, with the dtype that fits each column."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from qda_crawler.analysis.export.tables import ExportTable
from qda_crawler.store.runs import Figures

_DTYPES: dict[str, Any] = {"real": float, "text": pd.StringDtype(na_value=np.nan), "object": object}
#: The columns of each frame that is the same for all sites, with the kinds of their values.
RUNS = {"id": "integer", "site": "text", "status": "text", "reason": "text", "started": "time", "finished": "time"}
RUNS |= dict.fromkeys(vars(Figures()), "integer")
REJECTS = {"site": "text", "run": "integer", **dict.fromkeys(("url", "field", "raw", "reason"), "text")}
CHANGES = {"run": "integer", "time": "time", **dict.fromkeys(("kind", "key", "url"), "text")}
CHANGES |= dict.fromkeys(("old", "new", "old_units", "new_units", "difference", "percent"), "object")
SEARCH_RESULTS = dict.fromkeys(("site", "url", "title", "snippet"), "text")
SEARCH_RESULTS |= {"highlights": "object", "score": "real", "similar": "object"}


def table_frame(table: ExportTable, booleans: Collection[str]) -> pd.DataFrame:
    """`booleans` names the columns in which 1 and 0 stand for true and false."""
    kinds = {
        column.name: _kind(column.kind, seen, column.name in booleans)
        for column, seen in zip(table.columns, table.value_types(), strict=True)
    }
    return _frame(chain.from_iterable(table.batches()), kinds)


def records_frame(records: Iterable[Mapping[str, Any]], kinds: Mapping[str, str]) -> pd.DataFrame:
    return _frame(([record[name] for name in kinds] for record in records), kinds)


def _kind(declared: str, seen: set[str], is_boolean: bool) -> str:
    if declared == "date":
        return "day" if seen <= {"day"} else "text" if "text" in seen else "time"
    if declared != "number":
        return "time" if declared == "time" else "text"
    if seen <= {"integer", "long"}:
        return "boolean" if is_boolean else "integer" if seen else "real"
    # A float would lose digits of a long integer.
    return "object" if seen & {"long", "text"} else "real"


def _frame(rows: Iterable[Sequence[Any]], kinds: Mapping[str, str]) -> pd.DataFrame:
    values = pd.DataFrame(list(rows), columns=list(kinds), dtype=object)
    return pd.DataFrame({name: _array(values[name].to_numpy(), kind) for name, kind in kinds.items()}, copy=False)


def _array(values: np.ndarray[Any, Any], kind: str) -> Any:
    if kind in ("integer", "boolean"):
        # pandas would take integers with gaps through floats, and lose digits.
        missing = pd.isna(values)
        numbers = np.where(missing, 0, values).astype(np.int64)
        if kind == "boolean" and np.isin(numbers, (0, 1)).all():
            return pd.arrays.BooleanArray(numbers.astype(bool), missing)
        return pd.arrays.IntegerArray(numbers, missing)
    if kind in ("day", "time"):
        # Times repeat, so each is parsed once. numpy reads every year from 1 to 9999, and the code -1 stands for NULL.
        codes, texts = pd.factorize(values)
        times = pd.DatetimeIndex(np.array([*(text.removesuffix("Z") for text in texts), "NaT"], "datetime64[us]"))
        return (times.tz_localize("UTC") if kind == "time" else times)[codes]
    return pd.Series(values, dtype=_DTYPES[kind])
