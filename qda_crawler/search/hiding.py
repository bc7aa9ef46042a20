"""Keeping the values of `${NAME}` out of the index, where a page shows them."""

import re
from collections.abc import Callable
from functools import partial

from qda_crawler.extract.lines import one_line
from qda_crawler.items import PageText
from qda_crawler.sitefile.secrets import MIN_MASKED_IN_CELLS, Secrets


def hider(secrets: Secrets) -> Callable[[PageText], PageText]:
    """Letter case is no disguise, as the index folds it. A short value counts only as a whole word."""
    table = secrets.mask.table | secrets.mask_cell.table
    marks = {shown: mark for text, mark in table.items() if (shown := one_line(text))}
    if not marks:
        return lambda text: text
    values = sorted(marks, key=len, reverse=True)
    pattern = re.compile("|".join(map(_group, values)), re.IGNORECASE)
    hide = partial(pattern.sub, lambda match: marks[values[(match.lastindex or 1) - 1]])
    return lambda text: text._replace(
        title=hide(text.title),
        lines=[hide(line) for line in text.lines],
        links=[[secrets.mask(url), hide(label)] for url, label in text.links],
    )


def _group(value: str) -> str:
    group = f"({re.escape(value)})"
    return group if len(value) >= MIN_MASKED_IN_CELLS else rf"(?<![^\W_]){group}(?![^\W_])"
