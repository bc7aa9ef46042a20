"""PageRank by power iteration over a list of edges."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

DAMPING = 0.85
_TOLERANCE = 1e-9


def pagerank(count: int, sources: ArrayLike, targets: ArrayLike) -> NDArray[np.float64]:
    """The ranks of pages 0 to `count` - 1, which sum to 1. A page without links shares its rank among all."""
    if not count:
        return np.zeros(0)
    tails, heads = np.asarray(sources, np.intp), np.asarray(targets, np.intp)
    degrees = np.maximum(np.bincount(tails, minlength=count), 1)
    ranks = np.full(count, 1 / count)
    while True:  # Each step shrinks the error by the damping factor at least.
        passed = DAMPING * np.bincount(heads, (ranks / degrees)[tails], minlength=count)
        ranks, before = passed + (1 - passed.sum()) / count, ranks
        if np.abs(ranks - before).sum() < _TOLERANCE:
            return np.asarray(ranks, np.float64)
