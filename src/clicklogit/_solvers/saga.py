"""SAGA's epochs: momentum between them, and recovery from a step too long."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from .._core.arrays import aligned
from .._core.distance import Gauge
from .._core.objective import Objective
from .._core.threads import run_all
from .._kernels.saga_features import compare_moves
from .order import epoch_seed
from .protocol import Epoch, Iterate, evaluated, extrapolated
from .saga_lanes import lanes_for
from .saga_steps import Steps
from .settings import Settings

# The share of an epoch's divergence that is left at its end.
_DIVERGENCE_LEFT = 0.3


def epochs(objective: Objective, start: Iterate, settings: Settings) -> Iterator[Epoch]:
    loss, penalty, gauge = objective.loss, objective.penalty, Gauge(objective)
    lanes = lanes_for(objective)
    steps = Steps(objective, lanes.limits, start.probabilities)
    if loss.has_values or loss.has_weights:
        steps.plan_visits(start.probabilities)
    best = last = current = start
    best_value, move = np.inf, loss.zeros()
    for number in count(1):
        ended, sums = lanes.run(current, steps, epoch_seed(settings.seed, number))
        running_loss, divergence, relative_steps, relative_squares = sums.tolist()
        passes: list[Callable[[], Any]] = [
            partial(gauge.excess, ended.point, ended.gradient),
            partial(compare_moves, ended.point, last.point, move, steps.sizes),
        ]
        excess, (old, shared, new) = run_all(lambda each: each(), passes, lanes.threads)
        value = running_loss + penalty.value(ended.point)
        if not value < min(2 * best_value, 1e200):
            steps.halve()
            # A running value can flatter its point, and no later epoch could then match it.
            best, best_value = evaluated(objective, best.point)
            last = current = best
            move[:] = 0
            yield Epoch(best_value, np.inf, best)
            continue
        if value < best_value:
            best, best_value = ended, value
        guess = gauge.relative(excess + _DIVERGENCE_LEFT * divergence, value)
        yield Epoch(value, guess, ended, math.sqrt(max(divergence, 0) / (2 * loss.total_weight)))

        last = current = ended
        if min(old, shared, new) > 0:
            # Successive epochs that move the same way are following a flat direction.
            cosine = shared / math.sqrt(old) / math.sqrt(new)
            push = np.multiply(move, lanes.momentum * cosine, out=aligned(move.shape))
            ahead = extrapolated(ended.point, push, penalty.sparse)
            current = Iterate(ahead, ended.probabilities, ended.gradient)
        current = lanes.prepared(current, steps, number)
        signal_to_noise = new / max(divergence, 1e-300)
        steps.adapt(
            number, relative_steps, relative_squares, signal_to_noise, current.probabilities
        )
