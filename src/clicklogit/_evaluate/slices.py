"""Measures for each value of a column, or for each day of a time."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._features import (
    Column,
    InferenceMode,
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
from .._features.names import MISSING
from .._glm import Codes, Floats, Ints, KeyDictionary, Metrics, Targets, drop_repeats
from .._io import Batch, CellError, find_columns
from .._kernels.cells import Kind

MAX_SLICES = 10_000
_WAITING_CELLS = 1 << 21  # so that each slice is measured on many rows at a time
_DAY = 86_400 * 10**6
_NO_DAY = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Scored:
    """Rows and their probabilities. `differences` are from another model's summed loss."""

    rows: Targets
    probabilities: Floats
    differences: Floats | None = None

    @classmethod
    def joined(cls, parts: list["Scored"]) -> "Scored":
        def whole(arrays: list[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays)

        targets, weights = (
            whole([getattr(part.rows, name) for part in parts]) for name in ("targets", "weights")
        )
        return cls(
            Targets(targets, weights, None, parts[0].rows.n_classes),
            whole([part.probabilities for part in parts]),
            whole([part.differences for part in parts]),
        )

    def take(self, pick: Ints) -> "Scored":
        differences = None if self.differences is None else self.differences[pick]
        return Scored(self.rows.take(pick), self.probabilities[pick], differences)


@dataclass(frozen=True)
class Slice:
    """The rows of one value. `difference` is from another model's mean loss."""

    measures: Metrics
    difference: float | None

    def result(self) -> dict[str, Any]:
        compared = {} if self.difference is None else {"log_loss_difference": self.difference}
        return self.measures.result() | compared


def slicing_column(name: str, recipe: Recipe | None, sample: list[Batch]) -> tuple[Column, float]:
    """The column as a time, a list or a category, and for a time the days that a sample spans."""
    known = {column.name: column for column in recipe.columns} if recipe else {}
    column, cells = None, [batch.column(name) for batch in sample]
    with suppress(ValueError):  # the model need not know the column
        column = replace(list(known.values())[find_columns([name], list(known))[0]], name=name)
    if column and column.is_list:
        return column, 0
    try:
        vocabulary = build_vocabulary(name, None, cells)
    except CellError:  # the pass itself reports it, with its place
        return Column(name, "category"), 0
    if vocabulary.role == "list":
        return Column(name, "list"), 0
    if column is None or column.role != "time":
        column = Column(name, "category")
        with suppress(CellError):  # what would make a poor feature still makes slices
            column = infer_column(replace(vocabulary, role=""), None, InferenceMode(), needed=True)[
                0
            ]
    if column.role in ("time", "open"):
        timed = Column(name, "time", column.spelling)
        days = parse_times(timed, vocabulary) / _DAY
        days = days[~np.isnan(days)]
        span = float(np.ptp(days)) if len(days) else 0.0
        # A time of day has no date, and years of numbers that may be times are more likely ids.
        if (not len(days) or (days // 1).any()) and (column.role == "time" or span <= 366):
            return timed, span
    return Column(name, "category", zeros=column.zeros, truths=column.truths), 0


class Slices:
    """A row of a list column is in the slice of each of its items.

    Slices that were not `asked` for are given up at a bad cell, or past `MAX_SLICES` values.
    """

    def __init__(self, column: Column, asked: bool = True) -> None:
        self.column, self.asked, self.by_day = column, asked, column.role == "time"
        self._reader = column_encoder(column, [Transform(column.name)])
        self._numbering, self._names = KeyDictionary(), list[str]()
        self._waiting: list[tuple[Ints, Scored]] = []
        self._measures: dict[int, Metrics] = {}
        self._differences = np.zeros(MAX_SLICES)
        self._compared, self._given_up, self._n_waiting = False, False, 0

    def add(self, batch: Batch, scored: Scored) -> None:
        try:
            if not self._given_up:
                self._add(batch, scored)
        except ValueError:
            if self.asked:
                raise
            self._given_up, self._waiting, self._measures = True, [], {}

    def _add(self, batch: Batch, scored: Scored) -> None:
        cells, indptr = batch.column(self.column.name), None
        with locate_errors(batch.file, batch.locate):
            if self.column.is_list:
                (keyed,) = self._reader.read_list(self.column, cells).values()
                keys, (cells, indptr) = keyed.keys, flatten_lists(self.column, cells)
            elif self.by_day:
                keys = self._days(cells).view(np.uint64)
            else:
                (keyed,) = self._reader.read(batch.select([self.column.name]), []).values()
                keys = keyed.keys
        codes, firsts = self._numbering.add(keys)
        if self._numbering.size > MAX_SLICES:
            raise ValueError(
                f"column {self.column.name!r} has more than the {MAX_SLICES:,} "
                f"{'days' if self.by_day else 'values'} that `by=` can list; choose a coarser "
                "column, or use `group=` for the mean AUC within its values"
            )
        self._names += [self._name(cells, k, keys[k]) for k in firsts.tolist()]
        if indptr is not None:
            once = drop_repeats(Codes(codes, self._numbering.size, indptr))
            codes = once.codes
            scored = scored.take(np.repeat(np.arange(once.n_rows), np.diff(once.ends())))
        self._waiting.append((codes.astype(np.uint16), scored))
        self._n_waiting += scored.probabilities.size
        if self._n_waiting >= _WAITING_CELLS:
            self._measure()

    def _days(self, cells: pa.Array) -> Ints:
        values = parse_cells(self.column, cells)
        for row in np.flatnonzero(values.kinds >= Kind.UNREADABLE)[:1].tolist():
            raise cell_error(self.column, values.kinds[row], bad_cell(cells, row), row)
        return np.where(values.kinds == Kind.INSTANT, values.words.view(np.int64) // _DAY, _NO_DAY)

    def _name(self, cells: pa.Array, row: int, key: np.uint64) -> str:
        if self.by_day:
            day = int(key.view(np.int64))
            return MISSING if day == _NO_DAY else str(np.datetime64(day, "D"))
        if parse_cells(item_column(self.column), cells.slice(row, 1)).kinds[0] == Kind.MISSING:
            return MISSING
        cell = show_cell(cells, row)
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()

    def _measure(self) -> None:
        if not self._waiting:
            return
        codes = np.concatenate([codes for codes, _ in self._waiting])
        scored = Scored.joined([part for _, part in self._waiting])
        self._waiting, self._n_waiting = [], 0
        if scored.differences is not None:
            self._compared = True
            self._differences += np.bincount(codes, scored.differences, MAX_SLICES)
        order = np.argsort(codes, kind="stable")
        for code, pick in enumerate(np.split(order, np.bincount(codes).cumsum()[:-1])):
            if len(pick):
                own = Metrics.of(scored.rows.take(pick), scored.probabilities[pick])
                self._measures[code] = self._measures[code] + own if code in self._measures else own

    def finish(self) -> dict[str, Slice]:
        """Days in order, or values from the commonest down. One with no weight is left out."""
        self._measure()
        found: dict[str, Slice] = {}
        for code, measures in self._measures.items():
            if weight := float(measures.observed.sum()):
                name = self._names[code]
                while name in found:  # such as the text `(missing)` beside a missing cell
                    name += "'"
                difference = float(self._differences[code]) / weight if self._compared else None
                found[name] = Slice(measures, difference)
        if self.by_day:
            return dict(sorted(found.items(), key=lambda item: (item[0] == MISSING, item[0])))
        return dict(sorted(found.items(), key=lambda item: (-item[1].measures.n_rows, item[0])))
