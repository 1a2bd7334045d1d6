"""The one training loop: it counts epochs, measures the distance, and changes solver or columns."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from .._glm import Distance, Floats, Gauge, Objective, PerPart, keeping_threads
from . import lbfgs, learner, newton, saga, stopping
from .polish import decisive, polished
from .protocol import Epoch, Iterate, Solver
from .screening import WorkingSet
from .settings import SOLVERS, STREAMING_SOLVERS, Settings
from .stream import LEARNERS

Record = dict[str, Any]

_EPOCHS: dict[str, Solver] = {
    "saga": saga.epochs,
    "newton": newton.epochs,
    "lbfgs": lbfgs.epochs,
    **{name: partial(learner.epochs, kind) for name, kind in LEARNERS.items()},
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


@keeping_threads()
def minimise(
    objective: Objective,
    settings: Settings,
    history: History,
    point: Floats,
    dual: PerPart | None = None,
) -> Solution:
    """Start from `point`, and from an earlier solution's dual point if that is better."""
    name, tol = "saga" if settings.solver == "auto" else settings.solver, settings.tol
    streaming, gauge = name in STREAMING_SOLVERS, Gauge(objective)
    measure = partial(_measured, gauge, settings)
    working = WorkingSet(objective, may_narrow=objective.penalty.sparse and SOLVERS[name].screened)
    current, guess = _start(gauge, tol, point, dual)
    solution: Solution | None = None
    if tol and guess <= tol:
        solution = measure(working, current, 0)
        if not solution.converged and decisive(objective, current, 1):
            solution = measure(working, current, 1)
        if solution.converged:
            return solution
    working, current = working.narrowed(current, objective.first_drift) or (working, current)

    epochs: Iterator[Epoch] | None = None
    guesses: list[float] = []
    failures: list[float] = []
    stalls: list[float] = []
    threshold, passes, checked = tol, 0, 0
    for number in range(1, settings.epochs + 1):
        if epochs is None:
            # Each start draws its own row orders.
            seeded = replace(settings, seed=settings.seed + ((number - 1) << 32))
            epochs = _EPOCHS[name](working.objective, current, seeded)
        epoch = next(epochs)
        history.add(name, epoch, objective.loss.total_weight)
        guesses.append(epoch.guess)
        current, solution, passes, restart = epoch.iterate, None, passes + epoch.passes, None

        stuck = not streaming and (epoch.exhausted or stopping.stalled(guesses, tol))
        near = tol > 0 and epoch.guess <= threshold
        polish = tol > 0 and (stuck or (near and decisive(working.objective, current, passes)))
        due = working.columns is not None and stopping.columns_are_due(number, checked)
        if polish or due or (near and _balanced(working, epoch, tol)):
            solution, checked = measure(working, current, passes * polish), number
            history.correct(solution.distance)
            if solution.converged and tol:
                break
            bound, restart = solution.distance.bound, working.extended(solution.iterate)
            if polish or not due:
                threshold = stopping.next_threshold(threshold, epoch.guess, bound, tol, polish)
            if polish and not restart:
                unpolished = working.objective.value(current.point)
                if not streaming and solution.distance.value < (1 - tol) * unpolished:
                    # The polish has found what the solver could not, which goes on from there.
                    restart = working, working.part_of(solution.iterate)
                elif epoch.guess <= tol:
                    failures.append(bound)
            if polish and not restart and (epoch.exhausted or stopping.unprovable(failures)):
                break

        if stuck or restart:
            del guesses[:-1]
        if stuck and settings.solver == "auto" and name == "saga":
            stalls.append(solution.distance.bound if solution else math.inf)
            if stopping.needs_newton(stalls, hopeful=bool(restart) or epoch.guess <= tol):
                name, epochs = "newton", None
        if number < settings.epochs:
            restart = restart or working.narrowed(current, epoch.drift)
        if restart:
            (working, current), epochs = restart, None
    if solution is None:
        solution = measure(working, current, 0)
        history.correct(solution.distance)
    return solution


def _balanced(working: WorkingSet, epoch: Epoch, tol: float) -> bool:
    """Whether a solver's own dual point is so nearly feasible that it could prove `tol`."""
    at, smooth = epoch.iterate, working.objective.penalty.strongly_convex
    return smooth or working.gauge.imbalance(at.point, at.gradient) <= tol * epoch.value


def _start(gauge: Gauge, tol: float, point: Floats, dual: PerPart | None) -> tuple[Iterate, float]:
    """The first iterate, and a guess of its distance."""
    objective = gauge.objective
    if dual is None and not (objective.fit_intercept or objective.loss.has_offsets or point.any()):
        # The columns will stand in for an intercept, so the class shares are the better dual point.
        shares = replace(objective, fit_intercept=True).base_point()
        return Iterate.of(point, objective.loss.evaluate(shares)), math.inf
    at = objective.loss.evaluate(point)
    value = at.value + objective.penalty.value(point)
    if point[:-1].any() and not value < objective.base_value:
        # A warm start that is worse than none can leave every row certain, and no curvature.
        base = objective.base_point()
        if not value < objective.value(base):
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
    gauge: Gauge, settings: Settings, working: WorkingSet, at: Iterate, passes: int
) -> Solution:
    """Measure the distance over all the rows and columns, after a polish of so many `passes`."""
    dual = polished(working.objective, at, settings.tol, passes) if passes else at
    # A streaming solver's model must be its own work.
    streaming = settings.solver in STREAMING_SOLVERS
    point, value = working.objective.with_best_intercept(at.point if streaming else dual.point)
    point = working.widened(point)
    distance = gauge.measure(point, value, dual.probabilities)
    return Solution(point, distance, distance.bound <= settings.tol)
