"""A filter that can forget, at eight times the memory: a byte counts where a bit would be set."""

import math
from typing import Self

from .hashing import Key, hasher
from .shape import Shape

# A counter that reaches this has lost count, and stays: lowering it could make a held key look absent.
_STUCK = 255


class CountingFilter:
    """HSDBF-ME over counters. It is a multiset: a key that was added twice must be removed twice."""

    def __init__(self, m: int, k: int, d: int = 2, L: int = 2, *, seed: int = 0) -> None:
        self.shape = Shape(m, k, d, L, seed)
        self.count = 0
        self.counters = bytearray(self.shape.size)
        self._offsets = self.shape.offsets
        self._hashes = hasher(self.shape)

    @classmethod
    def from_shape(cls, shape: Shape) -> Self:
        return cls(shape.m, shape.k, shape.d, shape.L, seed=shape.seed)

    @classmethod
    def for_capacity(cls, capacity: int, error_rate: float, d: int = 2, L: int = 2, *, seed: int = 0) -> Self:
        return cls.from_shape(Shape.for_capacity(capacity, error_rate, d=d, L=L, seed=seed))

    def add(self, key: Key) -> bool:
        """Add a key once more. Return whether it was new; a false positive makes a new key look old."""
        places = self._places(key)
        new = not self._holds(places)
        self._change(places, 1)
        return new

    def remove(self, key: Key) -> None:
        """Undo one `add`. Raise KeyError if the key is absent.

        Remove only keys that were added: removing a false positive can make other keys look absent.
        """
        places = self._places(key)
        if not self.count or not self._holds(places):
            raise KeyError(key)
        self._change(places, -1)

    def __contains__(self, key: Key) -> bool:
        return self._holds(self._places(key))

    def __len__(self) -> int:
        """Additions less removals."""
        return self.count

    def _places(self, key: Key) -> set[int]:
        # A set, so that two hashes that meet on one counter move it once and it cannot go below zero.
        m = self.shape.m
        return {start + value % m for start, value in zip(self._offsets, self._hashes(key), strict=True)}

    def _holds(self, places: set[int]) -> bool:
        return all(self.counters[place] for place in places)

    def _change(self, places: set[int], step: int) -> None:
        for place in places:
            if self.counters[place] != _STUCK:
                self.counters[place] += step
        self.count += step

    @property
    def nbytes(self) -> int:
        return self.shape.size

    @property
    def fill(self) -> float:
        """The share of counters above zero."""
        return 1 - self.counters.count(0) / self.nbytes

    @property
    def estimated_error(self) -> float:
        """The chance that a new key looks seen, from the counters as they are now."""
        m = self.shape.m
        fills = {start: 1 - self.counters.count(0, start, start + m) / m for start in set(self._offsets)}
        return math.prod(fills[start] for start in self._offsets)

    def union(self, other: Self) -> Self:
        """Return a filter that has had the additions of both. Their shapes must be equal."""
        if not isinstance(other, CountingFilter) or other.shape != self.shape:
            raise ValueError(f"a union needs filters of one kind and shape, not {self!r} and {other!r}")
        both = self.from_shape(self.shape)
        both.counters[:] = (min(a + b, _STUCK) for a, b in zip(self.counters, other.counters, strict=True))
        both.count = self.count + other.count
        return both

    __or__ = union

    def __repr__(self) -> str:
        return f"<CountingFilter of {self.count:,} keys, {self.shape}>"
