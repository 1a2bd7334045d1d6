"""One model for each fold of the rows, all fitted together a term at a time."""

from collections.abc import Set

import numpy as np

from .._glm import aligned, stop_if_cancelled
from .._kernels import backfit
from .cases import Cases
from .sample import Members, Singles
from .terms import N_FOLDS, Design, Term, pairs_by_fold

_NO_PENALTY, _INFINITE_PENALTY = 1e-6, 1e20
# With this, a step is close to the logarithm of clicks over expected clicks, up to a ratio of 10.
_DAMPING = 1 / 3
# The share of the loss that all the terms dropped at one time may have saved.
_NEGLIGIBLE = 5e-4
# The kernel keeps the odds within about this many factors of e from 1.
_MOST_SCORE = 35

# Each row's fitted and held-out residuals in every fold, and its curvature.
Residuals = tuple[Singles, Singles]


class Folds:
    """Each fold's model holds out a run of consecutive rows.

    So if the rows are in time order, a value that lives for a short time earns nothing.
    """

    def __init__(self, cases: Cases, fit_intercept: bool) -> None:
        self.n_rows = n_rows = len(cases.targets)
        self.terms: dict[Members, Term] = {}
        self._levels, self._copies = fit_intercept, cases.copies
        ones = Design(cases.intercepts, np.ones(n_rows, np.float32))
        self._intercepts = [Term(ones, _NO_PENALTY)] if fit_intercept else []
        self._folds = np.arange(n_rows) // cases.copies * (cases.copies * N_FOLDS) // n_rows
        self._targets = cases.targets.astype(np.float32)
        self._weights = cases.weights.astype(np.float32)
        labels = np.stack([self._targets, self._weights, self._folds], axis=1, dtype=np.float32)
        held = np.eye(N_FOLDS, dtype=np.float32)
        self._state = pairs_by_fold(n_rows)
        self._state[:, :N_FOLDS] = np.exp(cases.scores.clip(-_MOST_SCORE, _MOST_SCORE))[:, None]
        self._rows = self._state, labels, np.hstack([1 - held, held]), cases.copies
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

    def _held_odds(self) -> Singles:
        return self._state.take(self._held)

    def _totals(self, odds: Singles) -> Singles:
        """What divides each row's odds to make a probability."""
        if self._copies == 1:
            return odds + np.float32(1)
        return np.einsum("ik->i", odds.reshape(-1, self._copies)).repeat(self._copies)

    def _loss(self, odds: Singles) -> float:
        if self._copies == 1:
            each = np.log1p(odds) - self._targets * np.log(odds)
        else:
            each = self._targets * np.log(self._totals(odds) / odds)
        return float((each * self._weights).sum(dtype=np.float64))

    def loss(self) -> float:
        """The summed loss of the rows, each under the model that holds it out."""
        return self._loss(self._held_odds())

    def _residual_and_curvature(self) -> tuple[Singles, Singles]:
        odds = self._held_odds()
        p = odds / self._totals(odds)
        return self._weights * (self._targets - p), self._weights * p * (np.float32(1) - p)

    def squared_error(self) -> float:
        return float(np.square(self._residual_and_curvature()[0]).sum())

    def dispersion(self) -> float:
        """The residuals' variance over their curvature: how much of the loss is worth one nat."""
        residual, curvature = self._residual_and_curvature()
        return float((np.square(residual).sum() + 1e-9) / (curvature.sum() + 1e-9))

    def prune(self, required: Set[Members]) -> dict[Members, float]:
        """Drop terms that save next to nothing, one by one, and return what each other saves.

        That is how far the loss would rise without the term, with the other terms as they are.
        """
        odds, savings = self._held_odds(), {}
        loss, curvature = self._loss(odds), self._residual_and_curvature()[1]
        shares = curvature * (self._levels / (curvature.sum() + 1e-9))
        least = _NEGLIGIBLE * loss / max(len(self.terms), 1)
        for members in sorted(self.terms, key=lambda m: -len(self.terms[m].weights)):
            term = self.terms[members]
            own = term.design.scores(term.weights, self._folds)
            change = ((own * shares).sum() - own).clip(-_MOST_SCORE, _MOST_SCORE)
            saved = self._loss(odds * np.exp(change)) - loss
            if saved > least or members in required:
                savings[members] = saved
                continue
            self._step(self.terms.pop(members), _INFINITE_PENALTY, 0)
            odds = self._held_odds()
            loss = self._loss(odds)
        return savings

    def residuals(self, out: Residuals) -> None:
        backfit.residuals(self._rows, *out)
