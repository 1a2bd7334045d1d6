"""Coordinates in which the objective is well scaled, for the second-order solvers."""

from dataclasses import dataclass

import numpy as np

from .._glm import Floats, Objective, PerPart
from .protocol import Iterate


@dataclass(frozen=True)
class Scaling:
    """The intercept absorbs each column's `means`, and `curvature` is the diagonal that remains.

    `spans` is how far a unit of a coefficient moves the scores of its rows.
    """

    means: Floats
    curvature: Floats
    spans: Floats

    @classmethod
    def at(cls, objective: Objective, probabilities: PerPart) -> "Scaling":
        loss, columns = objective.loss, objective.loss.columns
        # Sums around the plain mean keep their digits when a column's spread is small beside it.
        centres = columns.total / np.maximum(columns.weight, 1e-300)
        sums = loss.hessian_diagonal(probabilities, centres)
        present, first, second = (sums[:-1, power] for power in range(3))
        whole = np.maximum(sums[-1, 0], 1e-30 * loss.total_weight)
        centres = centres[:, None]
        means = (first + centres * present) / whole * objective.fit_intercept
        off = centres - means
        absent = np.maximum(whole - present, 0)
        spread = second + off * (2 * first + off * present) + absent * means**2
        # A column that repeats the intercept has no spread but rounding.
        spread = np.maximum(spread, 1e-22 * present * centres**2)
        curvature = np.vstack([spread, whole])
        curvature += objective.penalty.strengths(loss.width)[1]
        # Where the rows have become certain, only a floor keeps steps finite.
        floor = 1e-12 * whole / loss.total_weight * np.append(columns.spread, 0)[:, None]
        curvature = np.maximum(curvature, floor + 1e-200)
        spans = np.sqrt(columns.spread / np.maximum(columns.weight, 1e-300))
        return cls(means, curvature, np.append(spans, 1)[:, None])

    def gradient_in(self, gradient: Floats) -> Floats:
        """A gradient, as seen from the centred coordinates."""
        centred = gradient.copy()
        centred[:-1] -= self.means * gradient[-1]
        return centred

    def smooth_gradient(self, objective: Objective, at: Iterate) -> Floats:
        """The gradient of the loss and of the L2 part, in the centred coordinates."""
        gradient = self.gradient_in(at.gradient)
        gradient += objective.penalty.strengths(objective.loss.width)[1] * at.point
        gradient[-1] *= objective.fit_intercept
        return gradient

    def move_out(self, move: Floats) -> Floats:
        """Turn a move in the centred coordinates into one of the point, in place."""
        move[-1] -= np.einsum("jc,jc->c", self.means, move[:-1])
        return move
