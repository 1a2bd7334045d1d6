"""The array types that the layers pass around, and how state is laid out in memory."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
RowPick = slice | Ints

_CACHE_LINE = 64


def plain(array: Any, dtype: DTypeLike) -> NDArray[Any]:
    """The array as a kernel can read it: of this type, contiguous and aligned. Often no copy."""
    return np.require(array, dtype, ["C", "A", "E"])


def aligned_zeros(n_rows: int, n_columns: int) -> Floats:
    """Zeros that start on a cache line, so that no 32-byte row lies across two."""
    size = n_rows * n_columns
    room = np.zeros(size + _CACHE_LINE // 8)
    skip = -room.ctypes.data % _CACHE_LINE // 8
    return room[skip : skip + size].reshape(n_rows, n_columns)


def dot(a: Floats, b: Floats) -> float:
    """The sum of `a * b`. BLAS would start threads of its own, and round by how many it has."""
    return float(np.einsum("i,i", a.ravel(), b.ravel()))
