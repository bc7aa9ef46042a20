"""Prints tables and JSON lines to standard output."""

import json
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from qda_crawler.wording import printable


def print_json(record: Mapping[str, Any]) -> None:
    # The output is escaped to ASCII, so it has no control characters and suits any terminal's encoding.
    print(json.dumps(record, default=str))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table with numbers aligned right and None as a blank. Cells wrap only on a terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    listed = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        numeric = all(isinstance(row[index], int | float | None) for row in listed)
        table.add_column(Text(printable(header)), justify="right" if numeric else "left", overflow="fold")
    for row in listed:
        table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    Console(width=shutil.get_terminal_size().columns if sys.stdout.isatty() else 100_000).print(table)
