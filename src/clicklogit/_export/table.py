"""A model's weights under the values that they belong to. Every format is made from this table."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._features import Column, Term, Transform
from .._glm import Floats, Ints
from .._kernels.cells import Kind
from .._model import ClickModel, class_columns


class Value(NamedTuple):
    """A value in its plainest `text`, and as the data `spelled` it.

    `number` is an int for an integer, and for an instant its microseconds since 1970.
    """

    kind: Kind
    text: str
    spelled: str
    number: Any


@dataclass
class Held:
    """What the data has in a column. Text files are not `typed`: all their cells are text."""

    typed: bool = True
    types: set[pa.DataType] = field(default_factory=set)
    kinds: set[int] = field(default_factory=set)
    largest_integer: float = 0.0


@dataclass(frozen=True)
class Weights:
    """A keyed term's weights, each with a code for each of its readings.

    Code 0 is missing, and code k + 1 is the reading's value, bucket, hour or weekday k. A row in
    which an averaged reading is missing gets the `average`.
    """

    term: Term
    codes: Ints
    weights: Floats
    average: Floats


@dataclass(frozen=True)
class WeightTable:
    classes: tuple[Any, ...]
    intercept: Floats
    offset: str | None
    columns: dict[str, Column]
    linear: dict[Transform, Floats]
    keyed: list[Weights]
    values: dict[Transform, list[Value]]
    held: dict[str, Held]

    def n_codes(self, reading: Transform) -> int:
        """The last code of a value reading is that of any value that has no weight."""
        if reading.kind == "value":
            return len(self.values[reading]) + 2
        return reading.n_levels + 1

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The table, with a line for each weight. See docs/shipping.md."""
        size = max((len(each.term.transforms) for each in self.keyed), default=1)
        lines = _Lines(self.classes, size, bool(self.linear))
        yield lines.of("(intercept)", self.intercept[None])
        if self.offset is not None:
            yield lines.of("(offset)", np.ones((1, 1)), column_1=self.offset)
        for reading, weights in self.linear.items():
            yield lines.of(
                reading.name,
                weights[None],
                **_named(reading, 1),
                low_1=reading.low,
                high_1=reading.high,
                shift=reading.shift if reading.logarithm else None,
                centre=reading.centre,
                scale=reading.scale,
            )
        levels = {r: self._levels(r) for each in self.keyed for r in each.term.transforms}
        for each in self.keyed:
            cells: dict[str, Any] = {}
            for k, reading in enumerate(each.term.transforms, 1):
                if reading.averaged and each.average.any():
                    yield lines.of(each.term.name, each.average[None], **_named(reading, k))
                cells |= _named(reading, k)
                for name, every in levels[reading].items():
                    cells[f"{name}_{k}"] = every[each.codes[:, k - 1]]
            yield lines.of(each.term.name, each.weights, **cells)

    def _levels(self, reading: Transform) -> dict[str, Any]:
        """What each code stands for."""
        if reading.kind in ("coarse", "fine"):
            low, high = [None, -np.inf, *reading.edges], [None, *reading.edges, np.inf]
            return {"low": np.array(low), "high": np.array(high)}
        if reading.kind == "value":
            return {"value": np.array([None, *(each.text for each in self.values[reading])])}
        return {"value": np.array([None, *map(str, range(self.n_codes(reading) - 1))])}


def numbered_batches(model: ClickModel) -> Iterator[pa.RecordBatch]:
    """The table of a model of numbered features, whose terms are their indices."""
    lines, used = _Lines(model.classes, 0, False), np.flatnonzero(model.model.coef.any(axis=1))
    yield lines.of("(intercept)", model.model.intercept[None])
    yield lines.of(used.astype(str), model.model.coef[used])


def _named(reading: Transform, k: int) -> dict[str, str]:
    return {f"column_{k}": reading.column, f"reading_{k}": reading.kind}


class _Lines:
    def __init__(self, classes: tuple[Any, ...], n_readings: int, linear: bool) -> None:
        text, number = pa.large_string(), pa.float64()
        member = {"column": text, "reading": text, "value": text, "low": number, "high": number}
        self._weights = class_columns("weight", classes)
        self._types = {"term": text} | dict.fromkeys(self._weights, number)
        self._types |= {f"{n}_{k + 1}": t for k in range(n_readings) for n, t in member.items()}
        self._types |= dict.fromkeys(("shift", "centre", "scale") if linear else (), number)

    def of(self, term: Any, weights: Floats, **cells: Any) -> pa.RecordBatch:
        """Each of `cells` is an array, or one cell for all the lines."""
        cells |= {"term": term} | dict(zip(self._weights, weights.T, strict=True))
        columns = (
            np.broadcast_to(np.asarray(cells.get(name), object), len(weights))
            for name in self._types
        )
        arrays = map(pa.array, (each.tolist() for each in columns), self._types.values())
        return pa.record_batch(list(arrays), list(self._types))
