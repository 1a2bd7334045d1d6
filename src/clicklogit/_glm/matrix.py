"""The CSR matrix that kernels read, and the one check that makes them safe."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import columns, scan
from .arrays import Ints, KernelArrays, RowPick, cached_property, plain
from .parallel import Blocks, on_shares, row_blocks

MAX_WIDTH = MAX_ROWS = 2**31 - 2


@dataclass(frozen=True)
class Matrix(KernelArrays):
    """A CSR matrix of finite, non-zero values in which no row repeats a column.

    The arrays are contiguous, `indptr` starts at 0, and `values` is None when all are 1.
    Columns may come in any order. Make one with `check_matrix` or `as_matrix`.

    `dense` holds the first `n_dense` columns, zeros included, and `indices` never name those. A few
    real-valued columns can so stand beside ones, which are faster to read without `values`.
    """

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.floating[Any]] | None
    width: int
    dense: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        _require_array("indptr", self.indptr, 1, np.int64)
        _require_array("indices", self.indices, 1, np.int32)
        size = len(self.indices)
        if len(self.indptr) == 0 or self.indptr[0] != 0 or self.indptr[-1] != size:
            raise ValueError(f"indptr must run from 0 to {size}, the number of indices")
        if self.values is not None:
            _require_array("values", self.values, 1, np.float32, np.float64)
            if len(self.values) != size:
                raise ValueError(f"there are {size} indices but {len(self.values)} values")
        if self.dense is not None:
            _require_array("dense", self.dense, 2, np.float32)
            if len(self.dense) != self.n_rows:
                raise ValueError(f"dense has {len(self.dense)} rows, not {self.n_rows}")
        if not self.n_dense <= self.width:
            raise ValueError(f"the width must be at least {self.n_dense}, not {self.width}")

    @property
    def n_dense(self) -> int:
        return 0 if self.dense is None else self.dense.shape[1]

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def longest_row(self) -> int:
        return self.n_dense + int(np.diff(self.indptr).max(initial=0))

    def take(self, pick: RowPick) -> "Matrix":
        """Some of the rows. A slice of consecutive ones is not copied."""
        dense = None if self.dense is None else np.ascontiguousarray(self.dense[pick])
        if isinstance(pick, slice) and pick.step is None:
            start, stop, _ = pick.indices(self.n_rows)
            indptr = self.indptr[start : max(start, stop) + 1]
            span = slice(indptr[0], indptr[-1])
            values = None if self.values is None else self.values[span]
            indptr = indptr - indptr[0] if indptr[0] else indptr
            return Matrix(indptr, self.indices[span], values, self.width, dense)
        starts = np.ascontiguousarray(self.indptr[:-1][pick])
        indptr = np.append(0, np.cumsum(self.indptr[1:][pick] - starts))

        def gather(items: NDArray[Any]) -> NDArray[Any]:
            taken = np.empty(indptr[-1], items.dtype)
            source, copy = items.view(np.uint8), taken.view(np.uint8)
            for block in row_blocks(indptr, 0, len(starts)):
                columns.copy_rows(source, starts, indptr, copy, items.itemsize, *block)
            return taken

        values = None if self.values is None else gather(self.values)
        return Matrix(indptr, gather(self.indices), values, self.width, dense)

    def to_scipy(self, dtype: Any = np.float64) -> Any:
        """The same rows as a `csr_matrix`, which may share memory with these. Ones get `dtype`."""
        import scipy.sparse

        values = np.ones(len(self.indices), dtype) if self.values is None else self.values
        shape = (self.n_rows, self.width)
        sparse = scipy.sparse.csr_matrix((values, self.indices, self.indptr), shape)
        if self.dense is None:
            return sparse
        dense = scipy.sparse.csr_matrix(self.dense, dtype=values.dtype)
        dense.resize(shape)
        return dense + sparse


def _require_array(name: str, array: Any, ndim: int, *dtypes: type) -> None:
    """Kernels read an array's memory as it lies, so any other type or layout would be misread."""
    if not (isinstance(array, np.ndarray) and array.ndim == ndim and array.dtype in dtypes):
        kinds = " or ".join(dtype.__name__ for dtype in dtypes)
        raise TypeError(f"{name} must be a {ndim}-dimensional array of {kinds}")
    if not (array.flags.c_contiguous and array.flags.aligned):
        raise ValueError(f"{name} must be contiguous and aligned")


def featureless(n_rows: int) -> Matrix:
    """A matrix for rows of which only the labels and weights matter."""
    return Matrix(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), None, 0)


def _check_indptr(indptr: Any, n_stored: int) -> NDArray[np.int64]:
    """Check the offsets of a compressed matrix that stores `n_stored` entries."""
    if np.ndim(indptr) != 1 or len(indptr) == 0 or np.asarray(indptr).dtype.kind not in "iu":
        raise ValueError("indptr must be a non-empty vector of integers")
    checked = plain(indptr, np.int64)
    if checked[0] != 0:
        raise ValueError(f"indptr must start at 0, not at {checked[0]}")
    falls = checked[1:] < checked[:-1]
    if falls.any():
        raise ValueError(f"indptr decreases after position {falls.argmax()}")
    if checked[-1] > n_stored:
        raise ValueError(f"indptr ends at {checked[-1]}, past the {n_stored} stored entries")
    return checked


def check_matrix(indptr: Any, indices: Any, values: Any, width: int, threads: int = 1) -> Matrix:
    """Check CSR arrays, which are never changed, and copied only where they must be converted.

    Repeated indices are summed and explicit zeros dropped, as in SciPy's arithmetic.
    """
    indices = np.asarray(indices)
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise ValueError("indices must be a vector of integers")
    if values is not None and np.shape(values) != indices.shape:
        raise ValueError(f"there are {len(indices)} indices but {np.size(values)} values")
    indptr = _check_indptr(indptr, len(indices))
    if not 0 <= width <= MAX_WIDTH or len(indptr) - 1 > MAX_ROWS:
        raise ValueError(f"a matrix can have at most {MAX_WIDTH:,} rows and as many columns")
    index_type = np.int32 if indices.dtype == np.int32 else np.int64
    indices = plain(indices[: indptr[-1]], index_type)
    narrow = indices if index_type is np.int32 else np.empty(len(indices), np.int32)
    if values is not None:
        values = _as_floats(np.asarray(values)[: indptr[-1]])

    def check(blocks: Blocks) -> tuple[bool, bool]:
        all_ones = clean = True
        for start, stop in blocks:
            span = slice(indptr[start], indptr[stop])
            low, high, rising = scan.scan_indices(indptr, indices, start, stop)
            if low < 0 or high >= width:
                at = span.start + np.argmax((indices[span] < 0) | (indices[span] >= width))
                raise ValueError(
                    f"row {row_of(indptr, at)} has column index {indices[at]}, "
                    f"which is out of range for {width} columns"
                )
            if narrow is not indices:
                narrow[span] = indices[span]
            clean = clean and (rising or not scan.may_repeat(indptr, narrow, start, stop))
            if values is not None:
                ones, no_zeros, finite = scan.scan_values(values[span])
                if not finite:
                    at = span.start + np.argmin(np.isfinite(values[span]))
                    kind = "NaN" if np.isnan(values[at]) else "infinity"
                    place = f"row {row_of(indptr, at)}, column {indices[at]}"
                    raise ValueError(f"X contains {kind} in {place}")
                all_ones, clean = all_ones and ones, clean and no_zeros
        return all_ones, clean

    all_ones, clean = np.all(on_shares(check, indptr, 1, threads), axis=0)
    matrix = Matrix(indptr, narrow, None if all_ones else values, int(width))
    if clean:
        return matrix
    copy = matrix.to_scipy().copy()
    copy.sum_duplicates()
    copy.eliminate_zeros()
    return check_matrix(copy.indptr, copy.indices, copy.data, width, threads)


def _as_floats(values: NDArray[Any]) -> NDArray[np.floating[Any]]:
    if values.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {values.dtype}")
    return plain(values, np.float32 if values.dtype == np.float32 else np.float64)


def row_of(indptr: Ints, position: int) -> int:
    return int(np.searchsorted(indptr, position, side="right")) - 1


def as_matrix(X: Any, threads: int = 1) -> Matrix:
    """Check a SciPy sparse matrix or array of any format, or a dense array."""
    import scipy.sparse

    if not scipy.sparse.issparse(X):
        X = np.asarray(X)
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}")
    n_rows, width = X.shape
    if isinstance(X, np.ndarray):
        values = _as_floats(X).ravel()
        indices = np.tile(np.arange(width, dtype=np.int32), n_rows)
        return check_matrix(np.arange(n_rows + 1) * width, indices, values, width, threads)
    if X.format != "csr":
        X = _to_csr(X)
    if len(X.indptr) != n_rows + 1:
        raise ValueError(f"indptr has {len(X.indptr)} entries, but X has {n_rows} rows")
    return check_matrix(X.indptr, X.indices, X.data, width, threads)


def _to_csr(X: Any) -> Any:
    """Convert to CSR. SciPy's converters trust the indices, so a copy is checked first."""
    X = X.copy()
    if X.format in ("csc", "bsr"):
        _check_indptr(X.indptr, len(X.indices))
        X.check_format(full_check=True)
    # Building a COO matrix checks its coordinates.
    return X.tocoo(copy=True).tocsr()
