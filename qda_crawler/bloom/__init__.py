"""HSDBF-ME, the hash-split Bloom filter with multiple features, and related filters.

Keys are `str` or `bytes`. Every filter has `add`, `in`, `len`, `nbytes`, `fill` and `estimated_error`.
"""

from .counting import CountingFilter
from .files import FormatError, load, save
from .fixed import HSDBF, BloomFilter, MultiDimensionalFilter
from .growing import GrowingFilter
from .shape import Shape

__all__ = [
    "HSDBF",
    "BloomFilter",
    "CountingFilter",
    "FormatError",
    "GrowingFilter",
    "MultiDimensionalFilter",
    "Shape",
    "load",
    "save",
]
