"""The order in which an epoch visits the rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._glm import Blocks, Rows, even_blocks, work_of
from .._kernels.shuffle import shuffle

Order = NDArray[np.int32]


def shuffled(n_rows: int, seed: int) -> Order:
    """Each row once, in an order that only `seed` decides."""
    return mixed(np.arange(n_rows, dtype=np.int32), seed)


def mixed(order: Order, seed: int) -> Order:
    """Shuffle in place."""
    for block in even_blocks(len(order), len(order)):
        shuffle(order, seed, *block)
    return order


def epoch_seed(seed: int, epoch: int) -> int:
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1, np.uint64)[0])


def order_blocks(rows: Rows, order: Order) -> Blocks:
    """Cut a shuffled order into blocks for a kernel."""
    work = work_of(rows.matrix.indptr, rows.n_scores) * len(order) // max(rows.n_rows, 1)
    return even_blocks(len(order), work)


def shuffled_blocks(rows: Rows, order: Order) -> Iterator[Order]:
    return (order[start:stop] for start, stop in order_blocks(rows, order))
