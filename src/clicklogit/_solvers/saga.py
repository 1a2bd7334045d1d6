"""SAGA: its step sizes, how often each row is visited, and how the lanes' epochs are joined."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Floats, Ints, aligned_zeros, dot
from .._core.columns import weighted_sums
from .._core.distance import Gauge
from .._core.objective import Objective
from .._core.rows import Rows
from .._core.shards import Job, Kept, Totals
from .._kernels import saga as kernel
from .order import epoch_seed, shuffled, shuffled_blocks
from .protocol import Iterate, Progress, Report
from .settings import Settings

# A feature's step falls with its count to this power. Steeper favours rare ids, but stalls along
# the directions in which one-hot fields are collinear.
_COUNT_POWER = -0.35
# The mean load (curvature times summed steps) of a visit. More is noisier, less is slower.
_LOAD = 0.4
_MOMENTUM = 0.5
# Visits are planned anew when the loads' mean square exceeds their squared mean by this factor.
_UNEVEN = 2.0
# The epoch's divergence over the one that is left at its end.
_SURPRISE_LEFT = 0.3


class Steps:
    """Each feature's step and pull, with the intercept's last."""

    def __init__(self, objective: Objective, probabilities: Kept) -> None:
        self._loss = loss = objective.loss
        columns = loss.columns
        self._squares = np.append(columns.squares, loss.total_weight)
        self._visits = np.maximum(np.append(columns.entries, loss.n_rows), 1).astype(np.float32)
        self._lanes = np.append(columns.lanes, loss.shards.n_lanes)
        self._l2 = objective.penalty.by_row(objective.penalty.l2, loss.width)[:, 0]
        self._shape = (self._visits**_COUNT_POWER).astype(np.float64)
        if loss.has_values:
            # As if each column were scaled to values of about 1.
            mean_squares = columns.squares / np.maximum(columns.weight, 1e-300)
            self._shape[:-1] /= np.maximum(mean_squares, 1e-30)
        self._shape[-1] *= objective.fit_intercept
        self._reach = max(dot(self._shape, self._squares), 1e-300)
        # Joining lanes averages their noise away, so they can take longer steps.
        self._load = _LOAD * min(math.sqrt(loss.shards.n_lanes), 1.5)
        hessian = loss.intercept_derivatives(probabilities)[1]
        slope = hessian.diagonal().max() * min(loss.n_scores, 2) / loss.total_weight
        self.row_visits: Kept | None = None
        self._set(max(slope, 1e-12))

    def _set(self, slope: float) -> None:
        """Size the steps for rows whose mean curvature is `slope`."""
        self._slope = slope
        steps = self._shape * (self._load * float(self._visits[-1]) / (slope * self._reach))
        steps /= 1 + steps * self._l2 / self._visits
        np.minimum(steps, 1e30, out=steps)
        self.paces = np.empty((len(steps), 2), np.float32)
        self.paces[:, 0] = steps
        self.paces[:, 1] = steps / self._visits
        self._stepped = max(dot(steps, self._squares), 1e-300)
        self.metric = 1 / np.maximum(steps, 1e-100)[:, None]
        # Every lane solves for a frequent feature on its own, so their moves are averaged. A rare
        # feature is moved only part of the way by each, so theirs add up.
        self.shares = None
        if self._loss.shards.n_lanes > 1:
            solved = steps * (slope * self._squares + self._l2)
            self.shares = ((1 + solved / np.maximum(self._lanes, 1)) / (1 + solved))[:, None]

    def halve(self) -> None:
        self._load /= 2
        self._set(self._slope)

    def follow(self, load: float, load_squares: float, probabilities: Kept) -> None:
        """Adapt to the loads that an epoch met."""
        if self.row_visits is not None or load_squares * self._loss.n_rows > _UNEVEN * load**2:
            self.plan_visits(probabilities)
            return
        slope = max(load / self._stepped, self._slope / 2)
        if not 0.8 < slope / self._slope < 1.25:
            self._set(slope)

    def plan_visits(self, probabilities: Kept) -> None:
        """Visit each row in proportion to its load, and at least once.

        That splits a heavy row into ordinary ones, and at most triples an epoch's visits.
        """
        loss, paces = self._loss, self.paces

        def weigh(totals: Totals, rows: Rows, memory: Floats) -> Floats:
            loads = np.empty(rows.n_rows)
            for block in rows.blocks():
                kernel.row_loads(rows, paces, memory, loads, *block)
            totals[0] += loads.sum()
            return loads

        (load,), loads = loss.shards.run(Job(lambda: [0.0], weigh), probabilities)
        if not 1e-200 < load < np.inf:
            return
        mean = load / loss.n_rows

        def plan(totals: Totals, rows: Rows, loads: Floats) -> Ints:
            visits = np.maximum(np.rint(loads / mean), 1).astype(np.int32)
            totals[0] += int(visits.sum())
            return visits

        (n_visits,), self.row_visits = loss.shards.run(Job(lambda: [0], plan), loads)
        by_column = weighted_sums(loss.shards, loss.width, self.row_visits)[0]
        self._visits = np.maximum(np.append(by_column, n_visits), 1).astype(np.float32)
        self._set(max(load / self._stepped, self._slope / 2))


@dataclass(frozen=True)
class Epoch:
    """Where an epoch ended, and the kernel's sums over its visits."""

    iterate: Iterate
    loss: float
    surprise: float
    load: float
    load_squares: float


def run_epoch(objective: Objective, steps: Steps, start: Iterate, seed: int) -> Epoch:
    """Let each lane pass over its rows from `start`, then join their moves."""
    penalty, paces, point, gradient = objective.penalty, steps.paces, start.point, start.gradient
    n_features, n_scores = point.shape

    def begin() -> Totals:
        state = aligned_zeros(n_features, 3 * n_scores + 1)
        kernel.load_state(state, paces, point, gradient)
        return [state, np.zeros(4)]

    def add(
        totals: Totals, rows: Rows, memory: Floats, visits: NDArray[np.int32] | None = None
    ) -> Floats:
        memory, work = memory.copy(), np.empty(2 * n_scores)
        for order in shuffled_blocks(rows, shuffled(rows.n_rows, seed, visits)):
            totals[1] += kernel.run_rows(rows, order, visits, totals[0], memory, penalty, work)
        return memory

    def end(totals: Totals) -> Totals:
        changes = np.empty((2, n_features, n_scores))
        kernel.unload_state(totals[0], point, changes)
        return [changes, totals[1]]

    kept = [start.probabilities] + ([] if steps.row_visits is None else [steps.row_visits])
    ((moved, regraded), sums), memory = objective.loss.shards.run(Job(begin, add, end), *kept)
    if steps.shares is not None:
        moved *= steps.shares
    moved += point
    regraded += gradient
    if steps.shares is not None and penalty.l1 > 0:
        _stop_at_zero(moved, point)
    return Epoch(Iterate(moved, memory, regraded), *sums.tolist())


def _stop_at_zero(moved: Floats, origin: Floats) -> None:
    """Keep a lengthened move from carrying a coefficient through zero, where L1 would hold it."""
    moved[:-1] *= moved[:-1] * origin[:-1] >= 0


def solve(objective: Objective, start: Iterate, settings: Settings, report: Report) -> Iterate:
    loss, penalty, gauge = objective.loss, objective.penalty, Gauge(objective)
    steps = Steps(objective, start.probabilities)
    if loss.has_values or loss.has_weights:
        steps.plan_visits(start.probabilities)
    best = current = start
    best_value, last_point, last_move, last_size = np.inf, start.point, None, 0.0
    number = 0
    while True:
        number += 1
        epoch = run_epoch(objective, steps, current, epoch_seed(settings.seed, number))
        ended = epoch.iterate
        value = epoch.loss + penalty.value(ended.point)
        if not value < min(2 * best_value, 1e200):
            steps.halve()
            current, last_point, last_move = best, best.point, None
            if report(Progress(value, np.inf, best)):
                return best
            continue
        if value < best_value:
            best, best_value = ended, value
        distance = gauge.guess(ended.point, value, ended.gradient, _SURPRISE_LEFT * epoch.surprise)
        drift = math.sqrt(max(epoch.surprise, 0) / (2 * loss.total_weight))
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
        steps.follow(epoch.load, epoch.load_squares, ended.probabilities)
