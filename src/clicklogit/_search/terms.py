"""A term's columns, and its weights in every fold's model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._glm import Codes, aligned, plain
from .._kernels import ablation, backfit, crosses

Singles = NDArray[np.float32]
# Where each code's rows start, and those rows.
Groups = tuple[NDArray[np.int64], NDArray[np.int32]]

N_FOLDS = backfit.N_FOLDS


def pairs_by_fold(count: int) -> Singles:
    """Zeros: a row has a number for each fold's model, and then one for each fold's adjoint."""
    return aligned((count, 2 * N_FOLDS), np.float32, zero=True)


@dataclass(frozen=True)
class Design:
    """A term's columns: one for each code, which holds 1 or else the row's one of `values`."""

    codes: Codes
    values: Singles | None = None

    @cached_property
    def entries(self) -> NDArray[np.int32]:
        return plain(self.codes.codes, np.int32)

    @property
    def is_categorical(self) -> bool:
        """Whether each row has one code, and no value."""
        return self.values is None and self.codes.indptr is None

    @property
    def _owners(self) -> NDArray[np.int32]:
        """Each entry's row."""
        rows, indptr = np.arange(self.codes.n_rows, dtype=np.int32), self.codes.indptr
        return rows if indptr is None else rows.repeat(np.diff(indptr))

    @cached_property
    def groups(self) -> Groups:
        starts = np.append(0, np.bincount(self.entries, minlength=self.codes.size).cumsum())
        rows = np.empty_like(self.entries)
        crosses.group(self.entries, self._owners, starts[:-1].copy(), rows)
        return starts, rows

    @cached_property
    def grouped_values(self) -> Singles:
        rows = self.groups[1]
        return np.ones(len(rows), np.float32) if self.values is None else self.values[rows]

    def scores(self, weights: Singles, folds: NDArray[np.intp]) -> Singles:
        """Each row's score in one of the `folds`."""
        scores = np.empty(len(folds), np.float32)
        ablation.write_scores(self.entries, self.codes.indptr, weights, folds, scores)
        return scores if self.values is None else scores * self.values


class Term:
    """A term's weights in each fold, and the state of its penalty's tuning.

    `common_penalty` is what it would have if all the terms shared one.
    """

    def __init__(self, design: Design, penalty: float) -> None:
        self.design = design
        self.penalty = self.common_penalty = penalty
        self.weights = pairs_by_fold(design.codes.size)
        self.slope = np.zeros((4, N_FOLDS), np.float32)
        self.rate, self.last_step = 1.0, 0.0
