"""The columns that are not features: labels, weights, impressions and offsets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._core.arrays import Floats
from .._core.rows import Targets, checked_targets
from .._features.arrow import finite_numbers
from .._features.faults import located
from .._io.batch import LABEL, Batch
from .._io.labels import Classes, Labels, Tally, label_cells
from .._io.row_cache import GrowingArray


@dataclass(frozen=True)
class Outcomes:
    """What `checked_targets` takes. `labels` are class numbers, or counts of clicks."""

    labels: NDArray[Any]
    weights: Floats | None = None
    impressions: Floats | None = None
    offsets: Floats | None = None

    def targets(self, n_classes: int) -> Targets:
        if self.offsets is not None and n_classes > 2:
            raise ValueError(f"an offset column needs two classes, and there are {n_classes}")
        return checked_targets(len(self.labels), n_classes=n_classes, **vars(self))


@dataclass(frozen=True)
class Labelled:
    """A batch with its target columns parsed. `outcomes` numbers the labels, in the rows' order."""

    batch: Batch
    labels: Labels | Floats
    weights: Floats | None
    impressions: Floats | None
    offsets: Floats | None

    def outcomes(self, classes: Classes | Tally) -> Outcomes:
        labels: Any = self.labels
        if isinstance(labels, Labels):
            number = classes.add if isinstance(classes, Tally) else classes.numbers
            labels = number(self.batch, labels)
        return Outcomes(labels, self.weights, self.impressions, self.offsets)

    def targets(self, classes: Classes) -> Targets:
        return self.outcomes(classes).targets(len(classes.names))


@dataclass(frozen=True)
class TargetOptions:
    """The names of those columns. With `impressions`, the label is a count of clicks."""

    label: str = LABEL
    weight: str | None = None
    impressions: str | None = None
    offset: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in vars(self).values() if name is not None)

    def labelled(self, batch: Batch) -> Labelled:
        """Any thread may do this, and batches may come in any order."""
        weights = numbers(batch, self.weight, signed=False)
        impressions = numbers(batch, self.impressions, signed=False)
        clicks = None if impressions is None else numbers(batch, self.label, signed=False)
        if clicks is not None and impressions is not None and (clicks > impressions).any():
            row = int(np.argmax(clicks > impressions))
            problem = f"{clicks[row]:g} clicks are more than the {impressions[row]:g} impressions"
            raise batch.fault(row, self.label, problem)
        labels = label_cells(batch, self.label) if clicks is None else clicks
        return Labelled(batch, labels, weights, impressions, numbers(batch, self.offset))


class OutcomeCache:
    """The outcomes of many batches, end to end."""

    def __init__(self) -> None:
        self._arrays: dict[str, GrowingArray] = {}

    def append(self, outcomes: Outcomes) -> None:
        for name, items in vars(outcomes).items():
            if items is not None:
                self._arrays.setdefault(name, GrowingArray(items.dtype)).append(items)

    def finish(self) -> Outcomes:
        arrays: Any = {name: array.finish() for name, array in self._arrays.items()}
        return Outcomes(arrays.pop("labels", np.empty(0, np.int32)), **arrays)


def numbers(batch: Batch, name: str | None, signed: bool = True) -> Floats | None:
    """A column in which every cell must be a number, if one is named."""
    if name is None:
        return None
    with located(batch.file, batch.place):
        values = finite_numbers(pa.chunked_array([batch.column(name)]), name)
    if not signed and (values < 0).any():
        row = int(np.argmax(values < 0))
        raise batch.fault(row, name, f"{values[row]:g} is negative")
    return values
