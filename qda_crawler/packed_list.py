"""A list for the rows of a page, of which a file may have millions, and a way to work on such a list in parts."""

import operator
import pickle
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

T = TypeVar("T")
BLOCK_SIZE = 5000


def in_blocks(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while block := list(islice(rest, BLOCK_SIZE)):
        yield block


class PackedList(Sequence[T]):
    """Holds all but its newest items compressed, in about a fortieth of the memory.

    Reading gives copies of the compressed items, so an item must not be changed once it has been added.
    """

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._full_blocks: list[bytes | list[T]] = []
        self._newest: list[T] = []
        self.extend(items)

    def append(self, item: T) -> None:
        if len(self._newest) == BLOCK_SIZE:
            try:
                self._full_blocks.append(zlib.compress(pickle.dumps(self._newest), 1))
            except (pickle.PicklingError, AttributeError, TypeError):  # A user's pipeline may put anything in an item.
                self._full_blocks.append(self._newest)
            self._newest = []
        self._newest.append(item)

    def extend(self, items: Iterable[T]) -> None:
        for item in items:
            self.append(item)

    def __iter__(self) -> Iterator[T]:
        return chain(chain.from_iterable(map(_unpacked, self._full_blocks)), self._newest)

    def __len__(self) -> int:
        return len(self._full_blocks) * BLOCK_SIZE + len(self._newest)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(islice(self, *index.indices(len(self))))
        block, place = divmod(range(len(self))[index], BLOCK_SIZE)
        return _unpacked([*self._full_blocks, self._newest][block])[place]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PackedList | list) and len(self) == len(other) and all(map(operator.eq, self, other))

    def __repr__(self) -> str:
        return f"PackedList({self[:BLOCK_SIZE]!r})"


def _unpacked(block: bytes | list[T]) -> list[T]:
    return pickle.loads(zlib.decompress(block)) if isinstance(block, bytes) else block
