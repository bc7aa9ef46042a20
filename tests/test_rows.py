"""Rows come back from their blocks of columns as they went in."""

import pickle
from itertools import product

import pytest

from qda_crawler.joined_texts import JoinedTexts
from qda_crawler.packed_list import BLOCK_SIZE
from qda_crawler.rows import Column, RowBlock, RowList


@pytest.mark.parametrize("size", [1, BLOCK_SIZE + 1])
def test_a_row_list_holds_what_a_list_holds(size):
    rows = [{"k": (f"k{number}", None, None), "n": (number, "kg", f"a\n{number}")} for number in range(size)]
    del rows[0]["n"]
    held = RowList(rows)
    assert (len(held), list(held), held[-1]) == (size, rows, rows[-1])
    assert list(held.value_tuples(["k"])) == [row["k"][:1] for row in rows]
    assert pickle.loads(pickle.dumps(held)) == rows


def test_joined_texts_come_back_as_lists():
    texts = JoinedTexts.of(["a", "", "b"])
    held = RowList()
    for _ in range(2):
        held.add_block(RowBlock(3, {"k": Column(texts, None, texts)}))
    assert [block.column("k") for block in held.blocks()] == [Column(["a", "", "b"], None, ["a", "", "b"])] * 2


@pytest.mark.parametrize("texts", [[""], ["", "", ""], ["a long text", "", "b", "c", ""], ["a", "b", "a long text"]])
def test_joined_texts_are_sliced_as_a_list_is(texts):
    joined = JoinedTexts.of(texts)
    for start, stop in product(range(-1, len(texts) + 2), repeat=2):
        assert list(joined[start:stop]) == texts[start:stop]


@pytest.mark.parametrize("items", [[], ["a\nb"], ["a", None], [1]])
def test_only_texts_on_one_line_are_joined(items):
    assert JoinedTexts.of(items) is None
