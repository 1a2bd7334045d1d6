"""A dual point that proves a fit's distance where its own probabilities cannot.

Without an L2 part the dual has hard constraints: no gradient beyond L1, and none at all for an
unpenalised column. The probabilities that Newton's step predicts meet them exactly.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._glm import Floats, Gauge, Objective
from . import newton
from .direct import MOST_VARIABLES, Block
from .protocol import Iterate, descended, evaluated

_MOST_STEPS = 8


def decisive(objective: Objective, at: Iterate, passes: float) -> bool:
    """Whether a polish is the only way to a proof, or can solve for every coefficient in use.

    On one-hot rows, solving for a part of them costs about as many epochs as it saves.
    """
    if objective.penalty.strongly_convex or objective.penalty.spares_some:
        return objective.penalty.spares_some
    used = np.count_nonzero(at.point)
    return bool(
        used <= MOST_VARIABLES
        and used == np.count_nonzero(Block.affordable(objective, at, passes).only(at.point))
    )


def polished(objective: Objective, start: Iterate, tol: float, passes: float) -> Iterate:
    """A point no worse than the start's, with a dual point. A step costs about so many passes."""
    current, value = evaluated(objective, start.point)
    block = Block.affordable(objective, current, passes)
    step: Callable[[Iterate], tuple[Floats, float]] = block.newton_step
    only: Callable[[Floats], Floats] = block.only
    spared = objective.unpenalised[:, None]
    if (spared & (only(np.ones_like(start.point))[:-1] == 0)).any():
        step, only = partial(newton.accurate_step, objective), np.asarray
    elif not len(block.variables):
        return current
    for _ in range(_MOST_STEPS):
        dual, (move, fall) = current, step(current)
        current, value, length = descended(objective, current, value, move, fall)
        if not (length and fall > tol * value):
            break
    gauge = Gauge(objective)
    for left in reversed(range(_MOST_STEPS)):
        dual = Iterate.of(dual.point + move, objective.loss.dual(dual.probabilities, move))
        if not left or gauge.imbalance(only(dual.point), only(dual.gradient)) <= tol * value / 4:
            break
        # Probabilities that were cut off at 0 or 1 stay there, and the other rows make up for it.
        move = step(dual)[0]
    return Iterate(current.point, dual.probabilities, dual.gradient)
