"""Finds lists in JSON as candidates for a page's main data."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from qda_crawler.draft.layout import SCORED_ROWS, Candidate, Layout, SampledColumn
from qda_crawler.draft.markup import matches
from qda_crawler.extract.select import Document

MAX_DEPTH = 12
MAX_CANDIDATES = 200
#: An object with more members than this is a collection, not a part of a row.
MAX_MEMBERS = 1000
Path = tuple[str | int, ...]
_HEADER_KEYS = ("columns", "fields", "headers", "header", "column_names", "cols")


@dataclass(frozen=True)
class RecordLayout(Layout):
    #: The column names, if each row is a list.
    headers: tuple[str, ...] = ()

    def nodes(self, document: Document) -> list[Any]:
        found = matches(document, document.root, self.selector) if document.kind == "json" else []
        return [node for node in found if node and isinstance(node, dict | list)]

    def columns(self, documents: Sequence[Document]) -> list[SampledColumn]:
        return self.columns_of([node for document in documents for node in self.nodes(document)])

    def columns_of(self, nodes: Sequence[Any]) -> list[SampledColumn]:
        rows = [dict(leaves(node, short_lists=True)) for node in nodes]
        paths = list(islice(dict.fromkeys(path for row in rows for path in row), MAX_MEMBERS))
        # A member that is null in some rows and an object in others is read through the object's members.
        parents = {path[:length] for path in paths for length in range(len(path))}
        paths = [path for path in paths if path not in parents]
        is_wrapped = [path[0] in ("attributes", "properties", "fields", "node", "_source") for path in paths]
        return [
            SampledColumn.read(
                self._label(path[1:] if wrapped and len(path) > 1 else path),
                {"select": jmespath_expression(path)},
                [[row[path]] if path in row else [] for row in rows],
            )
            for path, wrapped in zip(paths, is_wrapped, strict=True)
        ]

    def declared_key(self, document: Document) -> list[str]:
        named = document.root.get("primary_keys") if isinstance(document.root, dict) else None
        return named if isinstance(named, list) else []

    def _label(self, path: Path) -> str:
        if isinstance(path[0], int):
            path = (self.headers[path[0]] if path[0] < len(self.headers) else f"column {path[0] + 1}", *path[1:])
        return " ".join(str(part + 1) if isinstance(part, int) else part for part in path)


def leaves(node: Any, path: Path = (), *, short_lists: bool = False) -> Iterator[tuple[Path, Any]]:
    """Yield the path and value of each scalar in a node.

    Nested lists are skipped, except that `short_lists` includes short lists of numbers, such as coordinates.
    """
    if len(path) > MAX_DEPTH:
        return
    if isinstance(node, dict):
        for name, value in islice(node.items(), MAX_MEMBERS):
            yield from leaves(value, (*path, name), short_lists=short_lists)
    elif not isinstance(node, list):
        yield path, node
    elif not path or (short_lists and 1 < len(node) <= 3 and {*map(type, node)} in ({float}, {float, int})):
        for index, value in enumerate(node[:MAX_MEMBERS]):
            yield from leaves(value, (*path, index), short_lists=short_lists)


def jmespath_expression(path: Path, start: str = "") -> str:
    """Return the JMESPath expression for a path, appended to the expression `start`."""
    for part in path:
        if isinstance(part, int):
            start += f"[{part}]"
        else:
            separator = "." if start else ""
            start += separator + (part if part.isascii() and part.isidentifier() else json.dumps(part))
    return start


def find_records(document: Document) -> list[Candidate]:
    found = []
    for layout, factor in islice(_collections(document.root, "", {}, 1, 0), MAX_CANDIDATES):
        if nodes := layout.nodes(document):
            found.append(Candidate.scored(layout, layout.columns_of(nodes[:SCORED_ROWS]), len(nodes), factor))
    return found


def _collections(
    node: Any, path: str, parent: dict[str, Any], factor: float, depth: int
) -> Iterator[tuple[RecordLayout, float]]:
    if depth > MAX_DEPTH or not node:
        return
    if isinstance(node, dict):
        if len(node) > 1 and _are_rows(list(node.values())):
            yield RecordLayout(f"{path}.*".removeprefix(".")), factor * 0.5
            return
        for name, value in islice(node.items(), MAX_MEMBERS):
            yield from _collections(value, jmespath_expression((name,), path), node, factor, depth + 1)
    elif isinstance(node, list):
        if all(isinstance(item, list) and not any(isinstance(cell, dict) for cell in item[:1]) for item in node):
            yield _list_rows_layout(node, path, parent), factor
        elif all(isinstance(item, dict) or item is None for item in node):
            yield RecordLayout(f"{path}[]" if "[]" in path else path or "@"), factor
            # Lists inside several parents score low, because their rows lack the values that tell the parents apart.
            inner, share = (f"{path}[0]", 1) if len(node) == 1 else (f"{path}[]", 0.02)
            yield from _collections(node[0], inner, {}, factor * share, depth + 1)
        else:
            for index, item in enumerate(node[:5]):
                yield from _collections(item, f"{path}[{index}]", {}, factor, depth + 1)


def _are_rows(values: list[Any]) -> bool:
    """Return True if an object's values are rows: objects with the same members, of which one is a scalar."""
    return all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values) and any(
        not isinstance(cell, dict | list) for cell in values[0].values()
    )


def _list_rows_layout(rows: list[list[Any]], path: str, parent: dict[str, Any]) -> RecordLayout:
    """Return the layout for rows that are lists. The column names come from a sibling list or from the first row."""
    for key in (*_HEADER_KEYS, *parent):
        sibling = parent.get(key)
        if isinstance(sibling, list) and len(sibling) == len(rows[0]):
            named = [_name_of(item) for item in sibling]
            if all(named):
                return RecordLayout(path, tuple(named))
    first, rest = rows[0], rows[1:SCORED_ROWS]
    all_words = all(isinstance(cell, str) and cell[:1].isalpha() for cell in first)
    if all_words and any(not str(cell)[:1].isalpha() for row in rest for cell in row):
        return RecordLayout(f"{path}[1:]", tuple(first))
    return RecordLayout(path or "@")


def _name_of(header: Any) -> str:
    if isinstance(header, dict):
        header = next((header[key] for key in ("name", "id", "label", "title") if key in header), "")
    return header if isinstance(header, str) else ""
