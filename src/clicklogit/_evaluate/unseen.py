"""Counting the rows whose values training never saw.

A model keeps no values, only weights, so what is counted is a value without a weight.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features import Encoder, Numbered, Term, Transform, combine_keys
from .._glm import Floats, Indptr, KeyDictionary, Keys
from .._io import Batch

_FINEST_FIRST = ("value", "fine", "count1", "number1", "coarse", "hour", "weekday")


# For a column, a flag for each row that is unseen; and each row's key, if it is judged by value.
Marks = tuple[NDArray[np.bool_], Keys | None]


class Unseen:
    """Any thread may `mark` a batch, and one thread then adds the marks.

    A column is judged by its finest term of its own. Without one it is judged by its crosses, and
    a value was seen if any row with it has a known combination. A linear term remembers nothing.
    """

    def __init__(self, encoder: Encoder | Numbered, coef: Floats) -> None:
        self._encoder, self._coef = encoder, coef
        self._counts: Counter[str] = Counter()
        self._terms: dict[str, tuple[Transform, list[Term]]] = {}
        self._values: dict[
            str, tuple[KeyDictionary, KeyDictionary]
        ] = {}  # of flagged rows, and others
        self.crossed_only: list[str] = []
        if isinstance(encoder, Numbered):
            return
        recipe, uses = encoder.recipe, dict[Transform, list[Term]]()
        for term in recipe.keyed:
            for reading in term.transforms:
                uses.setdefault(reading, []).append(term)
        alone = {term.transforms[0]: [term] for term in recipe.keyed if len(term.transforms) == 1}
        for reading in sorted(uses, key=lambda r: (r not in alone, _FINEST_FIRST.index(r.kind))):
            if reading.column not in self._terms:
                self._terms[reading.column] = reading, alone.get(reading, uses[reading])
                self.crossed_only += [] if reading in alone else [reading.column]
        needed = (r for _, terms in self._terms.values() for term in terms for r in term.transforms)
        terms = tuple(Term((reading,)) for reading in dict.fromkeys(needed))
        self._reader = Encoder(replace(recipe, terms=terms, keys=np.empty(0, np.uint64)))

    def mark(self, batch: Batch) -> dict[str, Marks]:
        """The batch is one that the model has scored."""
        encoder, n_rows = self._encoder, batch.table.num_rows
        if isinstance(encoder, Numbered):
            assert batch.matrix is not None
            indices = batch.matrix.indices
            lacking = self._lacks(np.where(indices < len(self._coef), indices, -1))
            return {"features": (_rows_with(lacking, batch.matrix.indptr), None)}
        read, marks = self._reader.read(batch.select(self._reader.names), []), {}
        for name, (reading, terms) in self._terms.items():
            unseen = np.ones(n_rows, bool)
            for term in terms:
                keyed = combine_keys([read[member] for member in term.members], n_rows)
                columns = encoder.columns_of(term, keyed.keys)
                # A table of keys holds no zero weights, and key 0 is a missing cell that is new.
                lacking = self._lacks(columns) if encoder.recipe.keys is None else columns < 0
                lacking |= keyed.keys == 0
                if read[reading].indptr is None:
                    unseen &= ~_rows_with(~lacking, keyed.indptr)
                else:
                    unseen &= _rows_with(lacking, keyed.indptr)
            by_value = len(terms[0].transforms) > 1 and read[reading].indptr is None
            marks[name] = unseen, read[reading].keys if by_value else None
        return marks

    def add(self, marks: dict[str, Marks]) -> None:
        for name, (unseen, keys) in marks.items():
            self._counts[name] += int(np.count_nonzero(unseen))
            if keys is not None:
                doubted, seen = self._values.setdefault(name, (KeyDictionary(), KeyDictionary()))
                doubted.add(keys[unseen])
                seen.add(keys[~unseen])

    def shares(self, n_rows: int) -> dict[str, float | None]:
        """For every column that the model reads, with None where it cannot tell."""
        counts = dict(self._counts)
        for name, (doubted, seen) in self._values.items():
            keys, rows = doubted.listed()
            counts[name] = int(rows[~np.isin(keys, seen.listed()[0])].sum())
        return dict.fromkeys(self._encoder.names) | {k: n / n_rows for k, n in counts.items()}

    def _lacks(self, columns: NDArray[Any]) -> NDArray[np.bool_]:
        lacking = columns < 0
        lacking[~lacking] = ~self._coef[columns[~lacking]].any(axis=1)
        return lacking


def _rows_with(entries: NDArray[np.bool_], indptr: Indptr) -> NDArray[np.bool_]:
    return entries if indptr is None else np.diff(np.append(0, entries.cumsum())[indptr]) > 0
