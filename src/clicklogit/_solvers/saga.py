"""SAGA's epochs: their step sizes, momentum between them, and recovery from a step too long."""

import math
from collections.abc import Callable, Iterator
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._glm import DualityGap, Floats, Objective, PerPart, ThreadShards, aligned, copied, run_all
from .._kernels.penalty import extrapolate
from .._kernels.saga_features import join, lay_out
from .iterate import Epoch, Iterate, evaluate_point
from .order import epoch_seed
from .saga_workers import EpochSums, ReshuffledWorkers, StaticWorkers, Workers
from .settings import Settings

# A feature's step falls with its count to this power. Steeper favours rare ids, but stalls along
# the directions in which one-hot fields are collinear.
_COUNT_POWER = -0.35
# A row's smoothness is its curvature times its features' summed steps. This is the rows' mean, at
# first and at most. More is noisier, and less is slower along flat directions.
_FIRST_SMOOTHNESS = 0.4
_MAX_SMOOTHNESS = 30.0
# Steps grow while an epoch's squared move over its divergence is above this share of that mean, up
# to a limit. The gradient table lags behind long steps, and with a lower one L1 swings for ever.
_BALANCE = 0.4
_MAX_BALANCE = 0.8
# The share of an epoch's divergence that is left at its end.
_DIVERGENCE_LEFT = 0.3
# Passes over fewer coefficients than this are not worth starting threads for.
_LEAST_SHARED = 100_000


def epochs(objective: Objective, start: Iterate, settings: Settings) -> Iterator[Epoch]:
    saga = _Saga(objective, start)
    del start  # it holds a probability for each row
    for number in count(1):
        outcome = saga.run_epoch(epoch_seed(settings.seed, number))
        if saga.has_diverged(outcome):
            yield saga.recover()
        else:
            yield saga.accept(outcome)
            saga.prepare_next_epoch(outcome, number)


class StepSizes:
    """A feature's step is `scale` times its `preconditioner`, before L2 shortens it.

    `workers` is how many have each feature, and `curvature` is the rows' mean.
    """

    def __init__(self, objective: Objective, workers: Workers, probabilities: PerPart) -> None:
        loss = objective.loss
        n_workers = loss.shards.n_workers
        self.penalty = objective.penalty
        self.squares = loss.columns.squares
        self.total_weight = loss.total_weight
        self._n_rows = loss.n_rows
        self.workers = np.empty(loss.width + 1, np.uint16)
        self.workers[:-1] = workers.per_column.clip(1, n_workers)
        self.workers[-1] = n_workers
        self.preconditioner = _preconditioner(objective)
        norm = float(np.einsum("j,j", self.preconditioner[:-1], self.squares))
        self._norm = max(norm + float(self.preconditioner[-1]) * loss.total_weight, 1e-300)
        # Joining workers averages their noise away, so they can take longer steps.
        self._first = _FIRST_SMOOTHNESS * min(math.sqrt(n_workers), 2.5)
        self._smoothness = self._first
        self._limit = _MAX_SMOOTHNESS if workers.steps_may_grow else self._first
        # Collinear features overshoot together, which many workers leave less room for.
        self.damping = min(n_workers / 2, 8)
        _, hessian = loss.intercept_derivatives(probabilities)
        steepest = float(hessian.diagonal().max()) * min(loss.n_scores, 2)
        self.curvature = max(steepest / loss.total_weight, 1e-12)

    @property
    def scale(self) -> float:
        return self._smoothness * self._n_rows / self.curvature / self._norm

    def halve(self) -> None:
        """Take shorter steps, for good."""
        self._smoothness = self._limit = self._smoothness / 2

    def adapt(self, curvature: float, signal_to_noise: float) -> None:
        """Follow an epoch's mean curvature, and how far it moved for the noise that it made."""
        growth = (signal_to_noise / min(_BALANCE * self._smoothness, _MAX_BALANCE)) ** 0.4
        wanted = self._smoothness * min(max(growth, 0.7), 3)
        self._smoothness = min(max(wanted, 0.7 * self._first), self._limit)
        self.curvature = max(self.curvature / 2, curvature, 1e-100)


def _preconditioner(objective: Objective) -> NDArray[np.float32]:
    loss = objective.loss
    diagonal = aligned(loss.width + 1, np.float32)
    diagonal[:-1] = loss.columns.entries
    diagonal[-1] = loss.n_rows
    np.power(np.maximum(diagonal, 1, out=diagonal), _COUNT_POWER, out=diagonal)
    if loss.has_values or loss.n_dense:
        # As if each column were scaled to values of about 1.
        squares = loss.columns.squares / np.maximum(loss.columns.weight, 1e-300)
        diagonal[:-1] /= np.maximum(squares, 1e-30)
    diagonal[-1] *= objective.fit_intercept
    return diagonal


class _Outcome(NamedTuple):
    """Where an epoch ended, and what it measured on the way."""

    point: Floats
    value: float
    excess: float  # see `DualityGap.excess`
    sums: EpochSums
    curvature: float  # the rows' mean
    # Of the last move and this one, in the metric of the steps: old-old, old-new and new-new.
    move_products: list[float]


class _Saga:
    """What SAGA keeps from one epoch to the next."""

    def __init__(self, objective: Objective, start: Iterate) -> None:
        self._objective = objective
        self._gap = DualityGap(objective)
        loss = objective.loss
        self._workers: Workers
        if isinstance(loss.shards, ThreadShards):
            self._workers = ReshuffledWorkers(objective, loss.shards)
        else:
            self._workers = StaticWorkers(objective)
        self._steps = StepSizes(objective, self._workers, start.probabilities)
        threads = len(self._workers.states) if start.point.size > _LEAST_SHARED else 1
        self._spans = list(pairwise(loss.width * k // threads for k in range(threads + 1)))
        self._start_from(start)
        # Where the last epoch ended, and how it moved from the end of the one before.
        self._last_point = start.point
        self._move = loss.zeros()
        self._best_point = start.point
        self._best_value = math.inf
        self._best_refresh: Iterate | None = None
        self._best_refresh_value = math.inf

    def _start_from(self, iterate: Iterate) -> None:
        self._origin = iterate.point
        self._table = iterate.probabilities
        self._gradient = copied(iterate.gradient)
        self._momentum = 0.0

    def _sum_over_features(self, function: Callable[[int, int], list[float]]) -> list[float]:
        """The intercept goes first, since a column's excess depends on its gradient."""
        width = self._objective.loss.width
        results = [function(width, width + 1)]
        results += run_all(lambda span: function(*span), self._spans, len(self._spans))
        return [sum(terms) for terms in zip(*results, strict=True)]

    def run_epoch(self, seed: int) -> _Outcome:
        penalty, steps, states = self._objective.penalty, self._steps, self._workers.states
        gradient, move = self._gradient, self._move
        point = aligned(move.shape)

        def begin(*span: int) -> list[float]:
            extrapolate(penalty, self._origin, move, self._momentum, point, *span)
            return [lay_out(steps, states, point, gradient, *span)]

        def end(*span: int) -> list[float]:
            products = join(steps, states, point, gradient, self._last_point, move, *span)
            excess = self._gap.excess(point, gradient, *span)
            return [penalty.value(point, *span), excess, *products]

        (step_total,) = self._sum_over_features(begin)
        self._table, sums = self._workers.run_epoch(self._table, seed)
        penalty_value, excess, *products = self._sum_over_features(end)
        curvature = sums.smoothness / max(step_total, 1e-300)
        return _Outcome(point, sums.loss + penalty_value, excess, sums, curvature, products)

    def has_diverged(self, outcome: _Outcome) -> bool:
        """Whether the objective has doubled, or something is not finite."""
        limit = min(2 * self._best_value, 1e200)
        return not (outcome.value < limit and outcome.sums.smoothness < math.inf)

    def recover(self) -> Epoch:
        """Go back to the best point, with shorter steps."""
        self._steps.halve()
        # A running value can flatter its point, and no later epoch could then match it.
        best, self._best_value = evaluate_point(self._objective, self._best_point)
        self._start_from(best)
        self._last_point = best.point
        self._move[:] = 0
        return Epoch(self._best_value, math.inf, best)

    def accept(self, outcome: _Outcome) -> Epoch:
        point, value, divergence = outcome.point, outcome.value, outcome.sums.divergence
        if value < self._best_value:
            self._best_point, self._best_value = point, value
        self._origin = self._last_point = point
        estimate = self._gap.relative(outcome.excess + _DIVERGENCE_LEFT * divergence, value)
        residual_change = math.sqrt(max(divergence, 0) / (2 * self._objective.loss.total_weight))
        return Epoch(value, estimate, Iterate(point, self._table, self._gradient), residual_change)

    def prepare_next_epoch(self, outcome: _Outcome, number: int) -> None:
        old, product, new = outcome.move_products
        self._momentum = 0.0
        if min(old, product, new) > 0:
            # Successive epochs that move the same way are following a flat direction.
            self._momentum = self._workers.max_momentum * product / math.sqrt(old) / math.sqrt(new)
        self._steps.adapt(outcome.curvature, new / max(outcome.sums.divergence, 1e-300))
        interval = self._workers.refresh_interval
        if interval is not None and number % interval == 0:
            self._refresh_table()

    def _refresh_table(self) -> None:
        """Compute the table afresh, or go back to the last time if the objective has risen."""
        ahead = self._objective.penalty.extrapolate(self._last_point, self._move, self._momentum)
        iterate, value = evaluate_point(self._objective, ahead)
        if self._best_refresh is None or value <= self._best_refresh_value:
            self._best_refresh, self._best_refresh_value = iterate, value
        else:
            self._steps.halve()
        self._start_from(self._best_refresh)
