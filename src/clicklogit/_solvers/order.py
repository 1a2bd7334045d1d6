"""The order in which an epoch visits the rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Ints
from .._core.blocks import even_blocks, work_of
from .._core.rows import Rows
from .._kernels.shuffle import shuffle

Order = NDArray[np.int32]


def shuffled(n_rows: int, seed: int, visits: Ints | None = None) -> Order:
    """Each row once, or as often as `visits` says, in an order that only `seed` decides."""
    order = np.arange(n_rows, dtype=np.int32)
    if visits is not None:
        order = np.repeat(order, visits)
    for block in even_blocks(len(order), len(order)):
        shuffle(order, seed, *block)
    return order


def epoch_seed(seed: int, epoch: int) -> int:
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1, np.uint64)[0])


def shuffled_blocks(rows: Rows, order: Order) -> Iterator[Order]:
    """Cut a shuffled order into blocks for a kernel."""
    work = work_of(rows.matrix.indptr, rows.n_scores) * len(order) // max(rows.n_rows, 1)
    return (order[start:stop] for start, stop in even_blocks(len(order), work))
