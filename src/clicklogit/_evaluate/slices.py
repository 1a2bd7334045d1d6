"""Metrics for each value of a column, or for each day of a time."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._features import (
    MISSING,
    Column,
    FitMode,
    Recipe,
    Transform,
    bad_cell,
    build_vocabulary,
    cell_error,
    column_encoder,
    flatten_lists,
    infer_column,
    item_column,
    locate_errors,
    parse_cells,
    parse_times,
    show_cell,
)
from .._glm import Codes, Floats, Indptr, Ints, KeyDictionary, Keys, Metrics, Targets, drop_repeats
from .._io import Batch, CellError, find_columns
from .._kernels.cells import Kind

MAX_SLICES = 10_000
_BUFFER_CELLS = 1 << 21  # probabilities, so that each slice is measured on many rows at a time
_MICROSECONDS_A_DAY = 86_400 * 10**6
_NO_DAY = np.iinfo(np.int64).max
_MAX_DAYS_OF_NUMBERS = 366  # numbers that would span longer as times are more likely ids


@dataclass(frozen=True)
class ScoredRows:
    """Rows and their probabilities.

    Summed over each row's impressions, `squared_weights` tell how much evidence it is, and
    `loss_differences` are this model's weighted loss minus another's.
    """

    targets: Targets
    probabilities: Floats
    squared_weights: Floats | None = None
    loss_differences: Floats | None = None

    @classmethod
    def concatenate(cls, parts: list["ScoredRows"]) -> "ScoredRows":
        """Either every part has an array, or none has. Only weights may be left out where 1."""

        def join(arrays: list[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays)

        targets = [part.targets for part in parts]
        weights = None
        if any(part.weights is not None for part in targets):
            weights = join([np.ones(t.n_rows) if t.weights is None else t.weights for t in targets])
        return cls(
            Targets(join([part.targets for part in targets]), weights, None, targets[0].n_classes),
            join([part.probabilities for part in parts]),
            join([part.squared_weights for part in parts]),
            join([part.loss_differences for part in parts]),
        )

    def take(self, rows: Ints) -> "ScoredRows":
        return ScoredRows(
            self.targets.take(rows),
            self.probabilities[rows],
            None if self.squared_weights is None else self.squared_weights[rows],
            None if self.loss_differences is None else self.loss_differences[rows],
        )


@dataclass(frozen=True)
class Slice:
    """Sums over the rows of one value, as `ScoredRows` has them by row."""

    metrics: Metrics
    squared_weights: float
    loss_difference: float | None

    @classmethod
    def of(cls, rows: ScoredRows) -> "Slice":
        squares, differences = rows.squared_weights, rows.loss_differences
        return cls(
            Metrics.of(rows.targets, rows.probabilities),
            rows.targets.class_totals.sum() if squares is None else squares.sum(),
            None if differences is None else float(differences.sum()),
        )

    def __add__(self, other: "Slice") -> "Slice":
        difference = None
        if self.loss_difference is not None and other.loss_difference is not None:
            difference = self.loss_difference + other.loss_difference
        squares = self.squared_weights + other.squared_weights
        return Slice(self.metrics + other.metrics, squares, difference)

    @property
    def effective_size(self) -> float:
        """How many impressions of equal weight would be as much evidence (Kish's formula)."""
        return self.metrics.total_weight**2 / self.squared_weights

    @property
    def mean_loss_difference(self) -> float | None:
        if self.loss_difference is None:
            return None
        return self.loss_difference / self.metrics.total_weight

    def result(self) -> dict[str, Any]:
        result = self.metrics.result()
        if self.loss_difference is not None:
            result["log_loss_difference"] = self.mean_loss_difference
        return result


def infer_slicing(name: str, recipe: Recipe | None, sample: list[Batch]) -> tuple[Column, float]:
    """The column as a time, a list or a category, and the days that a time spans in the sample."""
    cells = [batch.column(name) for batch in sample]
    column = _find_trained_column(name, recipe)
    if column is not None and column.is_list:
        return column, 0
    try:
        vocabulary = build_vocabulary(name, None, cells)
    except CellError:  # the pass itself reports it, with its location
        return Column(name, "category"), 0
    if vocabulary.role == "list":
        return Column(name, "list"), 0
    if column is None or column.role != "time":
        try:
            untyped = replace(vocabulary, role="")
            column, _ = infer_column(untyped, None, FitMode.BATCH, needed=True)
        except CellError:  # what would make a poor feature still makes slices
            column = Column(name, "category")

    if column.role in ("time", "open"):
        time = replace(column, role="time")
        days = parse_times(time, vocabulary) / _MICROSECONDS_A_DAY
        days = days[~np.isnan(days)]
        span = float(np.ptp(days)) if len(days) else 0.0
        is_time_of_day = len(days) > 0 and not (days // 1).any()
        may_be_ids = column.role == "open" and span > _MAX_DAYS_OF_NUMBERS
        if not is_time_of_day and not may_be_ids:
            return time, span
    category = Column(
        name,
        "category",
        decimals_are_text=column.decimals_are_text,
        letter_booleans=column.letter_booleans,
        na_is_text=column.na_is_text,
    )
    return category, 0


def _find_trained_column(name: str, recipe: Recipe | None) -> Column | None:
    """The column as training read it, under this name, which may differ in case or spacing."""
    if recipe is not None:
        with suppress(ValueError):
            (position,) = find_columns([name], [column.name for column in recipe.columns])
            return replace(recipe.columns[position], name=name)
    return None


class Slicer:
    """Slices batches by one column. A row of a list column is in the slice of each of its items.

    An `optional` slicer gives up at a bad cell, or past `MAX_SLICES` values, and has no slices.
    """

    def __init__(self, column: Column, optional: bool = False) -> None:
        self.column = column
        self.by_day = column.role == "time"
        self._optional = optional
        self._has_failed = False
        self._encoder = column_encoder(column, [Transform(column.name)])
        self._dictionary = KeyDictionary()
        self._names: list[str] = []
        self._slices: dict[int, Slice] = {}
        self._buffer: list[tuple[Ints, ScoredRows]] = []
        self._n_buffered = 0

    def add(self, batch: Batch, rows: ScoredRows) -> None:
        if self._has_failed:
            return
        try:
            codes = drop_repeats(self._assign_slices(batch))
        except ValueError:
            if not self._optional:
                raise
            self._has_failed = True
            return
        if codes.indptr is not None:
            rows = rows.take(np.repeat(np.arange(codes.n_rows), np.diff(codes.indptr)))
        self._buffer.append((codes.codes.astype(np.uint16), rows))  # which sorts in linear time
        self._n_buffered += rows.probabilities.size
        if self._n_buffered >= _BUFFER_CELLS:
            self._flush()

    def finish(self) -> dict[str, Slice]:
        """Days in order, or values from the commonest down. One with no weight is left out."""
        if self._has_failed:
            return {}
        self._flush()
        slices: dict[str, Slice] = {}
        for code, found in self._slices.items():
            name = self._names[code]
            while name in slices:  # such as the text `(missing)` beside a missing cell
                name += "'"
            if found.metrics.total_weight:
                slices[name] = found
        if self.by_day:
            order = sorted(slices, key=lambda name: (name == MISSING, name))
        else:
            order = sorted(slices, key=lambda name: (-slices[name].metrics.n_rows, name))
        return {name: slices[name] for name in order}

    def _assign_slices(self, batch: Batch) -> Codes:
        """The numbers of each row's slices. New ones get their names."""
        cells = batch.column(self.column.name)
        with locate_errors(batch.file, batch.locate):
            keys, cells, indptr = self._read_keys(cells)
        codes, new = self._dictionary.add(keys)
        if self._dictionary.size > MAX_SLICES:
            raise ValueError(
                f"column {self.column.name!r} has more than the {MAX_SLICES:,} "
                f"{'days' if self.by_day else 'values'} that `by=` can list; choose a coarser "
                "column, or use `group=` for the mean AUC within its values"
            )
        for position in new.tolist():
            if self.by_day:
                self._names.append(_name_day(int(keys[position].view(np.int64))))
            else:
                self._names.append(_name_value(self.column, cells, position))
        return Codes(codes, self._dictionary.size, indptr)

    def _read_keys(self, cells: pa.Array) -> tuple[Keys, pa.Array, Indptr]:
        """A key for each cell or item, those cells or items, and where each row's begin."""
        if self.by_day:
            return _parse_days(self.column, cells).view(np.uint64), cells, None
        if self.column.is_list:
            (read,) = self._encoder.read_list(self.column, cells).values()
            cells, _ = flatten_lists(self.column, cells)
        else:
            (read,) = self._encoder.read(pa.record_batch([cells], [self.column.name]), []).values()
        return read.keys, cells, read.indptr

    def _flush(self) -> None:
        if not self._buffer:
            return
        codes = np.concatenate([codes for codes, _ in self._buffer])
        rows = ScoredRows.concatenate([rows for _, rows in self._buffer])
        self._buffer.clear()
        self._n_buffered = 0
        order = np.argsort(codes, kind="stable")
        for code, members in enumerate(np.split(order, np.bincount(codes).cumsum()[:-1])):
            if len(members):
                part = Slice.of(rows.take(members))
                self._slices[code] = self._slices[code] + part if code in self._slices else part


def _parse_days(column: Column, cells: pa.Array) -> Ints:
    """Each cell's day since 1970, in UTC if it has a zone."""
    values = parse_cells(column, cells)
    is_refused = values.kinds >= Kind.UNREADABLE
    if is_refused.any():
        row = int(is_refused.argmax())
        raise cell_error(column, values.kinds[row], bad_cell(cells, row), row)
    days = values.words.view(np.int64) // _MICROSECONDS_A_DAY
    return np.where(values.kinds == Kind.INSTANT, days, _NO_DAY)


def _name_day(day: int) -> str:
    return MISSING if day == _NO_DAY else str(np.datetime64(day, "D"))


def _name_value(column: Column, cells: pa.Array, position: int) -> str:
    if parse_cells(item_column(column), cells.slice(position, 1)).kinds[0] == Kind.MISSING:
        return MISSING
    cell = show_cell(cells, position)
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return str(cell).strip()
