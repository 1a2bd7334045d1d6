"""What the training loop and a solver tell each other.

A solver is a function `solve(objective, start, settings, report) -> Iterate`. It calls `report`
after each epoch, and returns when that says to, or sooner if it can do no more.
"""

from collections.abc import Callable
from dataclasses import dataclass

from .._core.arrays import Floats
from .._core.loss import Evaluation
from .._core.objective import Objective
from .._core.shards import Kept
from .settings import Settings


@dataclass(frozen=True)
class Iterate:
    """A point, with probabilities for the rows and the loss's gradient at those probabilities.

    The probabilities need not be the point's own: SAGA's memory is a better dual point.
    """

    point: Floats
    probabilities: Kept
    gradient: Floats

    @classmethod
    def of(cls, point: Floats, at: Evaluation) -> "Iterate":
        return cls(point, at.probabilities, at.gradient)


@dataclass(frozen=True)
class Progress:
    """What a solver knows after an epoch without reading the rows again."""

    value: float
    distance: float
    iterate: Iterate
    # How far the rows' residuals moved in the epoch, as a root mean square.
    drift: float = 0.0
    # The rows' summed loss, each just before it was learned from.
    running_loss: float | None = None


Report = Callable[[Progress], bool]
Solver = Callable[[Objective, Iterate, Settings, Report], Iterate]


def evaluated(objective: Objective, point: Floats) -> tuple[Iterate, float]:
    """A point with its own probabilities, and its objective."""
    at = objective.loss.evaluate(point)
    return Iterate.of(point, at), at.value + objective.penalty.value(point)


def extrapolated(point: Floats, move: Floats, stop_at_zero: bool) -> Floats:
    """`point + move`, written over `move`. With L1, no coefficient leaves zero or passes it."""
    move += point
    if stop_at_zero:
        move[:-1] *= move[:-1] * point[:-1] > 0
    return move
