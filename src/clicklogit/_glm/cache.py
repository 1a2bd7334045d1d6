"""Encoded rows gathered into single arrays, which move to disk when they grow large."""

import tempfile
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .codes import Codes
from .matrix import MAX_ROWS, Matrix

MEMORY_BYTES = 1 << 30
_SMALL_BYTES = 1 << 18
# glibc maps an array of this size by itself, and so gives its memory back when it is freed.
_OWN_MAP_BYTES = 1 << 25


class GrowingArray:
    """An array built by appending.

    Past its share of MEMORY_BYTES, as one of `n_arrays`, it lives in a temporary file that has no
    name, so the system frees the space however the process ends.
    """

    def __init__(self, dtype: DTypeLike, n_arrays: int = 1, on_disk: bool = False) -> None:
        # A smaller share would only use up the files that a process may have open.
        self._limit = 0 if on_disk else MEMORY_BYTES // min(n_arrays, 128)
        self.dtype = np.dtype(dtype)
        self.size = 0
        self._memory = np.empty(0, dtype)
        self._file: IO[bytes] | None = None

    def append(self, items: NDArray[Any]) -> None:
        start, self.size = self.size, self.size + len(items)
        size = self.size * self.dtype.itemsize
        if size <= self._limit:
            if self.size > len(self._memory):
                # Pages that are never written cost nothing.
                room = min(8 * size, self._limit)
                room = room if size < _SMALL_BYTES else max(room, _OWN_MAP_BYTES)
                full, self._memory = self._memory, np.empty(room // self.dtype.itemsize, self.dtype)
                self._memory[:start] = full[:start]
            self._memory[start : self.size] = items
            return
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="clicklogit-")  # noqa: SIM115
                self._file.write(self._memory[:start].data)
                self._memory = np.empty(0, self.dtype)
            self._file.write(np.ascontiguousarray(items, self.dtype).data)
            self._file.flush()
        except OSError as error:
            cause = f"{error.strerror} for the row cache; set TMPDIR to a larger disk"
            raise OSError(error.errno, cause, tempfile.gettempdir()) from None

    def finish(self) -> NDArray[Any]:
        """The whole array. Nothing more can be appended."""
        if self._file is None:
            return self._memory[: self.size]
        with self._file:  # the map keeps the file alive
            return np.asarray(np.memmap(self._file, self.dtype, "r", shape=self.size))


class CodeCache:
    """The `Codes` of consecutive rows, in the narrowest type that holds them."""

    def __init__(self, n_arrays: int) -> None:
        self._n_arrays, self._size = n_arrays, 0
        self._codes = GrowingArray(np.uint8, n_arrays)
        self._indptr: GrowingArray | None = None

    def append(self, codes: Codes) -> None:
        self._size = codes.size
        dtype = (
            np.uint8 if codes.size <= 1 << 8 else np.uint16 if codes.size <= 1 << 16 else np.int32
        )
        if dtype != self._codes.dtype:
            narrow, self._codes = self._codes.finish(), GrowingArray(dtype, self._n_arrays)
            self._codes.append(narrow)
        if self._indptr is None and codes.indptr is not None:
            self._indptr = GrowingArray(np.int64, self._n_arrays)
            self._indptr.append(np.arange(self._codes.size + 1))
        if self._indptr is not None:
            self._indptr.append(codes.ends()[1:] + self._codes.size)
        self._codes.append(codes.codes)

    def finish(self) -> Codes:
        indptr = self._indptr.finish() if self._indptr else None
        return Codes(self._codes.finish(), self._size, indptr)


class RowCache:
    """Matrices stacked one below another. Indices known to be many go `on_disk` from the start."""

    def __init__(self, on_disk: bool = False) -> None:
        self._indptr = GrowingArray(np.int64)
        self._indptr.append(np.zeros(1))
        self._indices = GrowingArray(np.int32, on_disk=on_disk)
        self._values: GrowingArray | None = None
        self._width = 0

    def append(self, matrix: Matrix) -> None:
        if self._values is None and matrix.values is not None:
            self._values = GrowingArray(np.float64)
            self._append_ones(self._indices.size)
        if matrix.values is None:
            self._append_ones(len(matrix.indices))
        elif self._values is not None:
            self._values.append(matrix.values)
        self._indptr.append(matrix.indptr[1:] + self._indices.size)
        self._indices.append(matrix.indices)
        self._width = max(self._width, matrix.width)

    def _append_ones(self, count: int, step: int = 1 << 20) -> None:
        if self._values is not None:
            for done in range(0, count, step):
                self._values.append(np.ones(min(step, count - done)))

    def finish(self) -> Matrix:
        indptr = self._indptr.finish()
        if len(indptr) - 1 > MAX_ROWS:
            raise ValueError(f"there are more than the limit of {MAX_ROWS:,} rows")
        values = None if self._values is None else self._values.finish()
        return Matrix(indptr, self._indices.finish(), values, self._width)
