"""`PackedList` behaves as a list does, and long lists of rows survive compression."""

import pickle

import pytest

from qda_crawler.items import compress_with_rows, decompress_with_rows
from qda_crawler.packed_list import BLOCK_SIZE, PackedList, in_blocks


@pytest.mark.parametrize("size", [1, BLOCK_SIZE, BLOCK_SIZE + 1, 2 * BLOCK_SIZE + 7])
def test_it_holds_what_a_list_holds(size):
    rows = [{"n": (number, None, f"a\n{number}")} for number in range(size)]
    packed = PackedList(rows)
    assert (len(packed), list(packed), packed[0], packed[-1], packed[-3:]) == (size, rows, rows[0], rows[-1], rows[-3:])
    assert pickle.loads(pickle.dumps(packed)) == packed == rows and packed != rows[1:]
    assert [row for block in in_blocks(packed) for row in block] == rows
    head, unpacked = decompress_with_rows(compress_with_rows(["head"], packed))
    assert (head, list(unpacked)) == (["head"], rows)


def test_items_that_cannot_be_pickled_are_kept():
    items = [lambda: None] * (BLOCK_SIZE + 1)
    assert list(PackedList(items)) == items
