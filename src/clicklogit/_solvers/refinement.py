"""Newton refinement: exact steps in a subspace, which give a dual point with a small gap.

Without an L2 part the dual has hard constraints: no gradient beyond L1, and none at all for an
unpenalised column. A fit's own probabilities break them. Those that Newton's step predicts meet
them exactly, however collinear the columns are.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._glm import DualityGap, Floats, Ints, Objective, dot
from .._kernels import cholesky
from .iterate import Iterate, evaluate_point, line_search, orthant
from .newton import accurate_step

_MOST_STEPS = 8
# Each thread holds a square matrix of this size.
MOST_VARIABLES = 2048
# So many multiply-adds are always affordable, and solve for some 600 variables.
_LEAST_WORK = 1e7
# Cholesky's multiply-adds go in vectors. On Avazu's rows, one took this share of a scattered one.
_CHOLESKY_WORK = 0.2


def refinement_pays(objective: Objective, at: Iterate, passes: float) -> bool:
    """Whether refinement is the only way to a small gap, or can solve for every coefficient in use.

    On one-hot rows, solving for a part of them costs about as many epochs as it saves.
    """
    if objective.penalty.spares_some:
        return True
    if objective.penalty.strongly_convex:
        return False
    n_used = np.count_nonzero(at.point)
    if n_used > MOST_VARIABLES:
        return False
    subspace = Subspace.within_budget(objective, at, passes)
    return bool(np.count_nonzero(subspace.project(at.point)) == n_used)


def refine(objective: Objective, start: Iterate, tol: float, passes: float) -> Iterate:
    """A point no worse than the start's, with a dual point. A step costs about so many passes."""
    current, value = evaluate_point(objective, start.point)
    subspace = Subspace.within_budget(objective, current, passes)
    step: Callable[[Iterate], tuple[Floats, float]] = subspace.newton_step
    project: Callable[[Floats], Floats] = subspace.project
    left_out = project(np.ones_like(start.point))[:-1] == 0
    if (left_out & objective.unpenalised[:, None]).any():
        # Every unpenalised coefficient must be solved for, so conjugate gradients take them all.
        step = partial(accurate_step, objective)
        project = np.asarray
    elif not len(subspace.variables):
        return current

    for _ in range(_MOST_STEPS):
        dual = current
        move, decrease = step(current)
        current, value, length = line_search(objective, current, value, move, decrease)
        if not (length and decrease > tol * value):
            break

    gap = DualityGap(objective)
    for number in range(1, _MOST_STEPS + 1):
        dual = Iterate.of(dual.point + move, objective.loss.dual(dual.probabilities, move))
        excess = gap.first_order_excess(project(dual.point), project(dual.gradient))
        if number == _MOST_STEPS or excess <= tol * value / 4:
            break
        # Probabilities that were cut off at 0 or 1 stay there, and the other rows make up for it.
        move, _ = step(dual)
    return Iterate(current.point, dual.probabilities, dual.gradient)


@dataclass(frozen=True)
class Subspace:
    """Some `variables`, as places in a flattened point. Any intercepts are among them."""

    objective: Objective
    variables: Ints

    @classmethod
    def within_budget(cls, objective: Objective, at: Iterate, passes: float) -> "Subspace":
        """The variables that matter most, for about the work of so many passes over the rows.

        Those are the ones whose gradient is noisiest beside what the penalty lets it be.
        """
        loss, n_scores = objective.loss, objective.loss.n_scores
        l1, l2 = objective.penalty.strengths(loss.width)
        room = np.maximum(l1 - np.abs(at.gradient), 0) * (at.point == 0) + 0.01 * (l1 + l2)
        noise = np.sqrt(np.append(loss.columns.squares, 0))[:, None]
        priority = noise / (room + 1e-150)
        priority[-1] = math.inf if objective.fit_intercept else 0
        priority = priority.ravel()
        size = min(int(np.count_nonzero(priority)), MOST_VARIABLES)
        first = np.argpartition(-priority, size - 1)[:size]
        first = first[np.argsort(-priority[first], kind="stable")]
        entries = np.append(loss.columns.entries, [loss.n_rows])
        work = np.cumsum(entries[first // n_scores], dtype=float) ** 2 / (2 * loss.n_rows)
        work += _CHOLESKY_WORK * np.arange(size) ** 3 / 6
        budget = _LEAST_WORK + passes * n_scores * entries.sum()
        n_intercepts = n_scores if objective.fit_intercept else 0
        size = max(int(np.searchsorted(work, budget)), n_intercepts)
        return cls(objective, np.sort(first[:size]))

    def project(self, numbers: Floats) -> Floats:
        """A point or a gradient, with zeros outside the subspace."""
        inside = np.zeros_like(numbers)
        inside.flat[self.variables] = numbers.flat[self.variables]
        return inside

    def newton_step(self, at: Iterate) -> tuple[Floats, float]:
        """The move that minimises the quadratic model plus L1, and its predicted decrease."""
        objective, loss = self.objective, self.objective.loss
        columns, scores = np.divmod(self.variables, loss.n_scores)
        # The intercept absorbs the mean of a column that every row has, or its square would
        # swamp the digits of its variance.
        sums = loss.columns
        full = (sums.entries == loss.n_rows) & objective.fit_intercept
        centres = np.append(full * sums.total / loss.total_weight, 0)[columns]
        hessian = loss.hessian_block(at.probabilities, self.variables, centres)
        l1, l2 = (part[columns, 0] for part in objective.penalty.strengths(loss.width))
        point = at.point[columns, scores]
        slopes = at.gradient[columns, scores] - centres * at.gradient[-1, scores] + l2 * point
        # One-hot fields make the Hessian singular. A ridge the size of its rounding cures that.
        # Where rows have become certain, it grows with the gradient, and keeps the step finite.
        spans = np.sqrt(np.append(sums.centred_squares / np.maximum(sums.weight, 1e-300), 1))[
            columns
        ]
        ridge = hessian.diagonal() * math.ulp(1.0) * (len(point) + math.sqrt(loss.n_rows))
        ridge += 1e-10 * np.abs(orthant(point, slopes, l1)[1]) * spans + 1e-300
        hessian[np.diag_indices(len(point))] += l2 + ridge
        step = minimise_quadratic(hessian, slopes, l1, point, ridge)
        decrease = -dot(step, slopes + np.einsum("ij,j", hessian, step) / 2)
        move = loss.zeros()
        move[columns, scores] = step
        move[-1] -= np.bincount(scores, centres * step, loss.n_scores)
        return move, decrease + dot(l1, np.abs(point) - np.abs(point + step))


class _Face:
    """The variables that are `free` to move, and the Cholesky factor of their Hessian."""

    def __init__(self, hessian: Floats, ridge: Floats) -> None:
        self._hessian = hessian
        self._ridge = ridge
        self._factor = np.zeros_like(hessian)
        self._order = np.empty(len(hessian), np.intp)
        self.free = self._order[:0]

    def add(self, variable: int) -> None:
        row, size = self._hessian[variable], len(self.free)
        cholesky.append(self._factor, row[self.free], row[variable], self._ridge[variable])
        self._order[size] = variable
        self.free = self._order[: size + 1]

    def remove(self, place: int) -> None:
        cholesky.remove(self._factor, len(self.free), place)
        self.free[place:-1] = self.free[place + 1 :]
        self.free = self.free[:-1]

    def solve(self, right_side: Floats) -> Floats:
        solution = right_side[self.free]
        cholesky.solve(self._factor, solution)
        return solution


def minimise_quadratic(
    hessian: Floats, gradient: Floats, l1: Floats, point: Floats, ridge: Floats
) -> Floats:
    """The `d` that minimises `gradient @ d + d @ hessian @ d / 2 + l1 @ |point + d|`.

    This is an active-set method (feature-sign search; Lee, Battle, Raina and Ng, 2006).
    """
    face = _Face(hessian, ridge)
    move = np.zeros_like(point)
    signs = np.sign(point) * (l1 > 0)
    for variable in np.flatnonzero((point != 0) | (l1 == 0)).tolist():
        face.add(variable)
    slopes = gradient + l1 * signs
    scales = np.sqrt(hessian.diagonal())
    entered = None
    # Each variable enters and leaves about once. The limit is for rounding's circles.
    for _ in range(10 * len(point)):
        free, step = face.free, -face.solve(slopes)
        closing = np.flatnonzero((point + move)[free] * signs[free] + step * signs[free] < 0)
        if len(closing):
            lengths = -(point + move)[free[closing]] / step[closing]
            place, length = closing[lengths.argmin()], max(lengths.min(), 0.0)
            variable = free[place]
            move[free] += length * step
            move[variable], signs[variable] = -point[variable], 0
            slopes *= 1 - length
            face.remove(place)
            if variable == entered and length == 0:
                break
            continue
        move[free] += step
        slopes = gradient + np.einsum("ij,j", hessian, move)
        violations = (np.abs(slopes) - l1 * (1 + 1e-13)) / scales
        violations[free] = 0
        if not violations.max() > 0:
            break
        entered = int(violations.argmax())
        signs[entered] = -np.sign(slopes[entered])
        face.add(entered)
        slopes += l1 * signs
    return move
