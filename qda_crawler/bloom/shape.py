"""The dimensions of a filter, and the equations that relate them to its capacity and error rate."""

import math
from dataclasses import dataclass
from typing import Self

MAX_CAPACITY = 2**48
MAX_HASHES = 128
MAX_FEATURES = 16

# Each hash costs time on every call, and the last few before the optimum save almost no memory.
_MAX_MEMORY_OVERHEAD = 1.1
# In a shorter vector, the fraction of set bits varies too much for the equations to hold.
_MIN_VECTOR_BITS = 512


@dataclass(frozen=True)
class Shape:
    """A filter has `d` features. Each has `k` hashes in `L` groups, and each group has a vector of `m` bits."""

    m: int
    k: int
    d: int = 2
    L: int = 2
    seed: int = 0

    def __post_init__(self) -> None:
        check_integer("m", self.m, 1, 2**56)
        check_integer("k", self.k, 1, MAX_HASHES)
        check_integer("d", self.d, 1, MAX_FEATURES)
        check_integer("L", self.L, 1, self.k)
        check_integer("seed", self.seed, 0, 2**32 - 1)

    @classmethod
    def for_capacity(
        cls, capacity: int, error_rate: float, *, k: int | None = None, d: int = 2, L: int = 2, seed: int = 0
    ) -> Self:
        """Return a shape whose error rate is at most `error_rate` once it holds `capacity` keys.

        If `k` is not given, the shape has the fewest hashes that need at most 10% more memory than the optimal `k`.
        """
        check_integer("capacity", capacity, 1, MAX_CAPACITY)
        check_rate(error_rate)
        check_integer("d", d, 1, MAX_FEATURES)
        check_integer("L", L, 1, MAX_HASHES)
        if k is None:
            choices = range(L, MAX_HASHES + 1, L)
            sizes = {hashes: _vector_size(capacity, error_rate, hashes, d, L) for hashes in choices}
            max_size = min(sizes.values()) * _MAX_MEMORY_OVERHEAD
            k = next(hashes for hashes, m in sizes.items() if m <= max_size)
        check_integer("k", k, 1, MAX_HASHES)
        return cls(_vector_size(capacity, error_rate, k, d, L), k, d, L, seed)

    @property
    def size(self) -> int:
        """Return the number of bits in all `d·L` vectors."""
        return self.d * self.L * self.m

    @property
    def offsets(self) -> list[int]:
        """Return, for each of the `d·k` hashes, the position in the whole bit array at which its vector starts."""
        return [(feature * self.L + i % self.L) * self.m for feature in range(self.d) for i in range(self.k)]

    def error_rate(self, keys: int) -> float:
        """Return the probability of a false positive after `keys` keys were added (the paper's equation 12)."""
        offsets = self.offsets
        return math.prod(-math.expm1(-offsets.count(start) * keys / self.m) for start in offsets)


def check_integer(name: str, value: object, low: int, high: int) -> None:
    if type(value) is not int or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")


def check_rate(value: object) -> None:
    if not isinstance(value, float) or not 0 < value < 1:
        raise ValueError(f"error_rate must be above 0 and below 1, not {value!r}")


def _vector_size(capacity: int, error_rate: float, k: int, d: int, L: int) -> int:
    log_fill = math.log(error_rate) / (d * k)
    log_empty = math.log1p(-math.exp(log_fill)) if log_fill < -1 else math.log(-math.expm1(log_fill))
    return max(_MIN_VECTOR_BITS, math.ceil(math.ceil(k / L) * capacity / -log_empty))
