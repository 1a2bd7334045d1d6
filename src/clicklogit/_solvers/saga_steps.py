"""SAGA's step sizes, and how often it visits each row."""

import math

import numpy as np

from .._core.arrays import Floats, Ints, aligned, dot
from .._core.columns import weighted_sums
from .._core.objective import Objective
from .._core.rows import Rows
from .._core.shards import Job, Kept, Totals
from .._kernels import saga as kernel
from .._kernels.saga_features import set_paces

# A feature's step falls with its count to this power. Steeper favours rare ids, but stalls along
# the directions in which one-hot fields are collinear.
_COUNT_POWER = -0.35
# The mean load (curvature times summed steps) of a visit, at first and at most. More is noisier,
# and less is slower along flat directions.
_LOAD, _MOST_LOAD = 0.4, 30.0
# The load follows an epoch's squared move over its divergence, which says which of the two rules.
_BALANCED_CREEP = 0.4
# Visits are planned anew when the loads' mean square exceeds their squared mean by this factor.
_UNEVEN = 2.0
# Memory that was just worked out anew has none of the slack that the implicit step leaves in it,
# and the full pull would overshoot.
_FIXED_LANES_PULL = 0.9


class Steps:
    """Each feature's step and pull in `paces`, and its share of the lanes' moves in `shares`."""

    def __init__(self, objective: Objective, probabilities: Kept) -> None:
        loss = self._loss = objective.loss
        self._penalty = objective.penalty
        columns, n_lanes = loss.columns, loss.shards.n_lanes
        self._facts = aligned((4, loss.width + 1))
        shape, self._visits, squares, lanes = self._facts
        self._visits[:-1], self._visits[-1] = columns.entries, loss.n_rows
        np.maximum(self._visits, 1, out=self._visits)
        squares[:-1], squares[-1] = columns.squares, loss.total_weight
        if loss.shards.deals_rows:
            np.minimum(self._visits, n_lanes, out=lanes)
        else:
            lanes[:-1], lanes[-1] = np.maximum(columns.lanes, 1), n_lanes
        np.power(self._visits, _COUNT_POWER, out=shape, dtype=np.float32)
        if loss.has_values or loss.n_dense:
            # As if each column were scaled to values of about 1.
            shape[:-1] /= np.maximum(columns.squares / np.maximum(columns.weight, 1e-300), 1e-30)
        shape[-1] *= objective.fit_intercept
        self._reach = max(dot(shape, squares), 1e-300)
        # Joining lanes averages their noise away, so they can take longer steps.
        self._load = self._first_load = _LOAD * min(math.sqrt(n_lanes), 1.4)
        # Lanes that keep their own rows drift apart on longer steps.
        self._most_load = _MOST_LOAD if loss.shards.deals_rows else self._load
        self.paces = aligned((loss.width + 1, 2), np.float32)
        self.shares = aligned(loss.width + 1, np.float32)
        self.row_visits: Kept | None = None
        hessian = loss.intercept_derivatives(probabilities)[1]
        self._set(max(hessian.diagonal().max() * min(loss.n_scores, 2) / loss.total_weight, 1e-12))

    def _set(self, slope: float) -> None:
        """Size the steps for rows whose mean curvature is `slope`."""
        shards = self._loss.shards
        scale = self._load * self._visits[-1] / (slope * self._reach)
        pull = 1.0 if shards.deals_rows else _FIXED_LANES_PULL
        # Collinear features overshoot together, which many lanes leave less room for.
        caution = min(shards.n_lanes / 2, 4)
        stepped = set_paces(
            self.paces, self.shares, self._facts, self._penalty, scale, slope, pull, caution
        )
        self._slope, self._set_for, self._stepped = slope, self._load / slope, max(stepped, 1e-300)

    def halve(self) -> None:
        """Take shorter steps, for good."""
        self._load = self._most_load = self._load / 2
        self._set(self._slope)

    def restrain(self) -> None:
        """Lower the ceiling of the load, so that repeated setbacks bring it back to the first."""
        self._most_load = max(self._most_load / 2, min(self._most_load, self._first_load))

    def follow(self, load: float, load_squares: float, creep: float, probabilities: Kept) -> None:
        """Adapt to an epoch's loads, and to its `creep`: how far it moved for the noise it made."""
        wanted = self._load * min(max((creep / _BALANCED_CREEP) ** 0.4, 0.7), 3)
        self._load = min(max(wanted, 0.7 * self._first_load), self._most_load)
        if self.row_visits is not None or load_squares * self._loss.n_rows > _UNEVEN * load**2:
            self.plan_visits(probabilities)
            return
        slope = max(load / self._stepped, self._slope / 2)
        if not 0.8 < self._load / slope / self._set_for < 1.25:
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
        self._visits[:-1], self._visits[-1] = np.maximum(by_column, 1), n_visits
        self._set(max(load / self._stepped, self._slope / 2))
