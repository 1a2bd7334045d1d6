"""Which rows each lane of SAGA visits in an epoch, how often, and in what order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._glm import Rows
from .._kernels.pages import share_paged_out
from .._kernels.shuffle import list_extras, write_windows
from .order import Order, mixed

Strains = NDArray[np.float32]
Plan = Iterator[tuple[Order, tuple[float, float]]]

# SAGA's rows go in runs, and are shuffled within a window of runs. A cache line or a page is then
# fetched once for several rows. With runs of 32, a log sorted by user took 7 epochs in place of 5.
_RUN, _WINDOW_RUNS = 8, 512


class Grain(NamedTuple):
    """Runs are dealt to the lanes a `span` at a time, and shuffled within a `stretch` of spans."""

    span: int
    stretch: int


# Two threads never write to one cache line, and Ctrl-C is heard between two stretches.
_IN_MEMORY = Grain(4, 1 << 19)
# Rows are read once an epoch, in long pieces. A sorted log can take several times the epochs.
_FROM_DISK = Grain(512, 256)


def grain_for(rows: Rows) -> Grain:
    many = rows.n_rows > _FROM_DISK.stretch * _FROM_DISK.span * _RUN
    return _FROM_DISK if many and share_paged_out(rows.matrix.indices) > 0.02 else _IN_MEMORY


def planned(
    strains: Strains,
    unit: float,
    units: float,
    grain: Grain,
    seed: int,
    lane: int = 0,
    n_lanes: int = 1,
) -> Plan:
    """A lane's share of the rows, shuffled: each once for each `unit` of its strain, or once.

    That splits a heavy row into ordinary ones. The strains add up to at most so many `units`.
    With each stretch comes its start and its end, as shares of the epoch.
    """
    n_rows, room = len(strains), np.empty(int(1.001 * units) + 9, np.int32)
    spans = np.arange(0, n_rows, grain.span * _RUN, dtype=np.int32)
    if n_lanes > 1 or len(spans) > grain.stretch:
        spans = np.array_split(mixed(spans, seed), n_lanes)[lane]
    count = -(-len(spans) // grain.stretch)
    for k in range(count):
        start, stop = len(spans) * k // count, len(spans) * (k + 1) // count
        firsts = np.add.outer(np.arange(0, grain.span * _RUN, _RUN), spans[start:stop])
        own_seed = seed ^ (int(spans[start]) + 1) << 2
        runs = mixed(firsts[firsts < n_rows].astype(np.int32), own_seed)
        extras = mixed(room[: list_extras(strains, runs, _RUN, unit, room)], own_seed ^ 1)
        order = np.empty(_RUN * len(runs) + len(extras), np.int32)
        size = write_windows(runs, _RUN, n_rows, extras, _WINDOW_RUNS, own_seed ^ 2, order)
        yield order[:size], (start / len(spans), stop / len(spans))
