"""The one training loop: it counts epochs, checks the duality gap, and changes solver or columns.

Solvers only estimate their suboptimality. That decides when to check, and only a gap ends a fit.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._glm import Certificate, DualityGap, Floats, Objective, PerPart, keeping_threads
from . import newton, saga, stream
from .iterate import Epoch, Iterate, Solver
from .refinement import refine, refinement_pays
from .settings import SOLVERS, Settings
from .working_set import WorkingSet

Record = dict[str, Any]
# The columns and the iterate with which a solver starts again.
Restart = tuple[WorkingSet, Iterate]

_SOLVERS: dict[str, Solver] = {
    "saga": saga.epochs,
    "newton": newton.newton_epochs,
    "lbfgs": newton.lbfgs_epochs,
    "sgd": stream.epochs,
    "ftrl": stream.epochs,
}

# A solver has stalled when so many epochs have not cut its estimate to this share.
_STALL_EPOCHS = 8
_STALL_SHARE = 0.3
# Within this factor of `tol` it gets longer, as one of Newton's steps costs more than the rest.
_NEAR_FACTOR = 10
_STALL_EPOCHS_WHEN_NEAR = 20
# The columns outside a working set are checked after so many epochs, and then as they double.
_FIRST_COLUMN_CHECK = 8


@dataclass(frozen=True)
class Solution:
    """A point over all the columns, with its duality gap."""

    point: Floats
    certificate: Certificate
    converged: bool

    @property
    def iterate(self) -> Iterate:
        return Iterate.of(self.point, self.certificate.dual)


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
            "distance": epoch.estimate,
        }
        if epoch.running_loss is not None:
            record["progressive_loss"] = epoch.running_loss / total_weight
        self.records.append(record)
        self.show(record)

    def correct(self, certificate: Certificate) -> None:
        """Put what was measured in place of the last epoch's estimates."""
        if self.records:
            self.records[-1].update(objective=certificate.value, distance=certificate.gap)


@keeping_threads()
def minimise(
    objective: Objective,
    settings: Settings,
    history: History,
    point: Floats,
    dual: PerPart | None = None,
) -> Solution:
    """Start from `point`, and from an earlier solution's dual point if that is better."""
    loop = _Loop(objective, settings, history)
    loop.start(point, dual)
    while not loop.finished and loop.n_epochs < settings.epochs:
        epoch = loop.run_epoch()
        stalled = loop.has_stalled(epoch)
        restart = loop.check_convergence(epoch, stalled=stalled)
        if not loop.finished:
            loop.plan_next_epoch(epoch, restart, stalled=stalled)
    return loop.final_solution()


class _Loop:
    """The state of one `minimise`."""

    _iterate: Iterate

    def __init__(self, objective: Objective, settings: Settings, history: History) -> None:
        self.n_epochs = 0
        self.finished = False
        self._settings = settings
        self._tol = settings.tol
        self._history = history
        self._gap = DualityGap(objective)
        self._solver = "saga" if settings.solver == "auto" else settings.solver
        may_shrink = objective.penalty.sparse and SOLVERS[self._solver].uses_working_set
        self._working_set = WorkingSet(objective, may_shrink=may_shrink)
        # The running solver, or None if it has to be started.
        self._epochs: Iterator[Epoch] | None = None
        # What checking the current iterate gave, if it was checked.
        self._solution: Solution | None = None
        # The estimate at which to check next, and the epoch of the last check.
        self._threshold = settings.tol
        self._last_check = 0
        # Over the rows so far. Refinement may take as many again.
        self._passes = 0
        # The estimates since the last stall or restart.
        self._estimates: list[float] = []
        # The gaps at each of SAGA's stalls, and of refined points that had seemed within `tol`.
        self._gaps_at_stalls: list[float] = []
        self._failed_gaps: list[float] = []

    def start(self, point: Floats, dual: PerPart | None) -> None:
        objective = self._gap.objective
        self._iterate, estimate = _first_iterate(self._gap, self._tol, point, dual)
        if self._tol > 0 and estimate <= self._tol:
            self._solution = self._certify()
            if not self._solution.converged and refinement_pays(objective, self._iterate, 1):
                self._solution = self._certify(refinement_passes=1)
            self.finished = self._solution.converged
        if not self.finished:
            self._restart(self._working_set.shrink(self._iterate, objective.first_residual_change))

    def run_epoch(self) -> Epoch:
        objective = self._working_set.objective
        if self._epochs is None:
            # Each start draws its own row orders.
            settings = replace(self._settings, seed=self._settings.seed + (self.n_epochs << 32))
            self._epochs = _SOLVERS[self._solver](objective, self._iterate, settings)
        epoch = next(self._epochs)
        self.n_epochs += 1
        self._history.add(self._solver, epoch, objective.loss.total_weight)
        self._estimates.append(epoch.estimate)
        self._passes += epoch.passes
        self._iterate = epoch.iterate
        self._solution = None
        return epoch

    def has_stalled(self, epoch: Epoch) -> bool:
        if self._settings.streams:
            return False
        near = min(self._estimates) <= _NEAR_FACTOR * self._tol
        span = _STALL_EPOCHS_WHEN_NEAR if near else _STALL_EPOCHS
        return epoch.exhausted or _no_progress(self._estimates, span)

    def check_convergence(self, epoch: Epoch, *, stalled: bool) -> Restart | None:
        """Compute the gap if that is worth a pass. It may finish the fit, or call for a restart."""
        tol, working_set = self._tol, self._working_set
        near = tol > 0 and epoch.estimate <= self._threshold
        if stalled:
            refining = tol > 0
        else:
            refining = near and refinement_pays(working_set.objective, self._iterate, self._passes)
        columns_due = self._columns_are_due()
        if not (refining or columns_due or (near and self._dual_is_nearly_feasible(epoch))):
            return None

        solution = self._solution = self._certify(self._passes if refining else 0)
        self._last_check = self.n_epochs
        self._history.correct(solution.certificate)
        if solution.converged and tol > 0:
            self.finished = True
            return None
        if refining or not columns_due:
            self._move_threshold(epoch.estimate, solution.certificate.gap, refined=refining)
        restart = working_set.grow(solution.iterate)
        if refining and restart is None:
            return self._follow_refinement(epoch, solution)
        return restart

    def plan_next_epoch(self, epoch: Epoch, restart: Restart | None, *, stalled: bool) -> None:
        """Hand over to Newton's method or change the working set, if either is called for."""
        if stalled or restart:
            del self._estimates[:-1]
        if stalled and self._settings.solver == "auto" and self._solver == "saga":
            self._consider_newton(hopeful=restart is not None or epoch.estimate <= self._tol)
        if restart is None and self.n_epochs < self._settings.epochs:
            restart = self._working_set.shrink(self._iterate, epoch.residual_change)
        self._restart(restart)

    def final_solution(self) -> Solution:
        if self._solution is None:
            self._solution = self._certify()
            self._history.correct(self._solution.certificate)
        return self._solution

    def _restart(self, restart: Restart | None) -> None:
        if restart is not None:
            self._working_set, self._iterate = restart
            self._epochs = None

    def _certify(self, refinement_passes: int = 0) -> Solution:
        """The gap over all the rows and columns, after a refinement of so many passes."""
        objective, dual = self._working_set.objective, self._iterate
        if refinement_passes:
            dual = refine(objective, self._iterate, self._tol, refinement_passes)
        # A streaming solver's model must be its own work.
        point = self._iterate.point if self._settings.streams else dual.point
        point, loss_value = objective.with_best_intercept(point)
        point = self._working_set.expand(point)
        certificate = self._gap.certify(point, loss_value, dual.probabilities)
        return Solution(point, certificate, converged=certificate.gap <= self._tol)

    def _columns_are_due(self) -> bool:
        """Whether it is time to look for columns that the working set lacks."""
        due = max(self._last_check + _FIRST_COLUMN_CHECK, 2 * self._last_check)
        return self._working_set.columns is not None and self.n_epochs >= due

    def _dual_is_nearly_feasible(self, epoch: Epoch) -> bool:
        """Whether the solver's own dual point could give a gap within `tol`."""
        if self._working_set.objective.penalty.strongly_convex:
            return True
        at = epoch.iterate
        excess = self._working_set.gap.first_order_excess(at.point, at.gradient)
        return excess <= self._tol * epoch.value

    def _move_threshold(self, estimate: float, gap: float, *, refined: bool) -> None:
        """Choose when to check again, now that this estimate has turned out to mean this gap."""
        tol = self._tol
        if not (estimate <= self._threshold and tol < gap):
            return
        if refined:
            # Such a gap is dear, and falls only as the root of the estimate.
            self._threshold = estimate * min(max((tol / gap) ** 2, 0.03), 0.5)
        else:
            self._threshold = min(max(estimate * tol / gap, self._threshold / 2), tol)

    def _follow_refinement(self, epoch: Epoch, solution: Solution) -> Restart | None:
        """Go on from a refined point that is clearly better, or give up if no gap can be had."""
        unrefined = self._working_set.objective.value(self._iterate.point)
        if not self._settings.streams and solution.certificate.value < (1 - self._tol) * unrefined:
            return self._working_set, self._working_set.restrict(solution.iterate)
        if epoch.estimate <= self._tol:
            self._failed_gaps.append(solution.certificate.gap)
        hopeless = len(self._failed_gaps) >= 2 and min(self._failed_gaps[-2:]) > 1
        self.finished = epoch.exhausted or hopeless
        return None

    def _consider_newton(self, *, hopeful: bool) -> None:
        """Hand over from a SAGA that has stalled, unless it may yet get there.

        A few badly scaled columns can spoil its estimates while it does well on the rest. So if
        the first stall leaves it `hopeful`, it goes on for as long as the gaps at its stalls fall.
        """
        gaps = self._gaps_at_stalls
        gaps.append(self._solution.certificate.gap if self._solution else math.inf)
        goes_on = hopeful if len(gaps) == 1 else not _no_progress(gaps, 1)
        if not goes_on:
            self._solver = "newton"
            self._epochs = None


def _no_progress(values: Sequence[float], span: int) -> bool:
    """Whether the last `span` values have failed to fall well under all the earlier ones."""
    if len(values) <= span:
        return False
    return not min(values[-span:]) < _STALL_SHARE * min(values[:-span])


def _first_iterate(
    gap: DualityGap, tol: float, point: Floats, dual: PerPart | None
) -> tuple[Iterate, float]:
    """The first iterate, and an estimate of its suboptimality."""
    objective = gap.objective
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
            return _first_iterate(gap, tol, base, None)
    if tol == 0 and dual is None:
        return Iterate.of(point, at), math.inf
    estimate = gap.estimate(point, value, at.gradient)
    if dual is not None:
        certificate = gap.certify(point, at.value, dual)
        if certificate.gap < max(estimate, tol):
            return Iterate.of(point, certificate.dual), certificate.gap
    return Iterate.of(point, at), estimate
