"""Features that come numbered, as in LIBSVM files, behind the interface of an `Encoder`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .._glm import Matrix, Model, as_matrix, row_of
from .._io import Batch
from .encoder import Encoded
from .recipe import MAX_BITS

MAX_INDEX = 2**MAX_BITS - 1


@dataclass(frozen=True)
class Numbered:
    """Features beyond a model's `width` add nothing. Training has none, and takes them all."""

    names: ClassVar[tuple[str, ...]] = ()
    width: int | None = None

    def of_batch(self, batch: Batch) -> Encoded:
        matrix = batch.matrix
        if matrix is None:
            raise ValueError(
                f"{batch.file} is a table, but the model is of LIBSVM's numbered features"
            )
        if self.width is None and matrix.width > MAX_INDEX + 1:
            at = int(matrix.indices.argmax())
            row = row_of(matrix.indptr, at)
            raise ValueError(
                f"{batch.locate(row)}: index {matrix.indices[at]:,} is above the limit of "
                f"{MAX_INDEX:,} for training"
            )
        return self._fitted(matrix)

    def of_table(self, table: Any) -> Encoded:
        if isinstance(table, list) and not table:
            table = np.empty((0, 0))
        return self._fitted(as_matrix(table))

    def _fitted(self, matrix: Matrix) -> Encoded:
        width = matrix.width if self.width is None else self.width
        if matrix.width > width:
            return Encoded(only_entries(matrix, matrix.indices < width, width), [])
        return Encoded(replace(matrix, width=width), [])


def only_entries(matrix: Matrix, wanted: NDArray[np.bool_], width: int) -> Matrix:
    indptr = np.append(0, np.cumsum(wanted, dtype=np.int64))[matrix.indptr]
    values = None if matrix.values is None else matrix.values[wanted]
    return Matrix(indptr, matrix.indices[wanted], values, width, matrix.dense)


@dataclass(frozen=True)
class NumberedScorer:
    """As `RowScorer`, for a dict from index to value."""

    model: Model

    def probabilities(self, row: Mapping[Any, Any], offset: float = 0.0) -> Any:
        for index, value in row.items():
            numbered = isinstance(index, Integral) and int(index) >= 0
            if not (numbered and isinstance(value, Real) and math.isfinite(value)):
                raise ValueError(
                    "this model was trained on numbered features, and takes a dict from index to "
                    f"finite number, not {index!r:.60}: {value!r:.60}"
                )
        known = [index for index in row if index < self.model.width and row[index]]
        values = np.array([row[index] for index in known], np.float64)
        matrix = Matrix(
            np.array([0, len(known)], np.int64), np.array(known, np.int32), values, self.model.width
        )
        given = self.model.probabilities(matrix)[0].tolist()
        return given[1] if len(given) == 2 else given
