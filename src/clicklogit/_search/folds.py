"""One model for each fold of the rows, all fitted together a term at a time."""

from collections.abc import Mapping, Set

import numpy as np

from .._glm import Floats, aligned, stop_if_cancelled
from .._kernels import ablation, backfit
from .sample import Cases, Members, Splits
from .terms import N_FOLDS, Design, Singles, Term, pairs_by_fold

_NO_PENALTY, _INFINITE_PENALTY = 1e-6, 1e20
# With this, a step is close to the logarithm of clicks over expected clicks, up to a ratio of 10.
_DAMPING = 1 / 3
# The share of the loss that all the terms dropped at one time may have saved.
_NEGLIGIBLE = 5e-4
# The kernel keeps the odds within about this many factors of e from 1.
_MAX_SCORE = 35

# Each row's fitted and held-out residuals in every fold, and its curvature.
Residuals = tuple[Singles, Singles]


def predict(odds: Singles, copies: int) -> Singles:
    """The probabilities of rows, of which each run of `copies` shares a softmax."""
    if copies == 1:
        return odds / (odds + np.float32(1))
    return odds / np.einsum("ik->i", odds.reshape(-1, copies)).repeat(copies)


def log_losses(odds: Singles, targets: Singles, copies: int) -> Singles:
    if copies == 1:
        # As exact as `log1p`, which NumPy does not vectorise on every processor.
        totals = odds + np.float32(1)
        return np.log(totals) + (odds - (totals - 1)) / totals - targets * np.log(odds)
    return -targets * np.log(predict(odds, copies))


class Folds:
    """The folds' models, and what they predict for the rows that they hold out.

    A held-out span gets an intercept of its own, its `span_shifts`. The base rates of eight spans
    are only eight observations, whose luck would otherwise outweigh all that the rows say of any
    term that changes with time.
    """

    def __init__(self, cases: Cases, splits: Splits, fit_intercept: bool) -> None:
        self.cases, self.splits = cases, splits
        self.n_rows = n_rows = len(cases.targets)
        self.terms: dict[Members, Term] = {}
        self._fit_intercept = fit_intercept
        ones = Design(cases.classes, np.ones(n_rows, np.float32))
        self._intercepts = [Term(ones, _NO_PENALTY)] if fit_intercept else []

        self.parts = splits.parts.repeat(cases.copies)
        self.row_folds = splits.held_out.argmax(axis=1)[self.parts]
        self.targets = cases.targets.astype(np.float32)
        self.weights = cases.weights.astype(np.float32)
        labels = np.stack([self.targets, self.weights, self.parts], axis=1, dtype=np.float32)
        self._state = pairs_by_fold(n_rows)
        self.odds = self._state[:, :N_FOLDS]
        self.odds[:] = np.exp(cases.scores.clip(-_MAX_SCORE, _MAX_SCORE))[:, None]
        self._by_part = np.hstack([splits.fitted, splits.held_out], dtype=np.float32)
        self._rows = self._state, labels, self._by_part, cases.copies
        self._held_out = np.arange(n_rows) * (2 * N_FOLDS) + self.row_folds
        self._work = aligned((0, N_FOLDS), np.float32)

        # The rows that share an intercept: those of one score, in one span or in none.
        spans = np.where(splits.is_span, np.arange(N_FOLDS), N_FOLDS)[self.row_folds]
        self.strata = spans * cases.classes.size + cases.classes.codes
        self.span_shifts = np.zeros((N_FOLDS + 1, cases.classes.size))

    def add_first_terms(self, factors: Mapping[Members, float], common_penalty: float) -> None:
        first = common_penalty * self.dispersion()
        for members, factor in factors.items():
            design = self.cases.design(members)
            # A linear transform is standardised, so its weight is about as large as a category's.
            self.terms[members] = Term(design, first * (factor if design.values is None else 1))

    def reweigh(self, fitted: Floats) -> None:
        """Give the parts other weights in the fits."""
        self._by_part[:, :N_FOLDS] = fitted

    def _step(self, term: Term, penalty: float, damping: float) -> None:
        stop_if_cancelled()
        design, rule = term.design, (term.weights, penalty, damping, term.slope)
        term.slope[:] = 0
        if design.is_categorical:
            if len(self._work) < 4 * design.codes.size:
                self._work = aligned((4 * design.codes.size, N_FOLDS), np.float32)
            backfit.step_codes(self._rows, design.entries, *rule, self._fit_intercept, self._work)
        else:
            starts, rows = design.groups
            backfit.step_columns(self._rows, starts, rows, design.grouped_values, *rule)

    def fit(self, term: Term) -> None:
        """One step in a term, with the others frozen."""
        self._step(term, term.penalty, _DAMPING)

    def sweep(self) -> None:
        """One step in each term, from the coarsest."""
        for term in self._intercepts + sorted(self.terms.values(), key=lambda t: len(t.weights)):
            self.fit(term)
        if self._fit_intercept and self.splits.is_span.any():
            self._shift_spans()

    def _shift_spans(self) -> None:
        """A step under a standard normal prior, which keeps a span without clicks finite."""
        residual, curvature = self.residual_and_curvature()
        descent = self.sum_strata(residual) - self.span_shifts.ravel()
        step = descent / (self.sum_strata(curvature) + 1 + _DAMPING * np.abs(descent))
        step.reshape(self.span_shifts.shape)[N_FOLDS] = 0
        self.span_shifts += step.reshape(self.span_shifts.shape)
        self._state.ravel()[self._held_out] *= np.exp(step, dtype=np.float32)[self.strata]

    def sum_strata(self, values: Singles) -> Floats:
        sums = np.zeros((ablation.N_TURNS, self.span_shifts.size))
        ablation.sum_strata(self.strata, values, sums)
        return sums.sum(axis=0)

    def held_out_odds(self) -> Singles:
        return self._state.take(self._held_out)

    def _predict_held_out(self) -> Singles:
        return predict(self.held_out_odds(), self.cases.copies)

    def loss(self) -> float:
        """The summed loss of the rows, each under the model that holds it out."""
        losses = log_losses(self.held_out_odds(), self.targets, self.cases.copies)
        return float((losses * self.weights).sum(dtype=np.float64))

    def residual_and_curvature(self) -> tuple[Singles, Singles]:
        p = self._predict_held_out()
        return self.weights * (self.targets - p), self.weights * p * (np.float32(1) - p)

    def squared_error(self) -> float:
        return float(np.square(self.residual_and_curvature()[0]).sum())

    def dispersion(self) -> float:
        """The residuals' variance over their curvature: how much of the loss is worth one nat."""
        residual, curvature = self.residual_and_curvature()
        return float((np.square(residual).sum() + 1e-9) / (curvature.sum() + 1e-9))

    def prune(self, required: Set[Members]) -> dict[Members, float]:
        """Drop terms that save next to nothing, one by one, and return what each other saves.

        That is how far the loss would rise without the term, if only the intercepts made up for it.
        """
        p, curvature = self._predict_held_out(), self.residual_and_curvature()[1]
        scales = self._fit_intercept / (self.sum_strata(curvature) + 1e-9)
        least = _NEGLIGIBLE * self.loss() / max(len(self.terms), 1)
        savings = {}
        for members in sorted(self.terms, key=lambda m: -len(self.terms[m].weights)):
            term = self.terms[members]
            effects = term.design.scores(term.weights, self.row_folds)
            means = (self.sum_strata(effects * curvature) * scales).astype(np.float32)
            shifts = (means.take(self.strata) - effects).clip(-_MAX_SCORE, _MAX_SCORE)
            saved = ablation.sum_loss_changes(
                p, self.targets, self.weights, shifts, self.cases.copies
            )
            if saved > least or members in required:
                savings[members] = saved
                continue
            self._step(self.terms.pop(members), _INFINITE_PENALTY, 0)
            p = self._predict_held_out()
        return savings

    def residuals(self, out: Residuals) -> None:
        backfit.residuals(self._rows, *out)
