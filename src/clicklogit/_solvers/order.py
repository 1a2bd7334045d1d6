"""The order in which an epoch takes the rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._glm import Blocks, Rows, even_blocks, work_of
from .._kernels import shuffle as kernel
from .._kernels.pages import share_paged_out

Order = NDArray[np.int32]
# For each row, its loss's curvature times the sum of its features' steps.
Smoothness = NDArray[np.float32]
# A worker's epoch of SAGA: each buffer's order, with its start and end as shares of the epoch.
Schedule = Iterator[tuple[Order, tuple[float, float]]]

# SAGA's rows go in runs, and are shuffled within a window of runs. A cache line or a page is then
# fetched once for several rows. With runs of 32, a log sorted by user took 7 epochs in place of 5.
_RUN = 8
_WINDOW_RUNS = 512


def shuffle(order: Order, seed: int) -> Order:
    """Shuffle in place, in a way that only `seed` decides."""
    for block in even_blocks(len(order), len(order)):
        kernel.shuffle(order, seed, *block)
    return order


def permutation(n_rows: int, seed: int) -> Order:
    return shuffle(np.arange(n_rows, dtype=np.int32), seed)


def epoch_seed(seed: int, epoch: int) -> int:
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1, np.uint64)[0])


def order_blocks(rows: Rows, order: Order) -> Blocks:
    """Cut a shuffled order into blocks for a kernel."""
    work = work_of(rows.matrix.indptr, rows.n_scores) * len(order) // max(rows.n_rows, 1)
    return even_blocks(len(order), work)


class ShuffleSizes(NamedTuple):
    """Runs go to the workers a `span` at a time, and are shuffled within a `buffer` of spans."""

    span: int
    buffer: int


# Two threads never write to one cache line, and Ctrl-C is heard between two buffers.
_IN_MEMORY = ShuffleSizes(4, 1 << 19)
# Rows are read once an epoch, in long pieces. That took 15 epochs in place of 5 on a generated log
# sorted by user, so it is kept for rows that really are paged out, and not all that are mapped.
_FROM_DISK = ShuffleSizes(512, 256)


def shuffle_sizes(rows: Rows) -> ShuffleSizes:
    many = rows.n_rows > _FROM_DISK.buffer * _FROM_DISK.span * _RUN
    return _FROM_DISK if many and share_paged_out(rows.matrix.indices) > 0.02 else _IN_MEMORY


def schedule_updates(
    smoothness: Smoothness,
    unit: float,
    n_units: float,
    sizes: ShuffleSizes,
    seed: int,
    worker: int = 0,
    n_workers: int = 1,
) -> Schedule:
    """A worker's share of the rows, shuffled: each once for each `unit` of its smoothness, or once.

    This importance sampling splits a heavy row into ordinary ones. The smoothness adds up to at
    most `n_units`.
    """
    n_rows = len(smoothness)
    scratch = np.empty(int(1.001 * n_units) + 9, np.int32)
    spans = np.arange(0, n_rows, sizes.span * _RUN, dtype=np.int32)
    if n_workers > 1 or len(spans) > sizes.buffer:
        spans = np.array_split(shuffle(spans, seed), n_workers)[worker]
    n_buffers = -(-len(spans) // sizes.buffer)
    for k in range(n_buffers):
        start, stop = len(spans) * k // n_buffers, len(spans) * (k + 1) // n_buffers
        firsts = np.add.outer(np.arange(0, sizes.span * _RUN, _RUN), spans[start:stop])
        buffer_seed = seed ^ (int(spans[start]) + 1) << 2
        runs = shuffle(firsts[firsts < n_rows].astype(np.int32), buffer_seed)
        n_extras = kernel.list_extras(smoothness, runs, _RUN, unit, scratch)
        extras = shuffle(scratch[:n_extras], buffer_seed ^ 1)
        order = np.empty(_RUN * len(runs) + n_extras, np.int32)
        size = kernel.write_windows(
            runs, _RUN, n_rows, extras, _WINDOW_RUNS, buffer_seed ^ 2, order
        )
        yield order[:size], (start / len(spans), stop / len(spans))
