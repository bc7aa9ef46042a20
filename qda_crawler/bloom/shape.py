"""A filter's dimensions, and the arithmetic between them, its capacity and its error rate."""

import math
from dataclasses import dataclass
from typing import Self

MAX_CAPACITY = 2**48
MAX_HASHES = 128
MAX_FEATURES = 16

# Each hash costs time on every call, and the last few before the optimum save almost no memory.
_MEMORY_FOR_SPEED = 1.1
# In a shorter vector the fill strays too far from its mean for the equations to hold.
_MIN_VECTOR = 512


@dataclass(frozen=True)
class Shape:
    """`d` features, each with `k` hashes split into `L` groups, each group with a vector of `m` bits."""

    m: int
    k: int
    d: int = 2
    L: int = 2
    seed: int = 0

    def __post_init__(self) -> None:
        check_whole("m", self.m, 1, 2**56)
        check_whole("k", self.k, 1, MAX_HASHES)
        check_whole("d", self.d, 1, MAX_FEATURES)
        check_whole("L", self.L, 1, self.k)
        check_whole("seed", self.seed, 0, 2**32 - 1)

    @classmethod
    def for_capacity(
        cls, capacity: int, error_rate: float, *, k: int | None = None, d: int = 2, L: int = 2, seed: int = 0
    ) -> Self:
        """Return a shape whose error rate is at most `error_rate` once it holds `capacity` keys.

        Without `k`, it has the fewest hashes that need at most a tenth more memory than the best number.
        """
        check_whole("capacity", capacity, 1, MAX_CAPACITY)
        check_rate(error_rate)
        check_whole("d", d, 1, MAX_FEATURES)
        check_whole("L", L, 1, MAX_HASHES)
        if k is None:
            choices = range(L, MAX_HASHES + 1, L)
            sizes = {hashes: _vector_size(capacity, error_rate, hashes, d, L) for hashes in choices}
            enough = min(sizes.values()) * _MEMORY_FOR_SPEED
            k = next(hashes for hashes, m in sizes.items() if m <= enough)
        check_whole("k", k, 1, MAX_HASHES)
        return cls(_vector_size(capacity, error_rate, k, d, L), k, d, L, seed)

    @property
    def size(self) -> int:
        """The bits in all `d·L` vectors."""
        return self.d * self.L * self.m

    @property
    def offsets(self) -> list[int]:
        """For each of the `d·k` hashes, where its vector starts when the vectors lie end to end."""
        return [(feature * self.L + i % self.L) * self.m for feature in range(self.d) for i in range(self.k)]

    def error_rate(self, keys: int) -> float:
        """The chance that a new key looks seen after `keys` others: the paper's equation 12."""
        offsets = self.offsets
        return math.prod(-math.expm1(-offsets.count(start) * keys / self.m) for start in offsets)


def check_whole(name: str, value: object, low: int, high: int) -> None:
    if type(value) is not int or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")


def check_rate(value: object) -> None:
    if not isinstance(value, float) or not 0 < value < 1:
        raise ValueError(f"error_rate must be above 0 and below 1, not {value!r}")


def _vector_size(capacity: int, error_rate: float, k: int, d: int, L: int) -> int:
    log_fill = math.log(error_rate) / (d * k)
    log_empty = math.log1p(-math.exp(log_fill)) if log_fill < -1 else math.log(-math.expm1(log_fill))
    return max(_MIN_VECTOR, math.ceil(math.ceil(k / L) * capacity / -log_empty))
