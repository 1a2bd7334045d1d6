"""SAGA's epochs: joining the lanes' moves, momentum, and recovery from a step too long."""

import math

import numpy as np

from .._core.arrays import Floats, dot
from .._core.distance import Gauge
from .._core.objective import Objective
from .order import epoch_seed
from .protocol import Iterate, Progress, Report, evaluated
from .saga_lanes import Lanes
from .saga_steps import Steps
from .settings import Settings

_MOMENTUM = 0.5
# The epoch's divergence over the one that is left at its end.
_SURPRISE_LEFT = 0.3


def _stop_at_zero(moved: Floats, origin: Floats) -> None:
    """Keep a lengthened move from carrying a coefficient through zero, where L1 would hold it."""
    moved[:-1] *= moved[:-1] * origin[:-1] >= 0


def solve(objective: Objective, start: Iterate, settings: Settings, report: Report) -> Iterate:
    loss, penalty, gauge = objective.loss, objective.penalty, Gauge(objective)
    steps, lanes = Steps(objective, start.probabilities), Lanes(objective)
    if loss.has_values or loss.has_weights:
        steps.plan_visits(start.probabilities)
    best = current = start
    best_value, last_point, last_move, last_size = np.inf, start.point, None, 0.0
    number = 0
    while True:
        number += 1
        changes, sums, memory = lanes.run(
            current, steps.paces, steps.row_visits, epoch_seed(settings.seed, number)
        )
        running_loss, surprise, load, load_squares = sums.tolist()
        moved = current.point + (changes[0] if steps.shares is None else changes[0] * steps.shares)
        if steps.shares is not None and penalty.l1 > 0:
            _stop_at_zero(moved, current.point)
        ended = Iterate(moved, memory, current.gradient + changes[1])
        value = running_loss + penalty.value(ended.point)
        if not value < min(2 * best_value, 1e200):
            steps.halve()
            current, last_point, last_move = best, best.point, None
            if report(Progress(value, np.inf, best)):
                return best
            continue
        if value < best_value:
            best, best_value = ended, value
        distance = gauge.guess(ended.point, value, ended.gradient, _SURPRISE_LEFT * surprise)
        drift = math.sqrt(max(surprise, 0) / (2 * loss.total_weight))
        if report(Progress(value, distance, ended, drift)):
            return ended

        # Successive epochs that move the same way are creeping along a flat direction.
        move, current = ended.point - last_point, ended
        scaled = move * steps.metric
        size = math.sqrt(dot(move, scaled))
        if last_move is not None and size * last_size > 0:
            cosine = min(dot(last_move, scaled) / (size * last_size), 1)
            if cosine > 0:
                ahead = ended.point + _MOMENTUM * cosine * move
                if penalty.l1 > 0:
                    ahead[:-1] *= ahead[:-1] * ended.point[:-1] > 0
                current = Iterate(ahead, ended.probabilities, ended.gradient)
        last_point, last_move, last_size = ended.point, move, size
        if number % 2 == 0 and not loss.shards.deals_rows:
            # Rows that always share a lane would hold it to where they left it, not to the others.
            current = evaluated(objective, current.point)[0]
        steps.follow(load, load_squares, ended.probabilities)
