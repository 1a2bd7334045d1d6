"""The order in which an epoch visits the rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Ints
from .._core.blocks import even_blocks, work_of
from .._core.rows import Rows
from .._kernels.shuffle import shuffle

Order = NDArray[np.int32]

# Rows are dealt in runs so that threads do not write to neighbouring cache lines.
_RUN = 32


def shuffled(n_rows: int, seed: int, visits: Ints | None = None) -> Order:
    """Each row once, or as often as `visits` says, in an order that only `seed` decides."""
    return _mixed(np.arange(n_rows, dtype=np.int32), seed, visits)


def dealt(n_rows: int, seed: int, visits: Ints | None, lane: int, n_lanes: int) -> Order:
    """As `shuffled`, but only one lane's share of the rows."""
    if n_lanes == 1:
        return shuffled(n_rows, seed, visits)
    runs = np.array_split(shuffled(-(-n_rows // _RUN), seed), n_lanes)[lane]
    rows: Order = np.add.outer(runs * _RUN, np.arange(_RUN, dtype=np.int32)).ravel()
    return _mixed(rows[rows < n_rows] if n_rows % _RUN else rows, seed ^ (lane + 1), visits)


def _mixed(rows: Order, seed: int, visits: Ints | None) -> Order:
    order = rows if visits is None else np.repeat(rows, visits[rows])
    for block in even_blocks(len(order), len(order)):
        shuffle(order, seed, *block)
    return order


def epoch_seed(seed: int, epoch: int) -> int:
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1, np.uint64)[0])


def shuffled_blocks(rows: Rows, order: Order) -> Iterator[Order]:
    """Cut a shuffled order into blocks for a kernel."""
    work = work_of(rows.matrix.indptr, rows.n_scores) * len(order) // max(rows.n_rows, 1)
    return (order[start:stop] for start, stop in even_blocks(len(order), work))
