"""A column's words, against those that Python finds in each cell alone."""

from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clicklogit._features import Column, flatten_lists
from clicklogit._features.text import split_words

PIECES = [
    "NaN",
    "null",
    " ",
    "\t",
    "\0",
    "Straße",
    "e\u0301",
    "\u00a0",
    "\u2019",
    "_",
    "A1",
    "हिन्दी",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=4).map("".join)


def lists_of(cells):
    words, indptr = flatten_lists(Column("x", "tokens"), cells)
    words.validate(full=True)
    words = words.cast(pa.large_string()).fill_null("")
    return [words[start:stop].to_pylist() for start, stop in pairwise(indptr.tolist())]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view(), None], ids=str)
@given(cells=st.lists(st.none() | TEXTS, min_size=2, max_size=6))
def test_each_cell_has_the_words_that_it_has_alone(kind, cells):
    array = pa.array(cells, kind or pa.string())
    alone = [[""] if (words := split_words(cell)) is None else words for cell in cells]
    assert lists_of((array if kind else array.dictionary_encode())[1:]) == alone[1:]


def test_words_and_missing_cells():
    cells = pa.array(["Red-shoes, 42!", "", "N/A", "...", "nan\u2019", "ÉTÉ été", "a b c"])
    found = [["red", "shoes", "42"], [""], [""], [], ["nan"], ["été", "été"], ["a", "b", "c"]]
    assert lists_of(cells) == found
    assert lists_of(pa.array([1.0, None, 2.5])) == [["1"], [""], ["2", "5"]]
