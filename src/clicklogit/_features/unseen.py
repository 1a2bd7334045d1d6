"""Counting the rows whose values training never saw.

A model keeps no values, only weights, so what is counted is a value without a weight.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Floats, Ints
from .._core.codes import Indptr
from .._io.batch import Batch
from .encoder import Encoder, crossed
from .numbered import Numbered
from .terms import Term

_FINEST_FIRST = ("value", "fine", "count1", "number1", "coarse", "hour", "weekday")


class Unseen:
    """A column is judged by its finest term of its own or, without one, by all its crosses.

    `names` are the columns that `count` counts: a linear reading alone remembers nothing.
    """

    def __init__(self, encoder: Encoder | Numbered, coef: Floats) -> None:
        self._encoder, self._coef = encoder, coef
        self._terms: dict[str, list[Term]] = {}
        self.names, self.crossed_only = ["features"], list[str]()
        if isinstance(encoder, Numbered):
            return
        recipe = encoder.recipe
        for term in recipe.keyed:
            for name in {reading.column for reading in term.readings}:
                self._terms.setdefault(name, []).append(term)
        self.names = [name for name in recipe.names if name in self._terms]
        for name in self.names:
            if own := [term for term in self._terms[name] if len(term.readings) == 1]:
                self._terms[name] = [min(own, key=_coarseness)]
            else:
                self.crossed_only.append(name)
        readings = {r for terms in self._terms.values() for term in terms for r in term.readings}
        alone = tuple(Term((reading,)) for reading in recipe.readings if reading in readings)
        self._reader = Encoder(replace(recipe, terms=alone, keys=np.empty(0, np.uint64)))

    def count(self, batch: Batch) -> Ints:
        """For each of `names`, the rows of a batch that the model has scored."""
        encoder, n_rows = self._encoder, batch.table.num_rows
        if isinstance(encoder, Numbered):
            assert batch.matrix is not None
            indices = batch.matrix.indices
            lacking = self._lacks(np.where(indices < len(self._coef), indices, -1))
            return np.array([np.count_nonzero(_rows_with(lacking, batch.matrix.indptr))])
        read = self._reader.read(batch.select(self._reader.names), []) if self.names else {}
        counts = np.zeros(len(self.names), np.int64)
        for k, name in enumerate(self.names):
            unseen = np.ones(n_rows, bool)
            for term in self._terms[name]:
                own = [read[reading] for reading in term.members]
                keyed = crossed(own, n_rows)
                columns = encoder.columns_of(term, keyed.keys)
                # A table of keys holds no zero weights, and key 0 is a missing cell that is new.
                lacking = self._lacks(columns) if encoder.recipe.keys is None else columns < 0
                unseen &= _rows_with(lacking | (keyed.keys == 0), keyed.indptr)
            counts[k] = np.count_nonzero(unseen)
        return counts

    def shares(self, counts: Ints, n_rows: int) -> dict[str, float | None]:
        """For every column that the model reads, with None where it cannot tell."""
        found = dict(zip(self.names, (counts / n_rows).tolist(), strict=True))
        return dict.fromkeys(self._encoder.names) | found

    def _lacks(self, columns: NDArray[Any]) -> NDArray[np.bool_]:
        lacking = columns < 0
        lacking[~lacking] = ~self._coef[columns[~lacking]].any(axis=1)
        return lacking


def _coarseness(term: Term) -> int:
    return _FINEST_FIRST.index(term.readings[0].kind)


def _rows_with(entries: NDArray[np.bool_], indptr: Indptr) -> NDArray[np.bool_]:
    return entries if indptr is None else np.diff(np.append(0, entries.cumsum())[indptr]) > 0
