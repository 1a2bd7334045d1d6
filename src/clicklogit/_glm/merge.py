"""Equal rows as one, with their summed weight and their share of clicks. The loss is the same."""

import numpy as np

from .._kernels import merge as kernel
from .rows import Rows

# Merging pays when it leaves a tenth of the rows. Looking no further than that, and than a table
# which stays in the cache, costs rows that are all different next to nothing.
_LEAST_REPEATS, _MOST_DISTINCT = 10, 2**16


def merge_equal_rows(rows: Rows) -> Rows:
    """Merge rows of ones and of two classes, if they repeat often enough."""
    matrix, room = rows.matrix, min(rows.n_rows // _LEAST_REPEATS, _MOST_DISTINCT)
    plain = matrix.values is None and matrix.dense is None and rows.offsets is None
    if not plain or rows.n_classes > 2 or not room:
        return rows
    table, found = np.zeros(2 << room.bit_length(), np.int32), 0
    firsts, numbers = np.empty(room, np.int32), np.empty(rows.n_rows, np.int32)
    for block in rows.blocks():
        found = kernel.number_rows(matrix, table, firsts, numbers, found, *block)
        if found < 0:
            return rows
    clicks = rows.targets if rows.weights is None else rows.targets * rows.weights
    weights = np.bincount(numbers, rows.weights).astype(np.float64)
    shares = np.divide(np.bincount(numbers, clicks), weights, np.zeros(found), where=weights > 0)
    return Rows(shares, weights, None, 2, matrix.take(firsts[:found]))
