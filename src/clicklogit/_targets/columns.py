"""The columns that are not features: labels, weights, impressions and offsets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._features import finite_numbers, locate_errors
from .._glm import Floats, GrowingArray, Targets, check_targets
from .._io import LABEL, Batch, Labels, Reader, label_cells, partition_reader
from .classes import Classes, LabelCounts

Result = TypeVar("Result")


@dataclass(frozen=True)
class Outcomes:
    """What `check_targets` takes. `labels` are class numbers, or counts of clicks."""

    labels: NDArray[Any]
    weights: Floats | None = None
    impressions: Floats | None = None
    offsets: Floats | None = None

    def targets(self, n_classes: int) -> Targets:
        if self.offsets is not None and n_classes > 2:
            raise ValueError(f"an offset column needs two classes, and there are {n_classes}")
        return check_targets(len(self.labels), n_classes=n_classes, **vars(self))


@dataclass(frozen=True)
class LabelledBatch:
    """A batch with its target columns parsed. `outcomes` numbers the labels, in the rows' order."""

    batch: Batch
    labels: Labels | Floats
    weights: Floats | None
    impressions: Floats | None
    offsets: Floats | None

    def outcomes(self, classes: Classes | LabelCounts) -> Outcomes:
        labels: Any = self.labels
        if isinstance(labels, Labels):
            number = classes.add if isinstance(classes, LabelCounts) else classes.numbers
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

    def labelled(self, batch: Batch) -> LabelledBatch:
        """Any thread may do this, and batches may come in any order."""
        weights = numbers(batch, self.weight, signed=False)
        impressions = numbers(batch, self.impressions, signed=False)
        clicks = None if impressions is None else numbers(batch, self.label, signed=False)
        if clicks is not None and impressions is not None and (clicks > impressions).any():
            row = int(np.argmax(clicks > impressions))
            problem = f"{clicks[row]:g} clicks are more than the {impressions[row]:g} impressions"
            raise batch.fault(row, self.label, problem)
        labels = label_cells(batch, self.label) if clicks is None else clicks
        return LabelledBatch(batch, labels, weights, impressions, numbers(batch, self.offset))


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
    with locate_errors(batch.file, batch.locate):
        values = finite_numbers(pa.chunked_array([batch.column(name)]), name)
    if not signed and (values < 0).any():
        row = int(np.argmax(values < 0))
        raise batch.fault(row, name, f"{values[row]:g} is negative")
    return values


class LabelledReader:
    """A reader's batches with their target columns parsed.

    `roles` are the user's, by column; one for a target column says how its numbers are written.
    """

    def __init__(self, reader: Reader, options: TargetOptions, roles: Mapping[str, str]) -> None:
        self.reader, self._options, self._roles = reader, options, roles

    def sample(self, n_rows: int, one_file: bool) -> list[LabelledBatch]:
        """As `Reader.sample`."""
        return list(map(self._options.labelled, self.reader.sample(n_rows, one_file)))

    def map(self, function: Callable[[LabelledBatch], Result]) -> Iterator[Result]:
        """As `Reader.map`."""
        return self.reader.map(lambda batch: function(self._options.labelled(batch)))

    def partition(self, n: int) -> list["LabelledReader"]:
        """At most `n` readers that can be pickled, and that together give every row once."""
        parts = partition_reader(self.reader, n)
        return [LabelledReader(part, self._options, self._roles) for part in parts]


class TargetBuilder:
    """Collects the targets of many batches. Without `classes`, it counts the labels."""

    def __init__(self, classes: Classes | None) -> None:
        self.counts = LabelCounts()
        self._classes, self._cache = classes, OutcomeCache()

    def append(self, batch: LabelledBatch) -> None:
        self._cache.append(batch.outcomes(self._classes or self.counts))

    def build(self, classes: Classes) -> Targets:
        """`classes` are the given ones, or those of the `counts` of the whole dataset."""
        outcomes = self._cache.finish()
        if len(self.counts):
            outcomes = replace(outcomes, labels=self.counts.renumbering(classes)[outcomes.labels])
        return outcomes.targets(len(classes.names))
