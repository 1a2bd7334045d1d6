"""Rows as small integers, one list of them for each term, and the matrix of ones that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import codes as kernel
from .arrays import Ints, KernelArrays, RowPick, aligned, plain
from .matrix import Matrix
from .numbering import KeyDictionary
from .parallel import Blocks, even_blocks, on_shares

Indptr = NDArray[np.int64] | None

MAX_ROW_FEATURES = 100_000


@dataclass(frozen=True)
class Codes(KernelArrays):
    """A code from 0 to `size - 1` for each row or, with `indptr`, any number of them.

    `codes` is contiguous, and int32, uint16 or uint8.
    """

    codes: NDArray[Any]
    size: int
    indptr: Indptr = None

    @property
    def n_rows(self) -> int:
        return len(self.codes) if self.indptr is None else len(self.indptr) - 1

    def ends(self) -> NDArray[np.int64]:
        """The `indptr`, also where each row has one code."""
        return np.arange(len(self.codes) + 1) if self.indptr is None else self.indptr

    def take(self, pick: RowPick) -> "Codes":
        if self.indptr is None:
            return Codes(np.ascontiguousarray(self.codes[pick]), self.size)
        starts = self.indptr[:-1][pick]
        indptr, rows, within = _expanded(self.indptr[1:][pick] - starts)
        return Codes(self.codes[starts[rows] + within], self.size, indptr)

    def crossed(self, other: "Codes") -> "Codes":
        """A code for each pair of a row's codes, numbered as the pairs are met."""
        left, right, indptr = pair_entries(self.indptr, other.indptr, self.n_rows)
        keys = self.codes[left].astype(np.int64)
        keys *= other.size
        keys += other.codes[right]
        numbering = KeyDictionary()
        return Codes(numbering.add(keys.view(np.uint64))[0], numbering.size, indptr)


def _expanded(lengths: Ints) -> tuple[NDArray[np.int64], Ints, Ints]:
    """For rows of these lengths: their `indptr`, and each entry's row and place in it."""
    indptr = np.append(0, np.cumsum(lengths, dtype=np.int64))
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return indptr, rows, np.arange(len(rows)) - indptr[rows]


def pair_entries(first: Indptr, second: Indptr, n_rows: int) -> tuple[RowPick, RowPick, Indptr]:
    """Pick from two lists of each row's entries, so that each pair within a row comes once."""
    if first is None and second is None:
        return slice(None), slice(None), None
    left, right = (np.arange(n_rows + 1) if ends is None else ends for ends in (first, second))
    sizes = np.diff(right)
    lengths = np.diff(left) * sizes
    check_row_features(int(lengths.max(initial=0)))
    indptr, rows, within = _expanded(lengths)
    outer, inner = np.divmod(within, sizes[rows])
    return left[rows] + outer, right[rows] + inner, indptr


def check_row_features(count: int) -> None:
    if count > MAX_ROW_FEATURES:
        raise ValueError(
            f"a row's lists or words make {count:,} features, and the limit is {MAX_ROW_FEATURES:,}"
        )


def drop_repeats(codes: Codes) -> Codes:
    """The same rows, none of which has a code twice."""
    if codes.indptr is None:
        return codes
    matrix = assemble_csr([codes], [0], codes.n_rows, codes.size, repeats=True)
    return Codes(matrix.indices, codes.size, matrix.indptr)


def concat_codes(parts: Sequence[Codes], numbers: Sequence[Any], size: int) -> Codes:
    """The parts' rows end to end. Each part's `numbers`, unless None, replace its codes."""
    pair_entries = zip(parts, numbers, strict=True)
    codes = np.concatenate(
        [part.codes if own is None else own[part.codes] for part, own in pair_entries]
    )
    if all(part.indptr is None for part in parts):
        return Codes(codes, size)
    lengths = np.concatenate([np.diff(part.ends()) for part in parts])
    return Codes(codes, size, np.append(0, lengths.cumsum()))


def stamps_for(longest_row: int) -> NDArray[np.uint16]:
    """Room for a kernel to notice a row's repeated columns, with few false alarms."""
    return np.zeros(1 << (128 * longest_row | 63).bit_length(), np.uint16)


def one_hot(terms: Sequence[Codes], dense: NDArray[np.float32] | None = None) -> Matrix:
    """The `dense` columns first, then `size` columns for each term. No row repeats a code."""
    firsts = np.cumsum([0 if dense is None else dense.shape[1], *(term.size for term in terms)])
    n_rows = terms[0].n_rows if dense is None else len(dense)
    return assemble_csr(terms, firsts[:-1].tolist(), n_rows, int(firsts[-1]), dense)


def assemble_csr(
    terms: Sequence[Codes],
    columns: Sequence[int | NDArray[np.int32]],
    n_rows: int,
    width: int,
    dense: NDArray[np.float32] | None = None,
    *,
    repeats: bool = False,
    threads: int = 1,
) -> Matrix:
    """All the rows of a `CsrAssembler`, beside any `dense` columns."""
    matrix = CsrAssembler(terms, columns, n_rows, width, repeats).rows(0, n_rows, threads)
    beside = None if dense is None or not dense.shape[1] else plain(dense, np.float32)
    return replace(matrix, dense=beside)


class CsrAssembler:
    """Rows of ones. For each term, `columns` has that of each code (-1 for none) or of code 0.

    With `repeats`, a row may get a column twice, which counts once, and a code may be -1.
    """

    def __init__(
        self,
        terms: Sequence[Codes],
        columns: Sequence[int | NDArray[np.int32]],
        n_rows: int,
        width: int,
        repeats: bool,
    ) -> None:
        # The layout has their addresses, so both must live as long.
        self._terms, self._columns, self._width, self._repeats = terms, columns, width, repeats
        self._layout = np.zeros((len(terms), 5), np.int64)
        self._longest, self._full = 0, not repeats
        for row, term, own in zip(self._layout, terms, columns, strict=True):
            if isinstance(own, np.ndarray) and _counts_up(own):
                own = int(own[0])
            self._full = self._full and term.indptr is None and int(np.min(own, initial=0)) >= 0
            if term.n_rows != n_rows or term.codes.dtype not in (np.int32, np.uint16, np.uint8):
                raise ValueError("the terms must have small integers for the same rows")
            row[:2] = term.codes.ctypes.data, term.codes.itemsize
            row[2] = 0 if term.indptr is None else term.indptr.ctypes.data
            row[3:] = (own.ctypes.data, 0) if isinstance(own, np.ndarray) else (0, own)
            self._longest += 1 if term.indptr is None else int(np.diff(term.indptr).max(initial=0))
        check_row_features(self._longest - len(terms))

    def rows(self, start: int, stop: int, threads: int = 1) -> Matrix:
        layout, n_rows = self._layout.copy(), stop - start
        ragged = layout[:, 2] != 0
        layout[:, 0] += start * layout[:, 1] * ~ragged
        layout[:, 2] += start * 8 * ragged
        each = (term.indptr for term in self._terms)
        size = sum(n_rows if ends is None else int(ends[stop] - ends[start]) for ends in each)
        indices, indptr = aligned(size, np.int32), np.arange(n_rows + 1)
        indptr *= len(layout)

        def write_full(blocks: Blocks) -> None:
            for block in blocks:
                kernel.write_full_rows(layout, indices, *block)

        if self._full:
            on_shares(write_full, indptr, 1, threads)
        else:
            stamps = stamps_for(self._longest) if self._repeats else np.empty(0, np.uint16)
            for block in even_blocks(n_rows, len(indices)):
                kernel.write_rows(layout, indptr, indices, stamps, *block)
        return Matrix(indptr, indices[: indptr[-1]], None, self._width)


def _counts_up(columns: NDArray[np.int32]) -> bool:
    return bool(len(columns) and columns[0] >= 0 and (np.diff(columns) == 1).all())
