"""PageRank by power iteration over a list of edges."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

DAMPING = 0.85
_TOLERANCE = 1e-9


def pagerank(count: int, sources: ArrayLike, targets: ArrayLike) -> NDArray[np.float64]:
    """Return the ranks of pages 0 to `count` - 1, which sum to 1.

    A page without links shares its rank among all pages.
    """
    if not count:
        return np.zeros(0)
    source_ids, target_ids = np.asarray(sources, np.intp), np.asarray(targets, np.intp)
    degrees = np.maximum(np.bincount(source_ids, minlength=count), 1)
    ranks = np.full(count, 1 / count)
    while True:  # The loop ends, because each step shrinks the error by at least the damping factor.
        passed = DAMPING * np.bincount(target_ids, (ranks / degrees)[source_ids], minlength=count)
        ranks, previous = passed + (1 - passed.sum()) / count, ranks
        if np.abs(ranks - previous).sum() < _TOLERANCE:
            return np.asarray(ranks, np.float64)
