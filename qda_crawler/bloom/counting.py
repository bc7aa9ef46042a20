"""A filter from which keys can be removed. It has a one-byte counter for each bit, so eight times the memory."""

import math
from typing import Self

from .hashing import Key, hasher
from .shape import Shape

# A counter that reaches this value never changes again. Its true count is unknown, so lowering it could make an added
# key look absent.
_SATURATED = 255


class CountingFilter:
    """HSDBF-ME with counters in place of bits. It is a multiset: a key added twice must be removed twice."""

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
        """Add a key, even if it is present. Return True if it was new; a false positive returns False for a new key."""
        positions = self._positions(key)
        new = not self._all_nonzero(positions)
        self._add_to_counters(positions, 1)
        return new

    def remove(self, key: Key) -> None:
        """Undo one `add`. Raise KeyError if the key is absent.

        Remove only keys that were added: removing a false positive can make other keys look absent.
        """
        positions = self._positions(key)
        if not self.count or not self._all_nonzero(positions):
            raise KeyError(key)
        self._add_to_counters(positions, -1)

    def __contains__(self, key: Key) -> bool:
        return self._all_nonzero(self._positions(key))

    def __len__(self) -> int:
        """Return the number of additions minus the number of removals."""
        return self.count

    def _positions(self, key: Key) -> set[int]:
        # With a set, two hashes that hit the same counter change it only once, so it cannot go below zero.
        m = self.shape.m
        return {start + value % m for start, value in zip(self._offsets, self._hashes(key), strict=True)}

    def _all_nonzero(self, positions: set[int]) -> bool:
        return all(self.counters[position] for position in positions)

    def _add_to_counters(self, positions: set[int], step: int) -> None:
        for position in positions:
            if self.counters[position] != _SATURATED:
                self.counters[position] += step
        self.count += step

    @property
    def nbytes(self) -> int:
        return self.shape.size

    @property
    def fill(self) -> float:
        """Return the fraction of counters that are above zero."""
        return 1 - self.counters.count(0) / self.nbytes

    @property
    def estimated_error(self) -> float:
        """Return the probability of a false positive, estimated from the current counters."""
        m = self.shape.m
        fills = {start: 1 - self.counters.count(0, start, start + m) / m for start in set(self._offsets)}
        return math.prod(fills[start] for start in self._offsets)

    def union(self, other: Self) -> Self:
        """Return a filter that holds the additions of both filters. Their shapes must be equal."""
        if not isinstance(other, CountingFilter) or other.shape != self.shape:
            raise ValueError(f"a union needs filters of one kind and shape, not {self!r} and {other!r}")
        both = self.from_shape(self.shape)
        both.counters[:] = (min(a + b, _SATURATED) for a, b in zip(self.counters, other.counters, strict=True))
        both.count = self.count + other.count
        return both

    __or__ = union

    def __repr__(self) -> str:
        return f"<CountingFilter of {self.count:,} keys, {self.shape}>"
