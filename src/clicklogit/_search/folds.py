"""One model for each fold of the rows, all fitted together a term at a time."""

from itertools import pairwise

import numpy as np

from .._core.threads import stop_if_cancelled
from .binary import Binary
from .sample import Members, Singles
from .terms import N_FOLDS, Design, Term, by_fold

_NO_PENALTY, _INFINITE_PENALTY = 1e-6, 1e20
# Newton's step overshoots where a rare class turns up, so no row asks for a longer move than this.
_REACH = 3


class Folds:
    """Each fold's model holds out a run of consecutive rows."""

    def __init__(self, rows: Binary, fit_intercept: bool) -> None:
        self.n_rows = n_rows = len(rows.targets)
        self.terms: dict[Members, Term] = {}
        self._levels = fit_intercept
        ones = Design(rows.intercepts, np.ones(n_rows, np.float32))
        self._intercept = Term(ones, _NO_PENALTY if fit_intercept else _INFINITE_PENALTY)
        self._targets = rows.targets.astype(np.float32)
        self._weights = rows.weights.astype(np.float32)
        cuts = np.arange(N_FOLDS + 1) * n_rows // N_FOLDS
        self._held = [(slice(*span), fold) for fold, span in enumerate(pairwise(cuts))]
        self._scores, self._adjoint, self._move = (by_fold(n_rows) for _ in range(3))
        self._residual, self._held_residual, self._curvature = (by_fold(n_rows) for _ in range(3))
        self._wide_targets = self._targets.repeat(N_FOLDS).reshape(-1, N_FOLDS)
        self._fit_weights = self._weights.repeat(N_FOLDS).reshape(-1, N_FOLDS)
        for held in self._held:
            self._fit_weights[held] = 0
        self._scores += rows.offsets[:, None]
        if fit_intercept:
            rate = np.average(rows.targets, weights=rows.weights).clip(1e-9, 1 - 1e-9)
            self._scores += np.log(rate / (1 - rate)) - np.average(rows.offsets, None, rows.weights)
        self._linearise()

    def _held_out(self, array: Singles) -> Singles:
        return np.concatenate([array[held] for held in self._held])

    def _linearise(self) -> None:
        p = np.negative(self._scores, out=self._move)
        np.exp(np.minimum(p, 50, out=p), out=p)
        np.reciprocal(np.add(p, 1, out=p), out=p)
        np.subtract(self._wide_targets, p, out=self._residual)
        for held in self._held:
            self._held_residual[held] = self._residual[held] * self._weights[held[0]]
        self._residual *= self._fit_weights
        np.subtract(1, p, out=self._curvature)
        self._curvature *= p
        self._curvature *= self._fit_weights
        self._move[:] = 0

    def _ordered(self) -> list[Term]:
        return [self._intercept, *sorted(self.terms.values(), key=lambda t: t.design.codes.size)]

    def fit(self, terms: list[Term] | None = None) -> None:
        """One sweep towards each fold's optimum, in `terms` or in all."""
        damped = np.abs(self._residual)
        damped *= 1 / _REACH
        np.maximum(damped, self._curvature, out=damped)
        quadratic = self._residual, damped, self._move
        for term in terms or self._ordered():
            stop_if_cancelled()
            term.design.step(quadratic, term.weights, term.penalty, self._levels)
        self._scores += self._move
        self._linearise()

    def fit_adjoint(self, terms: list[Term] | None = None) -> None:
        """One sweep towards each fold's adjoint."""
        quadratic = self._held_residual, self._curvature, self._adjoint
        for term in terms or self._ordered():
            stop_if_cancelled()
            term.design.step(quadratic, term.adjoint, term.penalty, self._levels)

    def _loss(self, scores: Singles) -> float:
        each = np.log1p(np.exp(-np.abs(scores))) + scores * ((scores > 0) - self._targets)
        return float((each * self._weights).sum(dtype=np.float64))

    def loss(self) -> float:
        """The summed loss of the rows, each under the model that holds it out."""
        return self._loss(self._held_out(self._scores))

    def dispersion(self) -> float:
        """The residuals' variance over their curvature: how much of the loss is worth one nat."""
        squares = np.square(self._held_out(self._held_residual)).sum(dtype=np.float64)
        curvature = self._curvature.sum() / (N_FOLDS - 1)
        return float((squares + 1e-9) / (curvature + 1e-9))

    def savings(self) -> dict[Members, float]:
        """How far the loss would rise without each term, with the other terms as they are."""
        scores, savings = self._held_out(self._scores), {}
        loss = self._loss(scores)
        quadratic = self._residual, self._curvature, self._move
        for members, term in self.terms.items():
            term.design.step(quadratic, term.weights.copy(), _INFINITE_PENALTY, self._levels)
            savings[members] = self._loss(scores + self._held_out(self._move)) - loss
            self._move[:] = 0
        return savings

    def drop(self, dropped: list[Members]) -> None:
        terms = [self.terms.pop(members) for members in dropped]
        for term in terms:
            term.penalty = _INFINITE_PENALTY
        if terms:
            self.fit(terms)
            self.fit_adjoint(terms)

    def residuals(self, out: Singles) -> None:
        """Write each row as the kernel that scores crosses reads it.

        The adjoint takes from the held-out residuals what the other terms would give back.
        """
        out[:, :N_FOLDS] = self._residual
        out[:, N_FOLDS : 2 * N_FOLDS] = self._held_residual - self._curvature * self._adjoint
        out[:, 2 * N_FOLDS] = np.einsum("ik->i", self._curvature) / N_FOLDS
