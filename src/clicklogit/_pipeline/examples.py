"""From a batch of cells to a matrix with its labels, weights and offsets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._core.arrays import Floats
from .._core.matrix import Matrix
from .._core.rows import Rows, checked_rows
from .._features.arrow import CellError, finite_numbers
from .._features.encoder import encode
from .._features.recipe import Recipe
from .._io.batch import Batch
from .._io.labels import Classes, Labels, Tally, label_cells
from .._io.row_cache import GrowingArray


@dataclass(frozen=True)
class Columns:
    """The columns that are not features. With `impressions`, the label is a count of clicks."""

    label: str
    weight: str | None = None
    impressions: str | None = None
    offset: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in vars(self).values() if name is not None)


@dataclass(frozen=True)
class Outcomes:
    """What `checked_rows` takes beside a matrix. `labels` are class numbers, or counts."""

    labels: NDArray[Any]
    weights: Floats | None = None
    impressions: Floats | None = None
    offsets: Floats | None = None

    def rows(self, matrix: Matrix, n_classes: int, class_weights: Any = None) -> Rows:
        if self.offsets is not None and n_classes > 2:
            raise ValueError(f"an offset column needs two classes, and there are {n_classes}")
        return checked_rows(matrix, n_classes=n_classes, class_weights=class_weights, **vars(self))


@dataclass(frozen=True)
class Examples:
    """An encoded batch. Its labels are numbered later, in the rows' order, by `outcomes`."""

    batch: Batch
    matrix: Matrix
    labels: Labels | Floats
    numbers: tuple[Floats | None, Floats | None, Floats | None]

    def outcomes(self, classes: Classes | Tally) -> Outcomes:
        if not isinstance(self.labels, Labels):
            return Outcomes(self.labels, *self.numbers)
        number = classes.add if isinstance(classes, Tally) else classes.numbers
        return Outcomes(number(self.batch, self.labels), *self.numbers)


class OutcomeCache:
    """The outcomes of many batches, end to end."""

    def __init__(self) -> None:
        self._arrays: dict[str, GrowingArray] = {}

    def append(self, outcomes: Outcomes) -> None:
        for name, items in vars(outcomes).items():
            if items is not None:
                self._arrays.setdefault(name, GrowingArray(items.dtype)).append(items)

    def finish(self) -> Outcomes:
        return Outcomes(**{name: array.finish() for name, array in self._arrays.items()})


@contextmanager
def located(batches: Sequence[Batch]) -> Iterator[None]:
    """Give the file and line of a cell that the encoder refuses in these consecutive batches."""
    try:
        yield
    except CellError as error:
        row = error.row or 0
        for batch in batches:
            if row < batch.table.num_rows:
                break
            row -= batch.table.num_rows
        place = batch.file if error.row is None else batch.place(row)
        raise ValueError(f"{place}: {error.problem}") from None


def features(batch: Batch, recipe: Recipe | None) -> Matrix:
    """A batch's matrix: encoded by the recipe, or with no recipe the one that its file gave."""
    if recipe is None:
        if batch.matrix is None:
            raise ValueError(
                f"{batch.file} is a table, but the model is of LIBSVM's numbered features"
            )
        return batch.matrix
    if batch.matrix is not None:
        raise ValueError(f"{batch.file} is LIBSVM text, but the model is of a table's columns")
    with located([batch]):
        return encode(recipe, batch.select(recipe.names))


def numbers(batch: Batch, name: str | None, signed: bool = True) -> Floats | None:
    """A column in which every cell must be a number, if one is named."""
    if name is None:
        return None
    with located([batch]):
        values = finite_numbers(pa.chunked_array([batch.column(name)]), name)
    if not signed and (values < 0).any():
        row = int(np.argmax(values < 0))
        raise batch.fault(row, name, f"{values[row]:g} is negative")
    return values


def examples(batch: Batch, recipe: Recipe | None, columns: Columns) -> Examples:
    """Encode a labelled batch. Any thread may do this, and batches may come in any order."""
    weights = numbers(batch, columns.weight, signed=False)
    impressions = numbers(batch, columns.impressions, signed=False)
    clicks = None if impressions is None else numbers(batch, columns.label, signed=False)
    if clicks is not None and impressions is not None and (clicks > impressions).any():
        row = int(np.argmax(clicks > impressions))
        problem = f"{clicks[row]:g} clicks are more than the {impressions[row]:g} impressions"
        raise batch.fault(row, columns.label, problem)
    matrix = features(batch, recipe)
    labels = label_cells(batch, columns.label) if clicks is None else clicks
    return Examples(batch, matrix, labels, (weights, impressions, numbers(batch, columns.offset)))
