"""SAGA's epochs: momentum between them, and recovery from a step too long."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

from .._glm import Gauge, Objective, ThreadShards, aligned, copied, run_all
from .._kernels.saga_features import join, lay_out
from .order import epoch_seed
from .protocol import Epoch, Iterate, evaluated
from .saga_fixed_lanes import FixedLanes
from .saga_lanes import DealtLanes
from .saga_steps import Steps
from .settings import Settings

# The share of an epoch's divergence that is left at its end.
_DIVERGENCE_LEFT = 0.3
# Passes over fewer coefficients than this are not worth starting threads for.
_LEAST_SHARED = 100_000


def epochs(objective: Objective, start: Iterate, settings: Settings) -> Iterator[Epoch]:
    loss, penalty, gauge = objective.loss, objective.penalty, Gauge(objective)
    shards, width = loss.shards, loss.width
    lanes = (
        DealtLanes(objective, shards) if isinstance(shards, ThreadShards) else FixedLanes(objective)
    )
    steps = Steps(objective, lanes.having, lanes.steps_may_grow, start.probabilities)
    threads = len(lanes.states) if start.point.size > _LEAST_SHARED else 1
    spans = [(width * k // threads, width * (k + 1) // threads) for k in range(threads)]

    def on_features(function: Callable[[int, int], list[float]]) -> Any:
        """The intercept goes first, since a column's excess depends on its gradient."""
        results = [function(width, width + 1), *run_all(lambda s: function(*s), spans, threads)]
        return map(sum, zip(*results, strict=True))

    def begin(*span: int) -> list[float]:
        penalty.extrapolate(origin, move, push, point, *span)
        return [lay_out(steps, lanes.states, point, gradient, *span)]

    def end(*span: int) -> list[float]:
        products = join(steps, lanes.states, point, gradient, last, move, *span)
        return [*products, penalty.value(point, *span), gauge.excess(point, gradient, *span)]

    origin, memory, gradient = start.point, start.probabilities, copied(start.gradient)
    best, last, best_value, move, push = origin, origin, math.inf, loss.zeros(), 0.0
    del start
    for number in count(1):
        point = aligned(move.shape)
        (stepped,) = on_features(begin)
        memory, value, divergence, strain = lanes.run(memory, epoch_seed(settings.seed, number))
        old, product, new, penalised, excess = on_features(end)
        value, push, fresh = value + penalised, 0.0, None
        if value < min(2 * best_value, 1e200) and strain < math.inf:
            best, best_value = (point, value) if value < best_value else (best, best_value)
            guess = gauge.relative(excess + _DIVERGENCE_LEFT * divergence, value)
            drift = math.sqrt(max(divergence, 0) / (2 * loss.total_weight))
            origin = last = point
            yield Epoch(value, guess, Iterate(point, memory, gradient), drift)

            if min(old, product, new) > 0:
                # Successive epochs that move the same way are following a flat direction.
                push = lanes.momentum * product / math.sqrt(old) / math.sqrt(new)
            steps.adapt(strain / max(stepped, 1e-300), new / max(divergence, 1e-300))
            fresh = lanes.refreshed(number, partial(penalty.extrapolated, last, move, push), steps)
        else:
            steps.halve()
            # A running value can flatter its point, and no later epoch could then match it.
            fresh, best_value = evaluated(objective, best)
            last, move[:] = best, 0
            yield Epoch(best_value, math.inf, fresh)
        if fresh:
            origin, memory, gradient = fresh.point, fresh.probabilities, copied(fresh.gradient)
            push = 0.0
