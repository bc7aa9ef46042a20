"""Turns a JSON-stat dataset, as many statistical offices publish, into rows. Versions 1 and 2 are read."""

import math
from collections.abc import Iterator
from typing import Any


def is_json_stat(node: Any) -> bool:
    if not (isinstance(node, dict) and isinstance(node.get("dimension"), dict) and "value" in node):
        return False
    return all(isinstance(node.get(name, node["dimension"].get(name)), list) for name in ("id", "size"))


def json_stat_rows(dataset: Any) -> list[dict[str, Any]] | None:
    """Return a row for each value, with the label of each of its categories. Return None for any other JSON."""
    if not is_json_stat(dataset):
        return None
    dimensions = dataset["dimension"]
    try:
        names, sizes = (dataset.get(name, dimensions.get(name)) for name in ("id", "size"))
        labels = [_category_labels(dimensions[name]["category"]) for name in names]
        values, statuses = (dict(_by_position(dataset.get(name))) for name in ("value", "status"))
        if list(map(len, labels)) != sizes or not all(0 <= place < math.prod(sizes) for place in values):
            raise ValueError("its sizes do not fit")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"used on a JSON-stat dataset that is not valid ({error})") from None
    # The last dimension changes fastest.
    strides = [math.prod(sizes[index + 1 :]) for index in range(len(sizes))]
    return [
        {name: own[place // stride % len(own)] for name, own, stride in zip(names, labels, strides, strict=True)}
        | {"value": values[place], "status": statuses.get(place)}
        for place in sorted(values)
    ]


def _category_labels(category: dict[str, Any]) -> list[Any]:
    labels = category.get("label") or {}
    index = category.get("index", list(labels))
    return [
        labels.get(code, code) for code in (sorted(index, key=index.__getitem__) if isinstance(index, dict) else index)
    ]


def _by_position(values: Any) -> Iterator[tuple[int, Any]]:
    """A sparse dataset has an object in place of a list."""
    if isinstance(values, dict):
        return ((int(place), value) for place, value in values.items())
    return enumerate(values if isinstance(values, list) else ())
