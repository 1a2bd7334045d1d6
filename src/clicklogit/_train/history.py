"""What each training row would have got from a history of some staleness, and the final history.

A model is served with whatever history it has, which may be minutes or a day old. So each request
draws a *lag*, and sees only the rows up to a *cutoff* that long before it. The lag is an input too.

The constants follow a recipe that was measured on a fortnight of news clicks, with an hour as the
unit of time. `benchmarks/sections/history.py` measures it on a synthetic feed.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features import (
    HOUR,
    MAX_LAG,
    Column,
    History,
    Observations,
    Recipe,
    RowKeys,
    Transform,
    combine_keys,
    drop_empty,
)
from .._glm import Floats, Ints, KeyDictionary, Keys
from .._kernels import derived as kernel
from .._kernels.derived import Measure
from .._model import Observer, add_observations
from .dataset import Dataset, Partition, random_by_row

Singles = NDArray[np.float32]
# A number for each row's id or pair of ids, or -1 where it is missing.
IdCodes = NDArray[np.int32]

# The unit is an hour for a log of 5 to 20 days. It moves in steps of 4, so that the daily refits
# of a growing log seldom change it.
_SPAN_IN_UNITS, _UNIT_STEP = 240, 4
# Lags are log-uniform, in units. One in 16 is over the limit, and teaches the model to do without.
MIN_LAG, _MAX_DRAWN_LAG = 0.1, 1.5 * MAX_LAG
# The rows within so short a time draw one lag, since a request's rows may not quite share a time.
_REQUEST_LENGTH = 1 / 64
# With few draws of many rows each, as where times are dates, a lag would stand for certain days.
_MIN_DRAWS, _MAX_REQUEST_ROWS = 2000, 50

_LAG_EDGES = 2.0 ** np.arange(-1, 6)
_AGE_EDGES = np.append(0, 2.0 ** np.arange(-2, 9, 0.5))  # a new id has -1
_RECENT_EDGES = np.exp2(np.arange(-3.0, 32))
_PAIR_EDGES = np.arange(1.0, 5)
_SEEN_EDGES = np.append(_PAIR_EDGES, 2.0 ** np.arange(3, 40))


def _read_cells(data: Dataset, column: Column, kind: str) -> Keys:
    """One of the plain transforms of a column, for each of its distinct cells."""
    transform = Transform(column.name, kind)
    return data.vocabularies[column.name].read(column, [transform])[transform]


def read_times(data: Dataset, column: Column) -> Floats:
    return _read_cells(data, column, "time").view(np.float64)[data.gather_codes(column.name).codes]


class Timeline:
    """The dataset's `rows` that have a time, in order of it, and the cutoff of each.

    Arrays of rows are in this order, unless they say otherwise.
    """

    def __init__(self, data: Dataset, time: Column, requests: Sequence[Column], seed: int) -> None:
        """Where times are too coarse to tell requests apart, the columns `requests` do."""
        self.time, self._data = time, data
        times = read_times(data, time)
        self.rows = times.argsort(kind="stable")[: np.count_nonzero(~np.isnan(times))]
        self.times = times[self.rows]
        self.unit = _choose_unit(self.times)
        self.cutoffs = self._draw_cutoffs(requests, seed)
        self.by_cutoff = self.cutoffs.argsort()

    def _draw_cutoffs(self, requests: Sequence[Column], seed: int) -> Floats:
        """As when a model is served, the cutoff is the time of the last row that it has seen."""
        draws = np.floor(self.times / (_REQUEST_LENGTH * self.unit)).astype(np.int64)
        if np.count_nonzero(np.diff(draws)) < min(_MIN_DRAWS, len(draws) / _MAX_REQUEST_ROWS):
            for column in requests:
                keys = _read_cells(self._data, column, "id")
                draws += keys[self._gather_codes(column)].view(np.int64)
        lags = self.unit * MIN_LAG * (_MAX_DRAWN_LAG / MIN_LAG) ** random_by_row(draws, seed + 200)
        n_seen = self.times.searchsorted(self.times - lags, "right")
        return np.append(-np.inf, self.times)[n_seen]

    def _gather_codes(self, column: Column) -> NDArray[Any]:
        return self._data.gather_codes(column.name).codes[self.rows]

    def number_ids(self, column: Column) -> IdCodes:
        return _number_keys(_read_cells(self._data, column, "id"))[self._gather_codes(column)]

    def replay(self, codes: IdCodes, columns: Sequence[Column], by_cutoff: Ints) -> Singles:
        """For each derived column of one id or pair, its values in some rows of `by_cutoff`."""
        values = np.full((len(columns), len(by_cutoff)), np.nan, np.float32)
        entries = np.zeros((count_ids(codes) + 1, 4))
        measures = np.array([Measure[column.measure.upper()] for column in columns], np.int32)
        kernel.replay_rows(
            entries, codes, self.times, self.cutoffs, by_cutoff, self.unit, measures, values
        )
        return values

    def compute(self, columns: Sequence[Column], ids: Sequence[Column]) -> Singles:
        """Derived columns whose inputs are the time and these ids, in the dataset's order."""
        by_id = [self.number_ids(member) for member in ids] or [np.zeros(len(self.rows), np.int32)]
        codes = reduce(pair_ids, by_id)
        values = np.full((len(columns), self._data.n_rows), np.nan, np.float32)
        values[:, self.rows[self.by_cutoff]] = self.replay(codes, columns, self.by_cutoff)
        return values

    def list_edges(self, column: Column) -> Floats:
        """All the bucket edges that a derived column may need."""
        if column.measure == "recent":
            return _RECENT_EDGES
        if column.measure == "seen":
            return _PAIR_EDGES if len(column.inputs) == 3 else _SEEN_EDGES
        in_units = _AGE_EDGES if column.measure == "age" else _LAG_EDGES
        return np.array([float(f"{hours:.3g}") for hours in in_units * self.unit / HOUR])

    def find_buckets(self, column: Column, values: Singles) -> Ints:
        """How many edges each value reaches. NaN sorts after infinity, and gets the last bucket."""
        edges = np.append(self.list_edges(column), np.inf).astype(np.float32)
        return edges.searchsorted(values, "right")

    def cut(self, column: Column, values: Singles) -> tuple[Transform, Floats]:
        """The column's buckets, none of them empty, and a number that stands for each value's."""
        edges, buckets = self.list_edges(column), self.find_buckets(column, values)
        lows = np.array([-1, *edges, np.nan], np.float32).astype(np.float64)
        occupied = lows[:-1][np.bincount(buckets, minlength=len(lows))[:-1] > 0]
        kept = drop_empty(edges, occupied)
        if column.measure == "age":  # even the youngest id is not a new one
            kept = (0.0, *drop_empty(edges, occupied[occupied >= 0]))
        return Transform(column.name, "value", kept or (float(edges[0]),)), lows[buckets]


def _number_keys(keys: Keys) -> IdCodes:
    codes, _ = KeyDictionary().add(keys)
    codes[keys == 0] = -1
    return codes


def pair_ids(first: IdCodes, second: IdCodes) -> IdCodes:
    members = [RowKeys((codes + 1).astype(np.uint64)) for codes in (first, second)]
    return _number_keys(combine_keys(members, len(first)).keys)


def count_ids(codes: IdCodes) -> int:
    return int(codes.max(initial=-1)) + 1


def _choose_unit(times: Floats) -> float:
    """From the span of rising times, which a few stray dates do not change."""
    margin = len(times) // 100
    span = times[-1 - margin] - times[margin] if len(times) else 0
    if span <= 0:
        return HOUR
    return HOUR * float(_UNIT_STEP) ** round(math.log(span / HOUR / _SPAN_IN_UNITS, _UNIT_STEP))


def build_history(data: Dataset, recipe: Recipe) -> History | None:
    """The history of all the rows, for the ids that the recipe's terms read."""
    if recipe.history is None or not any(column.reads_history for column in recipe.derived):
        return None
    parts = data.partitions.gather(partial(_observe_partition, Observer(recipe)))
    return add_observations(recipe.history, Observations.concatenate(parts))


def _observe_partition(observer: Observer, part: Partition) -> Observations:
    keys: dict[Transform, Keys] = {}
    for column in observer.recipe.used:
        transforms = observer.recipe.by_column[column.name]
        by_cell = part.vocabularies[column.name].read(column, transforms)
        keys |= {t: by_cell[t][part.codes[column.name].codes] for t in transforms}
    return observer.collect(keys)
