"""The one training loop: it counts epochs, decides when to stop, and changes solver."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from .._core.arrays import Floats
from .._core.distance import Distance, Gauge
from .._core.objective import Objective
from .._core.shards import Kept
from . import lbfgs, learner, newton, saga
from .protocol import Iterate, Progress, Solver
from .screening import Choice, WorkingSet
from .settings import Settings
from .stream import LEARNERS

Record = dict[str, Any]

_SOLVERS: dict[str, Solver] = {
    "saga": saga.solve,
    "newton": newton.solve,
    "lbfgs": lbfgs.solve,
    **{name: partial(learner.solve, kind) for name, kind in LEARNERS.items()},
}
# These lose little by starting again on another working set.
_SCREENED = ("saga", "newton")
_EPOCHS_BETWEEN_FULL_CHECKS = 8
# SAGA has stalled when this many epochs have not cut its distance to this share.
_STALL_EPOCHS, _STALL_SHARE = 8, 0.3


@dataclass(frozen=True)
class Solution:
    """A point with its distance from the optimum, as measured after `epoch` epochs."""

    point: Floats
    distance: Distance
    converged: bool
    epoch: int


@dataclass
class History:
    """A record for each epoch, which `show` sees as it comes."""

    began: float = field(default_factory=time.perf_counter)
    records: list[Record] = field(default_factory=list)
    show: Callable[[Record], None] = lambda record: None


class Loop:
    """Minimises one objective."""

    def __init__(self, objective: Objective, settings: Settings, history: History) -> None:
        self._objective, self._settings, self._history = objective, settings, history
        self._gauge = Gauge(objective)
        self._solver = "saga" if settings.solver == "auto" else settings.solver
        self._guesses: list[float] = []
        self._solution: Solution | None = None
        # The last measured distance over the solver's guess of it.
        self._optimism = 1.0
        self._working = WorkingSet(objective)
        self._may_narrow = objective.penalty.l1 > 0 and self._solver in _SCREENED
        self._next: Choice | None = None

    def run(self, point: Floats, dual: Kept | None = None) -> Solution:
        """Start from `point`, and from an earlier solution's dual point if that is better."""
        current, guess = self._start(point, dual)
        if guess <= self._settings.tol:
            self._check(current, guess)
        if self._may_narrow and not self._finished():
            shares = self._objective.class_shares
            # A fit moves the residuals by about half the labels' standard deviation.
            drift = 0.5 * math.sqrt((shares * (1 - shares)).max())
            self._next = self._working.narrowed(current, drift)
        while not self._finished():
            if self._next is not None:
                self._working = WorkingSet(self._objective, self._next.columns)
                current, self._next = self._next.iterate, None
            solver = self._solver
            # Each start draws its own row orders.
            settings = replace(self._settings, seed=self._settings.seed + (self._epochs << 32))
            current = _SOLVERS[solver](self._working.objective, current, settings, self._report)
            gave_up = solver == self._solver and self._next is None and not self._finished()
            if gave_up and settings.tol > 0:
                self._check(current, 0.0, last_resort=True)
                if self._next is None:
                    break
        if self._solution is None or self._solution.epoch < self._epochs:
            return self._check(current, self._guesses[-1] if self._guesses else guess)
        return self._solution

    def _start(self, point: Floats, dual: Kept | None) -> tuple[Iterate, float]:
        at = self._objective.loss.evaluate(point)
        value = at.value + self._objective.penalty.value(point)
        if point[:-1].any() and not value < self._objective.base_value:
            # A warm start that is worse than none can leave every row certain, and no curvature.
            base = self._objective.base_point()
            if not value < self._objective.loss.evaluate(base, gradient=False).value:
                return self._start(base, None)
        if self._settings.tol == 0 and dual is None:
            return Iterate.of(point, at), math.inf
        guess = self._gauge.guess(point, value, at.gradient)
        if dual is not None and guess > self._settings.tol:
            distance = self._gauge.measure(point, at.value, dual)
            if distance.estimate < guess:
                return Iterate.of(point, distance.dual), distance.estimate
        return Iterate.of(point, at), guess

    @property
    def _epochs(self) -> int:
        return len(self._guesses)

    def _finished(self) -> bool:
        converged = self._solution is not None and self._solution.converged
        return (converged and self._settings.tol > 0) or self._epochs >= self._settings.epochs

    def _report(self, progress: Progress) -> bool:
        self._guesses.append(progress.distance)
        tol, solver = self._settings.tol, self._solver
        record = {
            "epoch": self._epochs,
            "seconds": time.perf_counter() - self._history.began,
            "solver": solver,
            "objective": progress.value,
            "distance": progress.distance,
        }
        if progress.running_loss is not None:
            record["progressive_loss"] = progress.running_loss / self._objective.loss.total_weight
        self._history.records.append(record)
        unchecked = self._epochs - (self._solution.epoch if self._solution else 0)
        overdue = self._working.columns is not None and unchecked >= _EPOCHS_BETWEEN_FULL_CHECKS
        if overdue or (tol > 0 and progress.distance * self._optimism <= tol):
            self._check(progress.iterate, progress.distance)
        self._history.show(record)
        if self._finished():
            return True
        if self._settings.solver == "auto" and solver == "saga" and self._stalled():
            self._solver = "newton"
        if self._may_narrow and self._next is None:
            self._next = self._working.narrowed(progress.iterate, progress.drift)
        return self._solver != solver or self._next is not None

    def _stalled(self) -> bool:
        recent, earlier = self._guesses[-_STALL_EPOCHS:], self._guesses[:-_STALL_EPOCHS]
        return bool(earlier) and not min(recent) < _STALL_SHARE * min(earlier)

    def _check(self, current: Iterate, guess: float, *, last_resort: bool = False) -> Solution:
        """Measure the distance over all the rows and columns."""
        point, at = self._working.objective.with_best_intercept(current.point)
        point, tol = self._working.widened(point), self._settings.tol
        # A solver that gives up is at the limit of rounding. The gap squares that rounding times
        # the values' size, so over huge values only the estimate can tell that it has arrived.
        distance = self._gauge.measure(point, at.value, current.probabilities, estimate=last_resort)
        converged = distance.bound <= tol
        if not converged and max(distance.estimate, guess) <= tol:
            # The estimate is calibrated for one-hot rows. Newton's method has to confirm the rest.
            unsure = self._objective.loss.has_values and self._settings.solver == "auto"
            if unsure and self._solver == "saga":
                self._solver = "newton"
            else:
                converged = True
        if 0 < guess <= tol:
            self._optimism = min(max(distance.estimate / guess, 1.0), 2 * self._optimism)
        if self._epochs:
            self._history.records[-1].update(objective=distance.value, distance=distance.estimate)
        self._solution = Solution(point, distance, converged, self._epochs)
        if not converged and self._epochs < self._settings.epochs:
            self._next = self._working.extended(Iterate.of(point, distance.dual))
            # Narrowing again could drop the same columns, and go round in circles.
            self._may_narrow &= self._next is None
        return self._solution
