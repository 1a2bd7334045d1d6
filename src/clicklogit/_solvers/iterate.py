"""What the training loop and a solver tell each other, and the steps that solvers share.

A solver is a generator `epochs(objective, start, settings)`. It yields after each epoch, for as
long as the loop asks. The next epoch may write over the last one's probabilities and gradient.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .._glm import Evaluation, Floats, Objective, PerPart
from .settings import Settings

# The share by which two sums of the objective can differ for no reason but their rounding.
ROUNDING = 1e-13


@dataclass(frozen=True)
class Iterate:
    """A point, with probabilities for the rows and the loss's gradient at those probabilities.

    The probabilities need not be the point's own: SAGA's gradient table is a better dual point.
    """

    point: Floats
    probabilities: PerPart
    gradient: Floats

    @classmethod
    def of(cls, point: Floats, at: Evaluation) -> "Iterate":
        return cls(point, at.probabilities, at.gradient)


@dataclass(frozen=True)
class Epoch:
    """What a solver knows after an epoch without reading the rows again."""

    value: float
    # Of the relative suboptimality.
    estimate: float
    iterate: Iterate
    # How far the rows' residuals moved in the epoch, as a root mean square.
    residual_change: float = 0.0
    # The rows' summed loss, each just before it was learned from.
    running_loss: float | None = None
    # About how often the rows were read.
    passes: int = 2
    # Whether rounding leaves the solver nothing more to gain.
    exhausted: bool = False


Solver = Callable[[Objective, Iterate, Settings], Iterator[Epoch]]


def evaluate_point(objective: Objective, point: Floats) -> tuple[Iterate, float]:
    """A point with its own probabilities, and its objective."""
    at = objective.loss.evaluate(point)
    return Iterate.of(point, at), at.value + objective.penalty.value(point)


def try_move(
    objective: Objective, at: Iterate, value: float, move: Floats, decrease: float
) -> tuple[Iterate, float] | None:
    """The moved iterate and its value, if it gains a little of the predicted `decrease`."""
    trial, trial_value = evaluate_point(objective, at.point + move)
    # Near the optimum the decrease is lost in rounding, while the gradient still improves.
    if trial_value <= value - 1e-4 * max(decrease, 0) + ROUNDING * value:
        return trial, trial_value
    return None


def line_search(
    objective: Objective, at: Iterate, value: float, move: Floats, decrease: float
) -> tuple[Iterate, float, float]:
    """Armijo's line search. Returns the iterate, its value, and the share of the move taken."""
    for length in (1, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-6):
        if found := try_move(objective, at, value, length * move, length * decrease):
            return *found, length
    return at, value, 0


def orthant(point: Floats, slopes: Floats, l1: Floats) -> tuple[Floats, Floats, Floats]:
    """The sign that L1 holds each entry to, the slope with it, and which entries may move."""
    if not l1.any():
        return np.zeros((1, 1)), slopes, np.ones((1, 1))
    signs = np.sign(np.where(point != 0, point, -slopes)) * (l1 > 0)
    free = (point != 0) | (np.abs(slopes) >= l1)
    return signs, (slopes + l1 * signs) * free, free
