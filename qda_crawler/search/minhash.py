"""Computes a signature of a page's text for finding near-duplicates. The method is MinHash with one bit per hash."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

BITS = 512
_CHUNK_SIZE = 2048
# Stored signatures depend on these factors. NumPy's legacy `RandomState` is used because its output never changes.
_FACTORS = np.random.RandomState(1).randint(0, 2**32, BITS, dtype=np.uint32) | np.uint32(1)


def minhash_signature(words: Sequence[str]) -> bytes:
    """Return the signature of a text.

    The share of bits in which two signatures differ is half the share of word pairs in which the texts differ.
    """
    if not words:
        return b""
    pairs = set(map(" ".join, zip(words, [*words[1:], ""], strict=True)))
    hashes = np.fromiter(map(crc32, map(str.encode, pairs)), np.uint32, len(pairs))
    minimums = np.full(BITS, 2**32 - 1, np.uint32)
    for start in range(0, len(hashes), _CHUNK_SIZE):
        np.minimum(minimums, (hashes[start : start + _CHUNK_SIZE, None] * _FACTORS).min(axis=0), out=minimums)
    return np.packbits(np.bitwise_count(minimums) & 1).tobytes()
