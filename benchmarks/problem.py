"""A fitting problem and its objective, in NumPy and SciPy alone, so that it can judge anyone."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import entr, logsumexp, softmax

ACCURACY = 1e-4

Coefficients = tuple[np.ndarray, np.ndarray]  # (n_scores, width) and (n_scores,)


@dataclass(frozen=True)
class Problem:
    """Minimise the summed log loss plus ``(r |W|_1 + (1 - r) / 2 |W|_2^2) / C``."""

    X: sp.csr_matrix
    y: np.ndarray  # class numbers from 0
    C: float
    l1_ratio: float = 0.0
    fit_intercept: bool = False

    @property
    def n_classes(self) -> int:
        return int(self.y.max()) + 1

    @property
    def parameters(self) -> dict:
        """The arguments that state this problem to scikit-learn or clicklogit."""
        return {"C": self.C, "l1_ratio": self.l1_ratio, "fit_intercept": self.fit_intercept}

    @property
    def penalty(self) -> str:
        return {0: "l2", 1: "l1"}.get(self.l1_ratio, "elasticnet")

    def objective(self, coef: np.ndarray, intercept: np.ndarray) -> float:
        coef = coef.astype(np.float64)
        scores = self._scores(coef, intercept)
        loss = logsumexp(scores, axis=1) - scores[np.arange(len(self.y)), self.y]
        penalty = self.l1_ratio * np.abs(coef).sum() + (1 - self.l1_ratio) / 2 * (coef**2).sum()
        return float(loss.sum() + penalty / self.C)

    def lower_bound(self, coef: np.ndarray, intercept: np.ndarray) -> float:
        """The dual objective at these coefficients' probabilities: no model scores below it."""
        truth = np.eye(self.n_classes)[self.y]
        predicted = softmax(self._scores(coef, intercept), axis=1)
        # With an intercept, a dual point predicts each class's total exactly.
        for _ in range(50 if self.fit_intercept else 0):
            predicted *= truth.sum(axis=0) / predicted.sum(axis=0)
            predicted /= predicted.sum(axis=1, keepdims=True)
        residual = predicted - truth
        pull = self.C * np.abs(self.X.T @ residual[:, -len(coef) :])
        if self.l1_ratio == 1:
            return float(entr(np.clip(truth + residual / max(1, pull.max()), 0, 1)).sum())
        excess = np.maximum(pull - self.l1_ratio, 0)
        return float(entr(predicted).sum() - (excess**2).sum() / (2 * self.C * (1 - self.l1_ratio)))

    def _scores(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        scores = self.X @ coef.T + (intercept if self.fit_intercept else 0)
        return np.hstack([np.zeros_like(scores), scores]) if self.n_classes == 2 else scores
