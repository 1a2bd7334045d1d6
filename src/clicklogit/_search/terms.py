"""A term's weights in every fold's model, and the step that fits them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import aligned, plain
from .._core.codes import Codes
from .._kernels import backfit, crosses
from .sample import Singles

N_FOLDS = backfit.N_FOLDS
# Each row's residual and curvature, and how far its score has moved since, in every fold.
Quadratic = tuple[Singles, Singles, Singles]


def by_fold(n_rows: int) -> Singles:
    return aligned((n_rows, N_FOLDS), np.float32, zero=True)


@dataclass(frozen=True)
class Design:
    """A term's columns: one for each code, which holds 1 or else the row's one of `values`."""

    codes: Codes
    values: Singles | None = None

    @cached_property
    def entries(self) -> NDArray[np.int32]:
        return plain(self.codes.codes, np.int32)

    @cached_property
    def groups(self) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Where each code's rows start, and those rows."""
        codes = self.codes
        owners = np.arange(codes.n_rows, dtype=np.int32)
        if codes.indptr is not None:
            owners = owners.repeat(np.diff(codes.indptr))
        starts = np.append(0, np.bincount(self.entries, minlength=codes.size).cumsum())
        rows = np.empty_like(owners)
        crosses.group(self.entries, owners, starts[:-1].copy(), rows)
        return starts, rows

    @cached_property
    def _grouped_values(self) -> Singles:
        rows = self.groups[1]
        return np.ones(len(rows), np.float32) if self.values is None else self.values[rows]

    def step(self, quadratic: Quadratic, weights: Singles, penalty: float, levels: bool) -> None:
        """Fit `weights` with every other term frozen, but for the intercept if it `levels`."""
        if self.values is None and self.codes.indptr is None:
            work = np.empty((2 * len(weights), N_FOLDS), np.float32)
            backfit.step_codes(quadratic, self.entries, weights, penalty, levels, work)
        else:
            backfit.step_columns(quadratic, *self.groups, self._grouped_values, weights, penalty)


class Term:
    """`adjoint` is the term's part of `H^-1 g`, with `g` the descent of the held-out loss."""

    def __init__(self, design: Design, penalty: float) -> None:
        self.design, self.penalty, self.home = design, penalty, penalty
        self.weights, self.adjoint = by_fold(design.codes.size), by_fold(design.codes.size)
        self.rate, self.last = 1.0, 0.0
