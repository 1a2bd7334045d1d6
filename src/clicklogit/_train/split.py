"""Which rows are held out, and how the search cuts the others: the same on a cluster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._glm import Floats
from .._io import printable
from .._search import Splits
from .dataset import Dataset, Partition, RowSample, random_by_row
from .matrix import Mask, pick_rows
from .order import Meaning, RowOrder
from .row_time import count_moments, read_times

# With fewer, any choice would be chance.
MIN_ROWS = 50
_FOLDS = 5
# The rows of one moment stay in one of the search's folds, unless they are over this share.
_MAX_MOMENT_SHARE = 1 / 16

RowMask = Callable[[Partition], Mask]


@dataclass(frozen=True)
class Split:
    """`is_held_out` marks the rows that are measured, by the `rule`.

    Those also choose one C, unless the order may be a mere sort. Then `chooses_C` marks others.
    """

    rule: str
    is_held_out: RowMask
    chooses_C: RowMask | None = None

    @property
    def masks(self) -> dict[str, RowMask]:
        return {"held_out": self.is_held_out} | (
            {"chooses_C": self.chooses_C} if self.chooses_C else {}
        )


def choose_split(data: Dataset, order: RowOrder, seed: int) -> Split | None:
    """The first rule that leaves two classes on each side, or None if the rows are too few."""
    if data.n_rows < MIN_ROWS:
        return None
    for split in _list_splits(data, order, seed):
        masks = split.masks.values()
        totals = np.vstack([data.total(partial(_total_classes_by_side, mask)) for mask in masks])
        if (np.count_nonzero(totals, axis=1) >= 2).all():
            return split
    return None


def _list_splits(data: Dataset, order: RowOrder, seed: int) -> Iterator[Split]:
    reason = order.cause
    if not order.is_cut_at_random:
        yield _split_forward(data, order, seed)
        reason = "one side of a cut would have one class"
    for attempt in range(10):
        mask = partial(_draw_one_in_five, order, seed + attempt + 1)
        yield Split(f"a random fifth, since {reason}", mask)


def _total_classes_by_side(is_held_out: RowMask, part: Partition) -> Floats:
    mask = is_held_out(part)
    return np.array([part.targets.take(pick_rows(side)).class_totals for side in (mask, ~mask)])


def _draw_one_in_five(order: RowOrder, seed: int, part: Partition) -> Mask:
    if order.together:
        return order.draw(part, seed) < 1 / _FOLDS
    # One of each five consecutive rows, so that every part of a sorted file has its share.
    group, position = np.divmod(part.row_numbers, _FOLDS)
    return position == (_FOLDS * random_by_row(group, seed)).astype(np.int64)


def _split_forward(data: Dataset, order: RowOrder, seed: int) -> Split:
    if order.time is not None:
        rule = f"the latest fifth by {printable(order.time.name)}"
        is_late = _mark_latest(data, order, seed)
    else:
        rule = "the last fifth" + (f", in order of {order.cause}" if order.cause else "")
        first = data.n_rows - data.n_rows // _FOLDS

        def is_late(part: Partition) -> Mask:
            return part.row_numbers >= first

    if order.meaning is not Meaning.TIME_OR_SORT:
        return Split(rule, is_late)
    chooses_C = partial(_draw_one_in_five, order, seed + 1)
    return Split(f"{rule}, which may be time or a mere sort", is_late, chooses_C)


def _mark_latest(data: Dataset, order: RowOrder, seed: int) -> RowMask:
    """Rows of one moment, such as a day's, stay together unless that is far from a fifth."""
    time = order.time
    assert time is not None
    moments, counts = count_moments(data, time)
    # The share of the rows at each moment or later.
    shares = counts[::-1].cumsum()[::-1] / data.n_rows
    cut, tied_share = int(np.abs(shares - 1 / _FOLDS).argmin()), 1.0
    if not 0.1 <= shares[cut] <= 0.5:
        cut = max(int(np.count_nonzero(shares >= 1 / _FOLDS)) - 1, 0)
        later = shares[cut + 1 : cut + 2].sum()
        tied_share = (1 / _FOLDS - later) / (shares[cut] - later)
    first = moments[cut]

    def is_late(part: Partition) -> Mask:
        times = read_times(time, part)
        if tied_share >= 1:
            return times >= first
        return (times > first) | ((times == first) & (order.draw(part, seed + 1) < tied_share))

    return is_late


def sort_sample(rows: RowSample, order: RowOrder, seed: int) -> RowSample:
    if order.time is None:
        return rows
    return rows.take(np.lexsort((order.draw(rows, seed + 102), read_times(order.time, rows))))


def cut_folds(rows: RowSample, order: RowOrder, fading: Floats | None, seed: int) -> Splits:
    """The search's folds of a sorted sample. Where rows fade, the later spans are shorter."""
    draws = order.draw(rows, seed + 102)
    if order.is_cut_at_random:
        return Splits.at_random(draws)
    ends = np.append(0, np.cumsum(np.ones(len(draws)) if fading is None else fading))
    ends /= ends[-1]
    positions = ends[:-1].clip(0, 1 - 1e-9)
    if order.time is not None:
        times = read_times(order.time, rows)
        first, last = times.searchsorted(times), times.searchsorted(times, "right")
        is_whole = ends[last] - ends[first] <= _MAX_MOMENT_SHARE
        positions = np.where(is_whole, positions[first], positions)
    if order.meaning is Meaning.TIME:
        return Splits.in_spans(positions)
    if order.meaning is Meaning.SHUFFLED:
        # Neighbours stay together, in case they are related in a way that no column shows.
        return Splits.at_random(positions)
    return Splits.both_ways(positions, draws)
