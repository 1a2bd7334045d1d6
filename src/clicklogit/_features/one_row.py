"""Scores for one row, given as a dict, without building a table or a matrix."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .._core.arrays import Floats
from .arrow import cell_error
from .names import positions
from .recipe import Recipe
from .tables import plain_cell


class RowScorer:
    """A recipe and its weights, ready for single rows. Threads may share it."""

    def __init__(self, recipe: Recipe, coef: Floats) -> None:
        if len(coef) != recipe.width:
            raise ValueError(f"there are {len(coef)} weights for a width of {recipe.width}")
        self._used, self._names, self._plan = recipe.used, recipe.names, recipe.plan()
        self._coef = np.require(coef, np.float64, ["C", "A"])
        # Asked for one name, it would give a cell, not a tuple.
        self._cells = itemgetter(*self._names, self._names[0])

    def add_scores(self, row: Mapping[Any, Any], scores: Floats) -> None:
        try:
            cells = self._cells(row)
        except KeyError:
            cells = named_cells(row, self._names)
        if fault := self._plan.score_cells(cells, self._coef, scores, plain_cell):
            i, kind = fault
            raise cell_error(self._used[i], kind, cells[i])


def named_cells(row: Mapping[Any, Any], names: Sequence[str]) -> tuple[Any, ...]:
    """The cells of those names, matched as a table's columns are."""
    items = list(row.items())
    return tuple(items[i][1] for i in positions(names, [str(key) for key, _ in items]))
