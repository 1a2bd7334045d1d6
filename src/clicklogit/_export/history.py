"""Finding the cells behind a history's ids, and behind the weights of its terms."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._features import (
    Column,
    Encoder,
    Examples,
    FeatureBatch,
    History,
    RowKeys,
    Term,
    Transform,
    cells_at,
    column_encoder,
    combine_keys,
    digest_keys,
)
from .._glm import Ints, KeyDictionary, Keys
from .._io import from_numpy


class IdCells(NamedTuple):
    """The numbers of some of a history's entries, and their cells in each column of ids."""

    entries: Ints
    cells: list[pa.Array]


class IdFinder:
    """Collects in `found`, by the names of an id or a pair, the cells of a history's entries."""

    def __init__(self, history: History, columns: list[Column]) -> None:
        self.found: dict[tuple[str, ...], list[IdCells]] = {c.inputs[1:]: [] for c in columns}
        self.found.pop((), None)  # the lag reads no id
        self._dictionary = KeyDictionary(len(history.keys))
        self._dictionary.add(history.keys)
        self._is_wanted = np.ones(len(history.keys), bool)

    def add(self, batch: FeatureBatch) -> None:
        for names, found in self.found.items():
            ids = [Transform(name, "id") for name in names]
            keys = combine_keys([batch.transform_keys[member] for member in ids], batch.n_rows).keys
            entries, _ = self._dictionary.add(digest_keys(keys))
            rows = np.flatnonzero(entries < len(self._is_wanted))
            rows = rows[self._is_wanted[entries[rows]]]
            rows = rows[np.unique(entries[rows], return_index=True)[1]]
            self._is_wanted[entries[rows]] = False
            found.append(IdCells(entries[rows], [cells_at(batch.cells[t], rows) for t in ids]))

    def check_complete(self) -> None:
        if self._is_wanted.any():
            raise ValueError(
                f"{self._is_wanted.sum():,} of the {len(self._is_wanted):,} ids and pairs in the "
                "model's history were not found; a model holds no values, so give the rows that it "
                "was trained on and those that it has observed since with `data=`"
            )


class CrossFinder:
    """Finds the weights of a cross of the history's columns with others.

    The rows of an export are older than the history, and so have none of its buckets. Every bucket
    is tried with each combination of the other values instead.
    """

    def __init__(self, encoder: Encoder, term: Term, columns: list[Column]) -> None:
        """`columns` are those of the term that read the history."""
        self._encoder, self._term = encoder, term
        self._dictionary = KeyDictionary()
        # For each of the history's transforms, a number and the key for missing and each bucket.
        self._levels: dict[Transform, list[tuple[float, np.uint64]]] = {}
        for column in columns:
            (transform,) = encoder.recipe.by_column[column.name]
            numbers = np.array([np.nan, -np.inf, *transform.edges])
            keys = _read_keys(column, transform, from_numpy(numbers))
            self._levels[transform] = list(zip(numbers.tolist(), keys, strict=True))
        self._others = Term(tuple(t for t in term.transforms if t not in self._levels))

    def find(self, batch: FeatureBatch, needs_name: NDArray[np.bool_]) -> Iterator[Examples]:
        """The features, among the matrix columns that need a name, that no earlier batch gave."""
        _, new = self._dictionary.add(batch.keys(self._others).keys)
        if not len(new):
            return
        others = dict(
            zip(self._others.transforms, batch.find_cells(self._others, new), strict=True)
        )
        columns = {column.name: column for column in self._encoder.recipe.used}
        keys = {t: _read_keys(columns[t.column], t, cells) for t, cells in others.items()}
        for combination in product(*self._levels.values()):
            levels = dict(zip(self._levels, combination, strict=True))
            keys |= {t: np.full(len(new), key) for t, (_, key) in levels.items()}
            crossed = combine_keys([RowKeys(keys[t]) for t in self._term.members], len(new))
            weights = self._encoder.columns_of(self._term, crossed.keys)
            rows = np.flatnonzero(needs_name[weights])
            if len(rows):
                cells = {t: cells_at(array, rows) for t, array in others.items()}
                cells |= {t: from_numpy(np.full(len(rows), x)) for t, (x, _) in levels.items()}
                in_order = [cells[transform] for transform in self._term.transforms]
                yield Examples(self._term, rows, weights[rows], in_order)


def _read_keys(column: Column, transform: Transform, cells: pa.Array) -> Keys:
    rows = pa.record_batch([cells], [column.name])
    return column_encoder(column, [transform]).read(rows, [])[transform].keys
