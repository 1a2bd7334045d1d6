"""From a dict to a probability, with no table or matrix between."""

import math
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from numbers import Integral, Real
from operator import itemgetter
from typing import Any

import numpy as np

from .._glm import Floats, Matrix, Model, check_row_features, stamps_for
from .._io import CellError, find_columns, plain_cell
from .._kernels.one_row import RowModel
from .cells import Unparseable, cell_error, describe_unparseable
from .encoder import Encoder, new_tallies
from .lists import split_cell
from .schema import Column
from .text import rewrite_cell


class RowScorer:
    """An encoder and its weights, ready for rows that are dicts. Threads may share it.

    It builds no table or matrix. For an identity recipe, a row is a dict from index to value.
    """

    def __init__(self, encoder: Encoder, model: Model) -> None:
        recipe, compiled = encoder.recipe, encoder.compiled
        if model.width != recipe.width:
            raise ValueError(f"there are {model.width} weights for a width of {recipe.width}")
        self._model = model
        self._is_identity = recipe.is_identity
        if recipe.is_identity:
            return
        self._columns = compiled.columns
        self._names = names = [sys.intern(c.name) for c in compiled.singles + compiled.lists]
        # Asked for one name, `itemgetter` would give a cell, not a tuple.
        self._cells: Callable[[Any], Any] = itemgetter(*names, names[0]) if names else lambda _: ()
        coef = model.coef if recipe.width else np.zeros((1, model.n_scores))
        self._kernel = RowModel(
            compiled.plan,
            np.require(coef, np.float64, ["C", "A"]),
            np.array(model.intercept, np.float64),
            n_lists=len(compiled.lists),
            n_terms=len(compiled.terms),
            n_stamps=len(stamps_for(len(compiled.terms) // 8)) if recipe.bits else 0,
            cells=_RareCells(compiled.columns),
        )
        # So that the first request finds this code loaded.
        self.of_rows([dict.fromkeys(names)], np.zeros(1))

    def probabilities(self, row: Mapping[Any, Any], offset: float = 0.0) -> Any:
        """The click probability, or a list for more than two classes."""
        if self._is_identity:
            by_class = self._score_numbered([row], np.array([offset]))[0].tolist()
            return by_class[1] if len(by_class) == 2 else by_class
        try:
            cells = self._cells(row)
        except KeyError:
            cells = named_cells(row, self._names)
        return self._kernel.probabilities(cells, offset)

    def of_rows(
        self, rows: list[dict[Any, Any]], offsets: Floats
    ) -> tuple[Floats, list[Unparseable]]:
        """Each class's probability for each row. A cell that only some rows lack is missing."""
        if self._is_identity:
            return self._score_numbered(rows, offsets), []
        try:
            cells = list(map(self._cells, rows))
        except KeyError:
            keys = named_cells({key: key for row in rows for key in row}, self._names)
            cells = [tuple(map(row.get, keys)) for row in rows]
        probabilities = np.empty((len(rows), self._model.n_classes))
        tallies = new_tallies(self._columns)
        self._kernel.write_probabilities(cells, offsets, probabilities, tallies)
        unparseable = []
        for k in tallies[:, 0].nonzero()[0].tolist():
            count, row, n_missing = tallies[k].tolist()
            unparseable.append(Unparseable(self._columns[k], count, cells[row][k], row, n_missing))
        return probabilities, unparseable

    def _score_numbered(self, rows: Sequence[Mapping[Any, Any]], offsets: Floats) -> Floats:
        indptr, indices, values = [0], [], []
        for row in rows:
            for index, value in row.items():
                is_index = isinstance(index, Integral) and int(index) >= 0
                if not (is_index and isinstance(value, Real) and math.isfinite(value)):
                    raise ValueError(
                        "this model was trained on numbered features, and takes a dict from index "
                        f"to finite number, not {index!r:.60}: {value!r:.60}"
                    )
                if index < self._model.width and value:
                    indices.append(index)
                    values.append(value)
            indptr.append(len(indices))
        matrix = Matrix(
            np.array(indptr, np.int64),
            np.array(indices, np.int32),
            np.array(values, np.float64),
            self._model.width,
        )
        return self._model.probabilities(matrix, offsets if offsets.any() else None)


class _RareCells:
    """What the kernel for one row leaves to Python. Columns are given by their numbers."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns

    def prepare(self, number: int, cell: Any) -> Any:
        """A cell as None, a number, or text that the kernel can parse."""
        column = self._columns[number]
        if type(cell) is str:
            return rewrite_cell(column, cell)
        if isinstance(cell, Decimal) and column.format == "decimal-comma":
            return float(cell)  # as text, its point would separate thousands
        if isinstance(cell, timedelta | np.timedelta64) and column.unit == "days":
            return float(np.timedelta64(cell) / np.timedelta64(1, "D"))
        return rewrite_cell(column, plain_cell(cell))

    def items(self, number: int, cell: Any) -> list[Any]:
        return split_cell(self._columns[number], cell)

    def check_cross(self, lists: list[list[int]]) -> None:
        check_row_features(math.prod(map(len, lists)))

    def error(self, number: int, kind: int, cell: Any) -> CellError:
        return cell_error(self._columns[number], kind, cell)

    def warn(self, number: int) -> None:
        """Without the cell, so that Python shows it once, and keeps no record of each."""
        column = self._columns[number]
        if not column.has_words:
            warnings.warn(describe_unparseable(column, "a cell that is"), stacklevel=4)


def named_cells(row: Mapping[Any, Any], names: Sequence[str]) -> tuple[Any, ...]:
    """The cells of those names, matched as a table's columns are."""
    cells = list(row.values())
    return tuple(cells[position] for position in find_columns(names, [str(key) for key in row]))
