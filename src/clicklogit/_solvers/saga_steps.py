"""SAGA's step sizes, and how often it visits each row."""

import math

import numpy as np

from .._core.arrays import Floats, Ints, dot
from .._core.columns import weighted_sums
from .._core.objective import Objective
from .._core.rows import Rows
from .._core.shards import Job, Kept, Totals
from .._kernels import saga as kernel

# A feature's step falls with its count to this power. Steeper favours rare ids, but stalls along
# the directions in which one-hot fields are collinear.
_COUNT_POWER = -0.35
# The mean load (curvature times summed steps) of a visit. More is noisier, less is slower.
_LOAD = 0.4
# Visits are planned anew when the loads' mean square exceeds their squared mean by this factor.
_UNEVEN = 2.0
# Memory that was just worked out anew has none of the slack that the implicit step leaves in it,
# and the full pull would overshoot.
_FIXED_LANES_PULL = 0.8


class Steps:
    """Each feature's step and pull, with the intercept's last."""

    def __init__(self, objective: Objective, probabilities: Kept) -> None:
        self._loss = loss = objective.loss
        columns = loss.columns
        self._squares = np.append(columns.squares, loss.total_weight)
        self._visits = np.maximum(np.append(columns.entries, loss.n_rows), 1).astype(np.float32)
        n_lanes = loss.shards.n_lanes
        if loss.shards.deals_rows:
            self._lanes, self._pull = np.minimum(self._visits, n_lanes), 1.0
        else:
            self._lanes = np.maximum(np.append(columns.lanes, n_lanes), 1, dtype=np.float32)
            self._pull = _FIXED_LANES_PULL
        self._l2 = objective.penalty.by_row(objective.penalty.l2, loss.width)[:, 0]
        self._shape = (self._visits**_COUNT_POWER).astype(np.float64)
        if loss.has_values:
            # As if each column were scaled to values of about 1.
            mean_squares = columns.squares / np.maximum(columns.weight, 1e-300)
            self._shape[:-1] /= np.maximum(mean_squares, 1e-30)
        self._shape[-1] *= objective.fit_intercept
        self._reach = max(dot(self._shape, self._squares), 1e-300)
        # Joining lanes averages their noise away, so they can take longer steps.
        self._load = _LOAD * min(math.sqrt(n_lanes), 1.4)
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
        self.paces[:, 1] = steps / self._visits * self._pull
        self._stepped = max(dot(steps, self._squares), 1e-300)
        self.metric = 1 / np.maximum(steps, 1e-100)[:, None]
        # Every lane solves for a frequent feature on its own, so their moves are averaged. A rare
        # feature is moved only part of the way by each, so theirs add up.
        self.shares = None
        if (n_lanes := self._loss.shards.n_lanes) > 1:
            # Collinear features overshoot together, which many lanes leave less room for.
            solved = steps * (slope * self._squares + self._l2) * min(n_lanes / 2, 4)
            self.shares = ((1 + solved / self._lanes) / (1 + solved))[:, None]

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
