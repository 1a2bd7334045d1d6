"""Cutting rows into shares for threads, and into blocks that a kernel ends in about 50 ms."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TypeVar

import numpy as np

from .arrays import Ints
from .threads import run_all, stop_if_cancelled

Result = TypeVar("Result")
Blocks = Iterator[tuple[int, int]]

# Work is counted in non-zeros times scores, with a row's own arithmetic worth `_ROW_WORK`.
BLOCK_WORK = 4_000_000
_ROW_WORK = 8
# Below this, starting a thread costs more than it saves.
_LEAST_THREAD_WORK = 500_000


def work_of(indptr: Ints, n_scores: int = 1) -> int:
    """The work of one pass over the rows."""
    return (int(indptr[-1] - indptr[0]) + _ROW_WORK * (len(indptr) - 1)) * n_scores


def even_blocks(size: int, work: int) -> Blocks:
    """Cut `range(size)` into blocks, taking its `work` to be evenly spread."""
    step = max(size * BLOCK_WORK // max(work, 1), 1)
    for start in range(0, size, step):
        stop_if_cancelled()
        yield start, min(start + step, size)


def _cuts(indptr: Ints, start: int, stop: int, pieces: int) -> list[int]:
    """Row numbers that split the rows' non-zeros evenly."""
    if pieces <= 1:
        return [start, stop]
    marks = np.linspace(indptr[start], indptr[stop], pieces + 1)[1:-1].astype(indptr.dtype)
    return [start, *(start + np.searchsorted(indptr[start:stop], marks)).tolist(), stop]


def row_blocks(indptr: Ints, start: int, stop: int, n_scores: int = 1) -> Blocks:
    """Cut consecutive rows into blocks."""
    pieces = -(-work_of(indptr[start : stop + 1], n_scores) // BLOCK_WORK)
    for block in pairwise(_cuts(indptr, start, stop, pieces)):
        stop_if_cancelled()
        yield block


def share_cuts(indptr: Ints, n_scores: int, threads: int) -> list[int]:
    """Row numbers that give a fixed share to each of the threads that these rows can keep busy."""
    threads = min(threads, work_of(indptr, n_scores) // _LEAST_THREAD_WORK)
    return _cuts(indptr, 0, len(indptr) - 1, threads)


def on_shares(
    function: Callable[[Blocks], Result], indptr: Ints, n_scores: int, threads: int
) -> list[Result]:
    """Call `function` on the blocks of each thread's share of the rows."""
    shares = pairwise(share_cuts(indptr, n_scores, threads))
    return run_all(lambda share: function(row_blocks(indptr, *share, n_scores)), shares, threads)
