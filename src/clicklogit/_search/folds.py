"""One model for each fold of the rows, all fitted together a term at a time."""

from collections.abc import Set

import numpy as np

from .._core.arrays import aligned
from .._core.threads import stop_if_cancelled
from .._kernels import backfit
from .binary import Binary
from .sample import Members, Singles
from .terms import N_FOLDS, Design, Term, pairs_by_fold

_NO_PENALTY, _INFINITE_PENALTY = 1e-6, 1e20
# With this, a step is close to the logarithm of clicks over expected clicks, up to a ratio of 10.
_DAMPING = 1 / 3
# The share of the loss that all the terms dropped at one time may have saved.
_NEGLIGIBLE = 5e-4

# Each row's fitted and held-out residuals in every fold, and its curvature.
Residuals = tuple[Singles, Singles]


class Folds:
    """Each fold's model holds out a run of consecutive rows."""

    def __init__(self, rows: Binary, fit_intercept: bool) -> None:
        self.n_rows = n_rows = len(rows.targets)
        self.terms: dict[Members, Term] = {}
        self._levels = fit_intercept
        ones = Design(rows.intercepts, np.ones(n_rows, np.float32))
        self._intercepts = [Term(ones, _NO_PENALTY)] if fit_intercept else []
        self._folds = np.arange(n_rows) * N_FOLDS // n_rows
        self._targets = rows.targets.astype(np.float32)
        self._weights = rows.weights.astype(np.float32)
        labels = np.stack([self._targets, self._weights, self._folds], axis=1, dtype=np.float32)
        held = np.eye(N_FOLDS, dtype=np.float32)
        parts = np.hstack([1 - held, held])
        scores = rows.offsets
        if fit_intercept:
            rate = np.average(rows.targets, weights=rows.weights).clip(1e-9, 1 - 1e-9)
            scores = scores + np.log(rate / (1 - rate)) - np.average(scores, weights=rows.weights)
        self._state = pairs_by_fold(n_rows)
        self._state[:, :N_FOLDS] = np.exp(scores.clip(-30, 30))[:, None]
        self._rows = self._state, labels, parts
        self._held = np.arange(n_rows) * (2 * N_FOLDS) + self._folds
        self._work = aligned((0, N_FOLDS), np.float32)

    def _step(self, term: Term, penalty: float, damping: float) -> None:
        stop_if_cancelled()
        design, rule = term.design, (term.weights, penalty, damping, term.slope)
        term.slope[:] = 0
        if design.values is None and design.codes.indptr is None:
            if len(self._work) < 4 * design.codes.size:
                self._work = aligned((4 * design.codes.size, N_FOLDS), np.float32)
            backfit.step_codes(self._rows, design.entries, *rule, self._levels, self._work)
        else:
            starts, places = design.groups
            backfit.step_columns(self._rows, starts, places, design.grouped_values, *rule)

    def fit(self, term: Term) -> None:
        """One step in a term, with the others frozen."""
        self._step(term, term.penalty, _DAMPING)

    def sweep(self) -> None:
        """One step in each term, from the coarsest."""
        for term in self._intercepts + sorted(self.terms.values(), key=lambda t: len(t.weights)):
            self.fit(term)

    def _held_scores(self) -> Singles:
        return np.log(self._state.take(self._held))

    def _loss(self, scores: Singles) -> float:
        each = np.log1p(np.exp(-np.abs(scores))) + scores * ((scores > 0) - self._targets)
        return float((each * self._weights).sum(dtype=np.float64))

    def loss(self) -> float:
        """The summed loss of the rows, each under the model that holds it out."""
        return self._loss(self._held_scores())

    def _residual_and_curvature(self) -> tuple[Singles, Singles]:
        odds = self._state.take(self._held)
        rest = np.reciprocal(odds + np.float32(1))
        p = odds * rest
        return self._weights * (self._targets - p), self._weights * p * rest

    def dispersion(self) -> float:
        """The residuals' variance over their curvature: how much of the loss is worth one nat."""
        residual, curvature = self._residual_and_curvature()
        return float((np.square(residual).sum() + 1e-9) / (curvature.sum() + 1e-9))

    def prune(self, required: Set[Members]) -> dict[Members, float]:
        """Drop terms that save next to nothing, one by one, and return what each other saves.

        That is how far the loss would rise without the term, with the other terms as they are.
        """
        scores, savings = self._held_scores(), {}
        loss, curvature = self._loss(scores), self._residual_and_curvature()[1]
        shares = curvature * (self._levels / (curvature.sum() + 1e-9))
        least = _NEGLIGIBLE * loss / max(len(self.terms), 1)
        for members in sorted(self.terms, key=lambda m: -len(self.terms[m].weights)):
            term = self.terms[members]
            own = term.design.scores(term.weights, self._folds)
            saved = self._loss(scores - own + (own * shares).sum()) - loss
            if saved > least or members in required:
                savings[members] = saved
                continue
            self._step(self.terms.pop(members), _INFINITE_PENALTY, 0)
            scores = self._held_scores()
            loss = self._loss(scores)
        return savings

    def residuals(self, out: Residuals) -> None:
        backfit.residuals(self._rows, *out)
