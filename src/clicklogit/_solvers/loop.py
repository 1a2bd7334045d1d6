"""The one training loop: it counts epochs, measures the distance, and changes solver or columns."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from .._core.arrays import Floats
from .._core.distance import Distance, Gauge
from .._core.objective import Objective
from .._core.shards import PerPart
from . import lbfgs, learner, newton, saga, stopping
from .polish import polished
from .protocol import Epoch, Iterate, Solver
from .screening import WorkingSet
from .settings import Settings
from .stream import LEARNERS

Record = dict[str, Any]

_EPOCHS_BETWEEN_FULL_CHECKS = 8


@dataclass(frozen=True)
class _Method:
    epochs: Solver
    # Whether it loses little by starting again on another working set.
    screened: bool = False
    # Whether the model must be its own work, and not a polished one.
    streaming: bool = False


_METHODS = {
    "saga": _Method(saga.epochs, screened=True),
    "newton": _Method(newton.epochs, screened=True),
    "lbfgs": _Method(lbfgs.epochs),
    **{
        name: _Method(partial(learner.epochs, kind), streaming=True)
        for name, kind in LEARNERS.items()
    },
}


@dataclass(frozen=True)
class Solution:
    """A point over all the columns, with its distance from the optimum."""

    point: Floats
    distance: Distance
    converged: bool

    @property
    def iterate(self) -> Iterate:
        return Iterate.of(self.point, self.distance.dual)


@dataclass
class History:
    """A record for each epoch, which `show` sees as it comes."""

    began: float = field(default_factory=time.perf_counter)
    records: list[Record] = field(default_factory=list)
    show: Callable[[Record], None] = lambda record: None

    def add(self, solver: str, epoch: Epoch, total_weight: float) -> None:
        record = {
            "epoch": len(self.records) + 1,
            "seconds": time.perf_counter() - self.began,
            "solver": solver,
            "objective": epoch.value,
            "distance": epoch.guess,
        }
        if epoch.running_loss is not None:
            record["progressive_loss"] = epoch.running_loss / total_weight
        self.records.append(record)
        self.show(record)

    def correct(self, distance: Distance) -> None:
        """Put what was measured in place of the last epoch's guesses."""
        for record in self.records[-1:]:
            record.update(objective=distance.value, distance=distance.bound)


def minimise(
    objective: Objective,
    settings: Settings,
    history: History,
    point: Floats,
    dual: PerPart | None = None,
) -> Solution:
    """Start from `point`, and from an earlier solution's dual point if that is better."""
    name = "saga" if settings.solver == "auto" else settings.solver
    tol, gauge, streaming = settings.tol, Gauge(objective), _METHODS[name].streaming
    smooth, measure = objective.penalty.strongly_convex, partial(_measured, gauge, tol, streaming)
    working = WorkingSet(objective, may_narrow=objective.penalty.sparse and _METHODS[name].screened)
    current, guess = _start(gauge, tol, point, dual)
    solution: Solution | None = None
    if tol and guess <= tol:
        solution = measure(working, current, 0)
        if not solution.converged and not smooth:
            solution = measure(working, current, 1)
        if solution.converged:
            return solution
    if narrower := working.narrowed(current, objective.first_drift):
        working, current = narrower

    epochs: Iterator[Epoch] | None = None
    guesses: list[float] = []
    bounds: list[float] = []
    threshold, passes, unchecked = tol, 0, 0
    for number in range(settings.epochs):
        # Each start draws its own row orders.
        seeded = replace(settings, seed=settings.seed + (number << 32))
        epochs = epochs or _METHODS[name].epochs(working.objective, current, seeded)
        epoch = next(epochs)
        history.add(name, epoch, objective.loss.total_weight)
        guesses.append(epoch.guess)
        current, solution = epoch.iterate, None
        passes, unchecked = passes + epoch.passes, unchecked + 1
        stuck = not streaming and (epoch.exhausted or stopping.stalled(guesses))
        near = tol > 0 and epoch.guess <= threshold
        overdue = working.columns is not None and unchecked >= _EPOCHS_BETWEEN_FULL_CHECKS
        change = None
        if near or overdue or (stuck and tol):
            polish = tol > 0 and (stuck or (near and not smooth))
            solution, unchecked = measure(working, current, passes if polish else 0), 0
            distance = solution.distance
            history.correct(distance)
            if solution.converged and tol:
                break
            threshold = stopping.next_threshold(threshold, epoch.guess, distance.bound, tol, smooth)
            change = working.extended(solution.iterate)
            if polish and not change:
                if not streaming and distance.value < (1 - tol) * epoch.value:
                    # The polish has found what the solver could not, which goes on from there.
                    change, stuck = (working, working.part_of(solution.iterate)), False
                elif epoch.guess <= tol:
                    bounds.append(distance.bound)
            if not change and tol and (epoch.exhausted or stopping.unprovable(bounds)):
                break
            if stuck or change:
                guesses = guesses[-1:]
        if stuck and settings.solver == "auto" and name == "saga":
            name, epochs, guesses = "newton", None, []
        if change := change or working.narrowed(current, epoch.drift):
            (working, current), epochs = change, None
    if solution is None:
        solution = measure(working, current, 0)
        history.correct(solution.distance)
    return solution


def _start(gauge: Gauge, tol: float, point: Floats, dual: PerPart | None) -> tuple[Iterate, float]:
    """The first iterate, and a guess of its distance."""
    objective = gauge.objective
    at = objective.loss.evaluate(point)
    value = at.value + objective.penalty.value(point)
    if point[:-1].any() and not value < objective.base_value:
        # A warm start that is worse than none can leave every row certain, and no curvature.
        base = objective.base_point()
        if not value < objective.loss.evaluate(base, gradient=False).value:
            return _start(gauge, tol, base, None)
    if tol == 0 and dual is None:
        return Iterate.of(point, at), math.inf
    guess = gauge.guess(point, value, at.gradient)
    if dual is not None:
        distance = gauge.measure(point, at.value, dual)
        if distance.bound < max(guess, tol):
            return Iterate.of(point, distance.dual), distance.bound
    return Iterate.of(point, at), guess


def _measured(
    gauge: Gauge, tol: float, streaming: bool, working: WorkingSet, at: Iterate, passes: int
) -> Solution:
    """Measure the distance over all the rows and columns, after a polish of so many `passes`."""
    dual = polished(working.objective, at, tol, passes) if passes else at
    point, there = working.objective.with_best_intercept(at.point if streaming else dual.point)
    point = working.widened(point)
    distance = gauge.measure(point, there.value, dual.probabilities)
    return Solution(point, distance, distance.bound <= tol)
