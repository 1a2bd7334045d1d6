"""Probabilities for one row, given as a dict, without building a table or a matrix."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .._core.model import Model
from .._io.names import positions
from .._io.tables import plain_cell
from .._kernels.hashing import RowModel
from .arrow import cell_error
from .recipe import Recipe


class RowScorer:
    """A recipe and its weights, ready for single rows. Threads may share it."""

    def __init__(self, recipe: Recipe, model: Model) -> None:
        if model.width != recipe.width:
            raise ValueError(f"there are {model.width} weights for a width of {recipe.width}")
        used, self._names = recipe.used, recipe.names
        self._kernel = RowModel(
            recipe.plan(),
            np.require(model.coef, np.float64, ["C", "A"]),
            np.array(model.intercept, np.float64),
            plain_cell,
            lambda i, kind, cell: cell_error(used[i], kind, cell),
        )
        # Asked for one name, it would give a cell, not a tuple.
        self._cells = itemgetter(*self._names, self._names[0])

    def probabilities(self, row: Mapping[Any, Any], offset: float = 0.0) -> Any:
        """The click probability, or a list for more than two classes."""
        try:
            cells = self._cells(row)
        except KeyError:
            cells = named_cells(row, self._names)
        return self._kernel.probabilities(cells, offset)


def named_cells(row: Mapping[Any, Any], names: Sequence[str]) -> tuple[Any, ...]:
    """The cells of those names, matched as a table's columns are."""
    items = list(row.items())
    return tuple(items[i][1] for i in positions(names, [str(key) for key, _ in items]))
