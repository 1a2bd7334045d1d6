"""Fits of the same rows at one penalty after another, each starting from the ones before."""

import math
from dataclasses import replace

import numpy as np

from .._glm import Floats, Loss, Penalty, Rows, Shards
from .fit import FitResult, as_fit, build_loss, merge_repeats, objective_of
from .loop import History, minimise
from .settings import STREAMING_SOLVERS, Settings

# An L1 path covers this range of C. An L2 path has no natural start, and is placed by the size
# of the rows' values and weights.
_L1_RANGE = 1e3
_L2_RANGE = (1e-3, 3.0)


class PenaltyPath:
    def __init__(
        self, data: Rows | Shards | Loss, settings: Settings, factors: Floats | None = None
    ) -> None:
        self._settings, self._factors = settings, factors
        if isinstance(data, Loss):
            self._loss, self._columns = data, data.columns
        else:
            merged = merge_repeats(data, settings)
            self._loss = build_loss(merged, settings)
            # Merged rows are heavier, which must not move the values of C that are tried.
            self._columns = (self._loss if merged is data else build_loss(data, settings)).columns
        self._points: dict[tuple[float, float], Floats] = {}

    def unit(self) -> float:
        """The C that is as strong here as C=1 is on one-hot rows of weight 1."""
        columns = self._columns
        used = columns.squares > 0
        return (
            1 / float(np.median(columns.squares[used] / columns.entries[used]))
            if used.any()
            else 1.0
        )

    def weak_C(self) -> float:
        """The C that one row can outweigh. A row tells less, the rarer its class is."""
        shares = self._loss.class_totals / self._loss.total_weight
        return self.unit() / (2 * float((shares * (1 - shares)).sum()) + 1e-12)

    def first_C(self, l1_ratio: float) -> float:
        """The largest C at which every penalised coefficient is zero."""
        # Only unpenalised columns survive this, and they decide the gradient of the others.
        settings = replace(
            self._settings, C=1e-100, l1_ratio=1.0, solver="auto", tol=1e-8, max_iter=None
        )
        objective = objective_of(self._loss, settings, self._factors)
        solution = minimise(objective, settings, History(), objective.base_point())
        top = objective.penalty.strongest_useful(solution.distance.dual.gradient)
        return l1_ratio / top * (1 - 1e-9) if top > 0 else self.unit()

    def grid(self, l1_ratio: float, size: int) -> list[float]:
        """Rising values of C, evenly spaced in their logarithm."""
        if l1_ratio > 0:
            first = self.first_C(l1_ratio)
            return np.geomspace(first, first * _L1_RANGE, size).tolist()
        return (self.unit() * np.geomspace(*_L2_RANGE, size)).tolist()

    def fit(self, C: float, l1_ratio: float) -> FitResult:
        settings, history = replace(self._settings, C=C, l1_ratio=l1_ratio), History()
        objective = objective_of(self._loss, settings, self._factors)
        start = self._start(math.log(C), l1_ratio)
        start = objective.base_point() if start is None else start
        solution = minimise(objective, settings, history, start)
        # For a streaming solver a warm start would be a second pass, and flatter later fits.
        if settings.solver not in STREAMING_SOLVERS and math.inf > C:
            self._points[l1_ratio, math.log(C)] = solution.point
            self._points = dict(list(self._points.items())[-2:])
        return replace(as_fit(objective, settings, solution, history), dual=None)

    def _start(self, place: float, l1_ratio: float) -> Floats | None:
        """Continue the line through the last two fits, if it leads here."""
        known = [(at, point) for (ratio, at), point in self._points.items() if ratio == l1_ratio]
        if len(known) < 2:
            return known[0][1] if known else None
        (before, earlier), (last, point) = known
        ahead = (place - last) / (last - before)
        if not 0 < ahead <= 1.5:
            return point
        return Penalty(l1_ratio, 0).extrapolated(point, point - earlier, ahead)
