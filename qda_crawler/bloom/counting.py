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
        self.vectors = [bytearray(m) for _ in range(self.shape.vectors)]
        self._groups = self.shape.groups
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

    def _places(self, key: Key) -> set[tuple[int, int]]:
        # A set, so that two hashes that meet on one counter move it once and it cannot go below zero.
        m = self.shape.m
        return {(group, value % m) for group, value in zip(self._groups, self._hashes(key), strict=True)}

    def _holds(self, places: set[tuple[int, int]]) -> bool:
        return all(self.vectors[group][position] for group, position in places)

    def _change(self, places: set[tuple[int, int]], step: int) -> None:
        for group, position in places:
            if self.vectors[group][position] != _STUCK:
                self.vectors[group][position] += step
        self.count += step

    @property
    def nbytes(self) -> int:
        return self.shape.m * self.shape.vectors

    @property
    def fill(self) -> float:
        """The share of counters above zero."""
        return 1 - sum(vector.count(0) for vector in self.vectors) / self.nbytes

    @property
    def estimated_error(self) -> float:
        """The chance that a new key looks seen, from the counters as they are now."""
        fills = [1 - vector.count(0) / self.shape.m for vector in self.vectors]
        return math.prod(fills[group] for group in self._groups)

    def union(self, other: Self) -> Self:
        """Return a filter that has had the additions of both. Their shapes must be equal."""
        if not isinstance(other, CountingFilter) or other.shape != self.shape:
            raise ValueError(f"a union needs filters of one kind and shape, not {self!r} and {other!r}")
        both = self.from_shape(self.shape)
        for merged, mine, theirs in zip(both.vectors, self.vectors, other.vectors, strict=True):
            merged[:] = bytes(min(a + b, _STUCK) for a, b in zip(mine, theirs, strict=True))
        both.count = self.count + other.count
        return both

    __or__ = union

    def __repr__(self) -> str:
        return f"<CountingFilter of {self.count:,} keys, {self.shape}>"
