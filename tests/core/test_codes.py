"""Numbering keys, and rows of ones from codes."""

from itertools import product

import numpy as np
import pytest

from clicklogit._glm import Codes, KeyDictionary, assemble_csr, merge_dictionaries, one_hot


def lists(rows, size):
    flat = np.array([code for row in rows for code in row], np.int32)
    return Codes(flat, size, np.cumsum([0, *map(len, rows)]))


def rows_of(indptr, items):
    return [part.tolist() for part in np.split(items, indptr[1:-1])]


def test_keys_are_numbered_as_a_dict_numbers_them():
    keys = np.random.default_rng(0).zipf(1.2, 30_000).astype(np.uint64) - np.uint64(1)
    numbering, seen = KeyDictionary(), {}
    for part in np.array_split(keys, 7):
        before = len(seen)
        codes, firsts = numbering.add(part)
        assert codes.tolist() == [seen.setdefault(key, len(seen)) for key in part.tolist()]
        assert firsts.tolist() == [codes.tolist().index(k) for k in range(before, len(seen))]
    listed, counts = numbering.listed()
    assert listed.tolist() == list(seen)
    assert counts.tolist() == np.bincount([seen[key] for key in keys.tolist()]).tolist()


def test_lists_of_keys_are_numbered_together():
    keys, numbers, firsts = merge_dictionaries(
        [np.array(part, np.uint64) for part in ([7, 3], [], [3, 9, 7])], 3
    )
    assert (keys.tolist(), firsts.tolist()) == ([7, 3, 9], [0, 1, 3])
    assert [part.tolist() for part in numbers] == [[0, 1], [], [1, 2, 0]]


def test_a_cross_of_lists_has_every_pair():
    left, right = [[0, 1], [], [2], [1, 0]], [[1, 0, 2], [0], [], [2]]
    crossed, seen = lists(left, 3).crossed(lists(right, 3)), {}
    assert rows_of(crossed.indptr, crossed.codes) == [
        [seen.setdefault(pair, len(seen)) for pair in product(*row)]
        for row in zip(left, right, strict=True)
    ]
    assert crossed.size == len(seen)


def test_one_hot_gives_each_term_its_own_columns():
    terms = [Codes(np.array([1, 0, 1], np.uint8), 2), lists([[2, 0], [], [1]], 3)]
    matrix = one_hot([term.take(np.array([2, 0, 1])) for term in terms])
    assert (rows_of(matrix.indptr, matrix.indices), matrix.width) == ([[1, 3], [1, 4, 2], [0]], 5)


def test_placing_drops_and_merges_columns():
    columns = [np.array([5, -1, 5, 6], np.int32)]
    matrix = assemble_csr([lists([[0, 2, 3], [1], [2]], 4)], columns, 3, 7, repeats=True)
    assert rows_of(matrix.indptr, matrix.indices) == [[5, 6], [], [5]]


def test_a_cross_of_long_lists_is_refused():
    long = lists([range(1000)], 1000)
    with pytest.raises(ValueError, match="limit is 100,000"):
        long.crossed(long)
