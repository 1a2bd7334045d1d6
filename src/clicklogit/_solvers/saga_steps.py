"""SAGA's step sizes, and how often it visits each row."""

import math
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Floats, Ints, aligned, dot
from .._core.objective import Objective
from .._core.rows import Rows
from .._core.shards import Job, PerPart, Totals
from .._kernels import saga as kernel
from .._kernels.saga_features import set_steps

# A feature's step falls with its count to this power. Steeper favours rare ids, but stalls along
# the directions in which one-hot fields are collinear.
_COUNT_POWER = -0.35
# A visit's relative step is its row's curvature times its features' summed steps. This is their
# mean, at first and at most. More is noisier, and less is slower along flat directions.
_FIRST_STEP, _LONGEST_STEP = 0.4, 30.0
# Steps grow while an epoch's squared move over its divergence is above this, and shrink below it.
_BALANCED_SIGNAL_TO_NOISE = 0.4
# Visits are planned once the relative steps' mean square is this many squared means.
_UNEVEN = 2.0


@dataclass(frozen=True)
class Limits:
    """What a way of sharing the rows means for the steps."""

    # How many lanes have each column.
    lanes: Ints
    may_grow: bool
    # The share of a step that the epoch's first gradient gets.
    relaxation: float = 1.0


class Steps:
    """Each feature's step and one visit's in `sizes`, and its share of the lanes' moves."""

    def __init__(self, objective: Objective, limits: Limits, probabilities: PerPart) -> None:
        loss = self._loss = objective.loss
        self._penalty, self._relaxation = objective.penalty, limits.relaxation
        columns, n_lanes = loss.columns, loss.shards.n_lanes
        self._facts = aligned((4, loss.width + 1))
        shape, self._visits, squares, lanes = self._facts
        self._visits[:-1], self._visits[-1] = columns.entries, loss.n_rows
        np.maximum(self._visits, 1, out=self._visits)
        squares[:-1], squares[-1] = columns.squares, loss.total_weight
        lanes[:-1], lanes[-1] = np.maximum(limits.lanes, 1), n_lanes
        np.power(self._visits, _COUNT_POWER, out=shape, dtype=np.float32)
        if loss.has_values or loss.n_dense:
            # As if each column were scaled to values of about 1.
            shape[:-1] /= np.maximum(columns.squares / np.maximum(columns.weight, 1e-300), 1e-30)
        shape[-1] *= objective.fit_intercept
        self._norm = max(dot(shape, squares), 1e-300)
        # Joining lanes averages their noise away, so they can take longer steps.
        self._relative = self._first = _FIRST_STEP * min(math.sqrt(n_lanes), 1.4)
        self._longest = _LONGEST_STEP if limits.may_grow else self._relative
        self.sizes = aligned((loss.width + 1, 2), np.float32)
        self.shares = aligned(loss.width + 1, np.float32)
        self.row_visits: PerPart | None = None
        hessian = loss.intercept_derivatives(probabilities)[1]
        self._set(max(hessian.diagonal().max() * min(loss.n_scores, 2) / loss.total_weight, 1e-12))

    def _set(self, slope: float) -> None:
        """Size the steps for rows whose mean curvature is `slope`."""
        scale = self._relative * self._visits[-1] / (slope * self._norm)
        # Collinear features overshoot together, which many lanes leave less room for.
        caution = min(self._loss.shards.n_lanes / 2, 8)
        stepped = set_steps(
            self.sizes,
            self.shares,
            self._facts,
            self._penalty,
            scale,
            slope,
            self._relaxation,
            caution,
        )
        self._slope, self._set_for = slope, self._relative / slope
        self._stepped = max(stepped, 1e-300)

    def halve(self) -> None:
        """Take shorter steps, for good."""
        self._relative = self._longest = self._relative / 2
        self._set(self._slope)

    def adapt(
        self, number: int, total: float, squares: float, signal_to_noise: float, memory: PerPart
    ) -> None:
        """Follow an epoch's summed relative steps, and how far it moved for the noise it made."""
        growth = (signal_to_noise / _BALANCED_SIGNAL_TO_NOISE) ** 0.4
        wanted = self._relative * min(max(growth, 0.7), 3)
        self._relative = min(max(wanted, 0.7 * self._first), self._longest)
        slope = self._slope
        if self.row_visits is None:
            slope = max(total / self._stepped, slope / 2)
            plan = squares * self._loss.n_rows > _UNEVEN * total**2
        else:
            # The rows' curvatures settle, so plans are made after epochs 1, 2, 4, 8 and so on.
            plan = number.bit_count() == 1
        if plan:
            self.plan_visits(memory)
            return
        if not 0.8 < self._relative / slope / self._set_for < 1.25:
            self._set(slope)

    def plan_visits(self, probabilities: PerPart) -> None:
        """Visit each row in proportion to its relative step, and at least once.

        That splits a heavy row into ordinary ones, and at most triples an epoch's visits.
        """
        loss, sizes = self._loss, self.sizes

        def weigh(totals: Totals, rows: Rows, memory: Floats) -> Floats:
            relative = np.empty(rows.n_rows)
            for block in rows.blocks():
                kernel.relative_steps(rows, sizes, memory, relative, *block)
            totals[0] += relative.sum()
            return relative

        (total,), relative = loss.shards.run(Job(lambda: [0.0], weigh), probabilities)
        if not 1e-200 < total < np.inf:
            return
        mean = total / loss.n_rows

        def plan(totals: Totals, rows: Rows, relative: Floats) -> Ints:
            visits = np.empty(rows.n_rows, np.int32)
            for block in rows.blocks():
                kernel.plan_visits(rows, relative, mean, visits, totals[0], *block)
            return visits

        size = loss.width + 1
        (extra,), self.row_visits = loss.shards.run(Job(lambda: [np.zeros(size)], plan), relative)
        self._visits[:] = extra + np.append(np.maximum(loss.columns.entries, 1), [loss.n_rows])
        self._set(max(total / self._stepped, self._slope / 2))
