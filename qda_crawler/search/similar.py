"""A sketch of a page's text that tells whether another page has nearly the same: MinHash, one bit a hash."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

BITS = 512
_STEP = 2048
# Stored sketches depend on these, and the old generator is the one whose stream never changes.
_FACTORS = np.random.RandomState(1).randint(0, 2**32, BITS, dtype=np.uint32) | np.uint32(1)


def sketch_of(words: Sequence[str]) -> bytes:
    """Two sketches differ in half as great a share of their bits as the texts do in their pairs of words."""
    if not words:
        return b""
    pairs = set(map(" ".join, zip(words, [*words[1:], ""], strict=True)))
    hashes = np.fromiter(map(crc32, map(str.encode, pairs)), np.uint32, len(pairs))
    least = np.full(BITS, 2**32 - 1, np.uint32)
    for start in range(0, len(hashes), _STEP):
        np.minimum(least, (hashes[start : start + _STEP, None] * _FACTORS).min(axis=0), out=least)
    return np.packbits(np.bitwise_count(least) & 1).tobytes()
