"""SAGA's step sizes."""

import math

import numpy as np

from .._glm import Ints, Objective, PerPart, aligned

# A feature's step falls with its count to this power. Steeper favours rare ids, but stalls along
# the directions in which one-hot fields are collinear.
_COUNT_POWER = -0.35
# A row's strain is its curvature times its features' summed steps. This is their mean, at first and
# at most. More is noisier, and less is slower along flat directions.
_FIRST_STRAIN, _MOST_STRAIN = 0.4, 30.0
# Steps grow while an epoch's squared move over its divergence is above this share of the strain,
# up to a limit. The memory lags behind long steps, and with a lower one L1 swings for ever.
_BALANCE, _MOST_BALANCE = 0.4, 0.8


class Steps:
    """A feature's step is `scale` times its shape, before L2 shortens it.

    `lanes` is how many lanes have each feature, and `slope` the rows' mean curvature.
    """

    def __init__(
        self, objective: Objective, lanes: Ints, may_grow: bool, probabilities: PerPart
    ) -> None:
        loss, n_lanes = objective.loss, objective.loss.shards.n_lanes
        self.penalty, self.squares = objective.penalty, loss.columns.squares
        self.total_weight, self._n_rows = loss.total_weight, loss.n_rows
        self.lanes = np.empty(loss.width + 1, np.uint16)
        self.lanes[:-1], self.lanes[-1] = lanes.clip(1, n_lanes), n_lanes
        shapes = self.shapes = aligned(loss.width + 1, np.float32)
        shapes[:-1], shapes[-1] = loss.columns.entries, loss.n_rows
        np.power(np.maximum(shapes, 1, out=shapes), _COUNT_POWER, out=shapes)
        if loss.has_values or loss.n_dense:
            # As if each column were scaled to values of about 1.
            squares = loss.columns.squares / np.maximum(loss.columns.weight, 1e-300)
            shapes[:-1] /= np.maximum(squares, 1e-30)
        shapes[-1] *= objective.fit_intercept
        norm = np.einsum("j,j", shapes[:-1], loss.columns.squares)
        self._norm = max(float(norm) + float(shapes[-1]) * loss.total_weight, 1e-300)
        # Joining lanes averages their noise away, so they can take longer steps.
        self._strain = self._first = _FIRST_STRAIN * min(math.sqrt(n_lanes), 2.5)
        self._most = _MOST_STRAIN if may_grow else self._strain
        # Collinear features overshoot together, which many lanes leave less room for.
        self.caution = min(n_lanes / 2, 8)
        hessian = loss.intercept_derivatives(probabilities)[1]
        steepest = float(hessian.diagonal().max()) * min(loss.n_scores, 2)
        self.slope = max(steepest / loss.total_weight, 1e-12)

    @property
    def scale(self) -> float:
        return self._strain * self._n_rows / self.slope / self._norm

    def halve(self) -> None:
        """Take shorter steps, for good."""
        self._strain = self._most = self._strain / 2

    def adapt(self, slope: float, signal_to_noise: float) -> None:
        """Follow an epoch's mean curvature, and how far it moved for the noise that it made."""
        growth = (signal_to_noise / min(_BALANCE * self._strain, _MOST_BALANCE)) ** 0.4
        wanted = self._strain * min(max(growth, 0.7), 3)
        self._strain = min(max(wanted, 0.7 * self._first), self._most)
        self.slope = max(self.slope / 2, slope, 1e-100)
