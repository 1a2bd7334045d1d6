"""SAGA's epochs: joining the lanes' moves, momentum, and recovery from a step too long."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import aligned
from .._core.distance import Gauge
from .._core.objective import Objective
from .._core.threads import run_all
from .._kernels.saga_features import compare_moves
from .order import epoch_seed
from .protocol import Iterate, Progress, Report, evaluated, extrapolated
from .saga_lanes import Lanes
from .saga_steps import Steps
from .settings import Settings

_MOMENTUM = 0.5
_PATIENCE = 3
_EPOCHS_BETWEEN_REFRESHES = 3
# The epoch's divergence over the one that is left at its end.
_SURPRISE_LEFT = 0.3


def solve(objective: Objective, start: Iterate, settings: Settings, report: Report) -> Iterate:
    loss, penalty, gauge = objective.loss, objective.penalty, Gauge(objective)
    steps, lanes = Steps(objective, start.probabilities), Lanes(objective)
    if loss.has_values or loss.has_weights:
        steps.plan_visits(start.probabilities)
    best = last = current = start
    best_value = refreshed = np.inf
    move, number, best_number = loss.zeros(), 0, 0
    while True:
        number += 1
        ended, sums = lanes.run(current, steps, epoch_seed(settings.seed, number))
        running_loss, surprise, load, load_squares = sums.tolist()
        passes: list[Callable[[], Any]] = [
            partial(gauge.excess, ended.point, ended.gradient),
            partial(compare_moves, ended.point, last.point, move, steps.paces),
        ]
        excess, (old, shared, new) = run_all(lambda each: each(), passes, lanes.threads)
        value = running_loss + penalty.value(ended.point)
        if not value < min(2 * best_value, 1e200):
            steps.halve()
            # A running value can flatter its point, and no later epoch could then match it.
            best, best_value = evaluated(objective, best.point)
            last = current = best
            move[:] = 0
            if report(Progress(best_value, np.inf, best)):
                return best
            continue
        if value < best_value:
            best, best_value, best_number = ended, value, number
        elif number > best_number + _PATIENCE:
            steps.restrain()
        distance = gauge.relative(excess + _SURPRISE_LEFT * surprise, value)
        drift = math.sqrt(max(surprise, 0) / (2 * loss.total_weight))
        if report(Progress(value, distance, ended, drift)):
            return ended

        last = current = ended
        if min(old, shared, new) > 0:
            # Successive epochs that move the same way are creeping along a flat direction.
            cosine = shared / math.sqrt(old) / math.sqrt(new)
            push = np.multiply(move, _MOMENTUM * cosine, out=aligned(move.shape))
            ahead = extrapolated(ended.point, push, penalty.l1 > 0)
            current = Iterate(ahead, ended.probabilities, ended.gradient)
        if number % _EPOCHS_BETWEEN_REFRESHES == 0 and not loss.shards.deals_rows:
            # Rows that always share a lane would hold it to where they left it, not to the others.
            before, (current, refreshed) = refreshed, evaluated(objective, current.point)
            if refreshed > before:
                steps.halve()
        steps.follow(load, load_squares, new / max(surprise, 1e-300), current.probabilities)
