"""Probabilities for rows that are dicts, without building a table or a matrix."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .._glm import Floats, Model, check_row_features, stamps_for
from .._io import CellError, find_columns, plain_cell
from .._kernels.one_row import RowModel
from .columns import Column
from .encoder import Encoder
from .faults import Unparseable, cell_error
from .lists import items_of
from .words import normalize_nfc


class _Cells:
    """What the kernel leaves to Python, because it is rare."""

    plain, composed = staticmethod(plain_cell), staticmethod(normalize_nfc)

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns

    def items(self, column: int, cell: Any) -> list[Any]:
        return items_of(self._columns[column], cell)

    def check_cross(self, lists: list[list[int]]) -> None:
        check_row_features(math.prod(map(len, lists)))

    def error(self, column: int, kind: int, cell: Any) -> CellError:
        return cell_error(self._columns[column], kind, cell)


class RowScorer:
    """An encoder and its weights, ready for single rows. Threads may share it."""

    def __init__(self, encoder: Encoder, model: Model) -> None:
        compiled, width = encoder.compiled, encoder.recipe.width
        if model.width != width:
            raise ValueError(f"there are {model.width} weights for a width of {width}")
        self._columns, self._n_classes = compiled.columns, model.n_classes
        self._names = names = [sys.intern(column.name) for column in compiled.columns]
        self._kernel = RowModel(
            compiled.plan,
            np.require(
                model.coef if width else np.zeros((1, model.n_scores)), np.float64, ["C", "A"]
            ),
            np.array(model.intercept, np.float64),
            len(compiled.lists),
            len(compiled.terms),
            len(stamps_for(len(compiled.terms) // 8)) if encoder.recipe.bits else 0,
            _Cells(compiled.columns),
        )
        # Asked for one name, `itemgetter` would give a cell, not a tuple.
        self._cells: Callable[[Any], Any] = itemgetter(*names, names[0]) if names else lambda _: ()
        # So that the first request finds this code loaded.
        self.of_rows([dict.fromkeys(names)], np.zeros(1))

    def probabilities(self, row: Mapping[Any, Any], offset: float = 0.0) -> Any:
        """The click probability, or a list for more than two classes."""
        try:
            cells = self._cells(row)
        except KeyError:
            cells = named_cells(row, self._names)
        return self._kernel.probabilities(cells, offset)

    def of_rows(
        self, rows: list[dict[Any, Any]], offsets: Floats
    ) -> tuple[Floats, list[Unparseable]]:
        """Each class's probability for each row. A cell that only some rows lack is missing."""
        try:
            cells = list(map(self._cells, rows))
        except KeyError:
            keys = named_cells({key: key for row in rows for key in row}, self._names)
            cells = [tuple(map(row.get, keys)) for row in rows]
        out = np.empty((len(rows), self._n_classes))
        tallies = np.zeros((len(self._columns), 2), np.int64)
        self._kernel.write_probabilities(cells, offsets, out, tallies)
        found = ((k, *tallies[k].tolist()) for k in tallies[:, 0].nonzero()[0].tolist())
        return out, [
            Unparseable(self._columns[k], count, cells[row][k], row) for k, count, row in found
        ]


def named_cells(row: Mapping[Any, Any], names: Sequence[str]) -> tuple[Any, ...]:
    """The cells of those names, matched as a table's columns are."""
    items = list(row.items())
    return tuple(items[i][1] for i in find_columns(names, [str(key) for key, _ in items]))
